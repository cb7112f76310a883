package follow

import (
	"bytes"
	"errors"
	"sync"

	"github.com/lovoo/goka/storage"
)

var errNoIterator = errors.New("this table can't be iterated")

// Rows is where a table's rows are kept.
type Rows interface {
	Get(key string) []byte
	// Set takes nil for a deleted row. An error stops the reading of the table.
	Set(key string, value []byte) error
}

// adapter is goka's storage over rows. It stores no offset, as the rows end with the process.
type adapter struct {
	rows Rows
	// reached, if set, is told the last offset that was applied.
	reached func(offset int64)
	// Only the goroutine that loads the partition touches these.
	offset    int64
	hasOffset bool
}

func (a *adapter) Open() error                         { return nil }
func (a *adapter) Close() error                        { return nil }
func (a *adapter) MarkRecovered() error                { return nil }
func (a *adapter) Get(key string) ([]byte, error)      { return a.rows.Get(key), nil }
func (a *adapter) Has(key string) (bool, error)        { return a.rows.Get(key) != nil, nil }
func (a *adapter) Delete(key string) error             { return a.rows.Set(key, nil) }
func (a *adapter) Iterator() (storage.Iterator, error) { return nil, errNoIterator }

func (a *adapter) IteratorWithRange(_, _ []byte) (storage.Iterator, error) {
	return nil, errNoIterator
}

// Set copies the value, which would otherwise keep its whole fetch in memory.
func (a *adapter) Set(key string, value []byte) error { return a.rows.Set(key, bytes.Clone(value)) }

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

// StorageOf is goka's storage over some rows.
func StorageOf(rows Rows) storage.Storage { return &adapter{rows: rows} }

// Memory builds a group table's storage. Unlike goka's own, it doesn't sort its keys on each insert.
func Memory(string, int32) (storage.Storage, error) {
	return StorageOf(&plainRows{values: map[string][]byte{}}), nil
}

type plainRows struct {
	mu     sync.RWMutex
	values map[string][]byte
}

func (p *plainRows) Get(key string) []byte {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.values[key]
}

func (p *plainRows) Set(key string, value []byte) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if value == nil {
		delete(p.values, key)
	} else {
		p.values[key] = value
	}
	return nil
}
