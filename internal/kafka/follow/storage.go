package follow

import (
	"bytes"
	"errors"

	"github.com/lovoo/goka/storage"

	"github.com/cmrelay/cmrelay/codecs/versioned"
)

var errWriteOnly = errors.New("this table's rows are not read through goka")

// Apply takes each record of a table in turn, and nil for a deleted row. An error stops the reading of the table.
type Apply func(key string, stored []byte) error

// Decoded is an Apply for a table whose rows are of type T. A row that is deleted or is junk comes as nil. One that a
// later release has written stops the reading.
func Decoded[T any](apply func(key string, row *T, stored []byte) error) Apply {
	return func(key string, stored []byte) error {
		row, err := versioned.Unmarshal[T](stored)
		if errors.Is(err, versioned.ErrLaterFormat) {
			return err
		} else if err != nil {
			return apply(key, nil, stored)
		}
		return apply(key, &row, stored)
	}
}

// StorageOf is a storage for goka that passes on the records of a table. It keeps nothing itself.
func StorageOf(apply Apply) storage.Storage { return &adapter{apply: apply} }

// adapter stores no offset, as the rows end with the process.
type adapter struct {
	apply Apply
	// reached, if set, is told the last offset that was applied.
	reached func(offset int64)
	// Only the goroutine that reads the partition touches these.
	offset    int64
	hasOffset bool
}

func (a *adapter) Open() error                         { return nil }
func (a *adapter) Close() error                        { return nil }
func (a *adapter) MarkRecovered() error                { return nil }
func (a *adapter) Get(string) ([]byte, error)          { return nil, errWriteOnly }
func (a *adapter) Has(string) (bool, error)            { return false, errWriteOnly }
func (a *adapter) Delete(key string) error             { return a.apply(key, nil) }
func (a *adapter) Iterator() (storage.Iterator, error) { return nil, errWriteOnly }

func (a *adapter) IteratorWithRange(_, _ []byte) (storage.Iterator, error) { return nil, errWriteOnly }

// Set copies the value, which would otherwise keep its whole fetch in memory.
func (a *adapter) Set(key string, value []byte) error { return a.apply(key, bytes.Clone(value)) }

func (a *adapter) GetOffset(fallback int64) (int64, error) {
	if !a.hasOffset {
		return fallback, nil
	}
	return a.offset, nil
}

func (a *adapter) SetOffset(offset int64) error {
	a.offset, a.hasOffset = offset, true
	if a.reached != nil {
		a.reached(offset)
	}
	return nil
}
