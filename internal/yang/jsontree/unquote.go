package jsontree

import (
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Unquote returns the content of a valid JSON string. Bytes that aren't UTF-8 are kept as they are,
// because the result is used as a key, and two keys that differ only in such bytes must stay different.
func Unquote(quoted string) string {
	rest := quoted[1 : len(quoted)-1]
	if strings.IndexByte(rest, '\\') < 0 {
		return rest
	}
	// jsontext would replace those bytes, so it gets only the runs of ASCII, which hold all the escapes.
	var content []byte
	for rest != "" {
		n := 0
		for n < len(rest) && rest[n] < utf8.RuneSelf {
			n++
		}
		if n == 0 {
			content, rest = append(content, rest[0]), rest[1:]
			continue
		}
		// An error only says that half a surrogate pair became U+FFFD.
		content, _ = jsontext.AppendUnquote(content, `"`+rest[:n]+`"`)
		rest = rest[n:]
	}
	return string(content)
}
