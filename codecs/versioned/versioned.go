// Package versioned stores a value as JSON under a format version: {"format":1,"data":…}.
package versioned

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	jsonv2 "github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

const prefix = `{"format":`

// Format holds the versions of one kind of record. Each kind counts its own.
type Format struct {
	// Version is the lowest that can hold this value. So a record gets a later version only when it uses a
	// new feature, and replicas of the first release can read all others during a rolling upgrade.
	Version int
	// Latest is the highest that this release reads.
	Latest int
}

// formatOf asks a value's Format method. A type without one has only version 1.
func formatOf[T any](value T) Format {
	if kind, ok := any(value).(interface{ Format() Format }); ok {
		return kind.Format()
	}
	return Format{Version: 1, Latest: 1}
}

// ErrLaterFormat is for a record that a later release wrote. It must not be skipped like junk.
var ErrLaterFormat = errors.New("the record was written by a later release of cmrelay")

type envelope[T any] struct {
	Format int `json:"format"`
	Data   T   `json:"data"`
}

// Marshal encodes a value in the version that its Format method names.
func Marshal[T any](value T) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(envelope[T]{formatOf(value).Version, value}); err != nil {
		return nil, fmt.Errorf("encode a record: %w", err)
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), nil
}

// CheckAs looks only at the version of a record of type T, which is much quicker than decoding it.
func CheckAs[T any](data []byte) error {
	rest, ours := bytes.CutPrefix(data, []byte(prefix))
	if !ours {
		return errors.New("not a record of cmrelay's")
	}
	var zero T
	digits, _, _ := bytes.Cut(rest[:min(len(rest), 10)], []byte(","))
	if version, err := strconv.Atoi(string(digits)); err != nil || version < 1 || version > formatOf(zero).Latest {
		return ErrLaterFormat
	}
	return nil
}

// inOnePass reads as encoding/json does, but without checking the whole text first.
var inOnePass = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))

// Unmarshal decodes what Marshal wrote.
func Unmarshal[T any](data []byte) (T, error) {
	var record envelope[T]
	err := CheckAs[T](data)
	if err == nil {
		err = jsonv2.Unmarshal(data, &record, inOnePass)
	}
	if err != nil {
		record = envelope[T]{} // Junk gives nothing, however far it could be read.
	}
	return record.Data, err
}
