package security

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxPasswordBytes = 4096

// Password is a text, or the file that holds one. The file comes first.
type Password struct{ Text, File string }

// IsSet reports whether there is a password.
func (p Password) IsSet() bool { return p != Password{} }

// Password returns a function that gives the present password.
func (f *Files) Password(p Password) (func() string, error) {
	return follow(f, func(files contents) (string, error) {
		text, err := p.in(files)
		if err == nil && text == "" && p.File != "" { // A file is empty for a moment while it is written in place.
			err = fmt.Errorf("%s is empty", p.File)
		}
		return text, err
	}, p.File)
}

// in drops the line ends that editors add. Spaces may be part of a password, so they stay.
func (p Password) in(files contents) (string, error) {
	if p.File == "" {
		return p.Text, nil
	}
	text := string(decoded(files[p.File]))
	switch {
	case len(text) > maxPasswordBytes:
		return "", fmt.Errorf("%s is larger than the limit of %d bytes", p.File, maxPasswordBytes)
	case !utf8.ValidString(text) || strings.Contains(text, "\x00"):
		return "", fmt.Errorf("%s is not UTF-8 text: save it as UTF-8", p.File)
	}
	return strings.Trim(text, "\r\n"), nil
}

// decoded follows a byte order mark, if there is one. Any other data stays as it is.
func decoded(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // Bad input is replaced, and is no error.
	return text
}
