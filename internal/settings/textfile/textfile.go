// Package textfile reads the files that people write.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxPipeBytes bounds input whose size shows only at its end, so that too much of it is refused in modest memory.
	maxPipeBytes = 384 << 20
	chunkBytes   = 1 << 20
)

// Read returns a file's text as UTF-8, following its byte order mark if it has one. The path "-" is standard input.
func Read(path string, maxBytes int) ([]byte, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
	}
	text, err := readAll(file, path, maxBytes)
	switch {
	case err != nil:
		return nil, err
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return nil, fmt.Errorf("%s is not UTF-8 text: save it as UTF-8", path)
	}
	return text, nil
}

// readAll refuses a plain file by its size, and holds other input only once until that is known to fit.
func readAll(file *os.File, path string, maxBytes int) ([]byte, error) {
	tooLarge, room := fmt.Errorf("%s is larger than the limit of %d bytes", path, maxBytes), chunkBytes
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		if info.Size() > int64(maxBytes) {
			return nil, tooLarge
		}
		room = int(info.Size()) + 1 // The last byte finds the end.
	} else if maxBytes > maxPipeBytes {
		maxBytes, tooLarge = maxPipeBytes, fmt.Errorf("%s is larger than the limit of %d bytes for a pipe: give a file", path, maxPipeBytes)
	}
	var chunks [][]byte
	for text, size := transform.NewReader(file, unicode.BOMOverride(transform.Nop)), 0; ; room = chunkBytes {
		chunk := make([]byte, room)
		n, err := io.ReadFull(text, chunk)
		switch chunks, size = append(chunks, chunk[:n]), size+n; {
		case size > maxBytes:
			return nil, tooLarge
		case err == nil:
		case !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
			return nil, err
		case len(chunks) == 1:
			return chunks[0], nil
		default:
			return bytes.Join(chunks, nil), nil
		}
	}
}
