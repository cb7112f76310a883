// Package versioned stores a value as JSON under a format version: {"format":1,"data":…}.
package versioned

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

const (
	format = 1
	prefix = `{"format":`
)

// ErrLaterFormat is for a record that a later release wrote. It must not be skipped like junk.
var ErrLaterFormat = errors.New("the record was written by a later release of cmrelay")

type envelope[T any] struct {
	Format int `json:"format"`
	Data   T   `json:"data"`
}

// Marshal encodes a value in today's format.
func Marshal[T any](value T) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(envelope[T]{format, value}); err != nil {
		return nil, fmt.Errorf("encode a record: %w", err)
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), nil
}

// Check looks at a record's format alone, which is much quicker than decoding it.
func Check(data []byte) error {
	rest, ours := bytes.CutPrefix(data, []byte(prefix))
	switch {
	case !ours:
		return errors.New("not a record of cmrelay's")
	case !bytes.HasPrefix(rest, []byte{'0' + format, ','}):
		return ErrLaterFormat
	}
	return nil
}

// Unmarshal decodes what Marshal wrote.
func Unmarshal[T any](data []byte) (T, error) {
	var record envelope[T]
	err := Check(data)
	if err == nil {
		err = json.Unmarshal(data, &record)
	}
	return record.Data, err
}

// Codec is a goka codec for values of type T.
type Codec[T any] struct{}

// Encode takes a T.
func (Codec[T]) Encode(value any) ([]byte, error) { return Marshal(value.(T)) }

// Decode gives a T or, for junk, nil: in goka a decoding error stops the processor.
func (Codec[T]) Decode(data []byte) (any, error) {
	value, err := Unmarshal[T](data)
	switch {
	case errors.Is(err, ErrLaterFormat):
		return nil, err
	case err != nil:
		return nil, nil //nolint:nilerr,nilnil // the callback makes a dead letter of it
	}
	return value, nil
}
