package tables

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

// Offsets has a next offset for each of some partitions.
type Offsets []int64

// marks is how far a replica has read the partitions behind a table.
type marks struct {
	mu       sync.Mutex
	loaded   Offsets
	advanced chan struct{} // closed when loaded moves; nil while nobody waits
}

func (m *marks) advance(partition int, offset int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.loaded[partition] = offset + 1
	if m.advanced != nil {
		close(m.advanced)
		m.advanced = nil
	}
}

// Loaded is how far the table has been read.
func (m *marks) Loaded() Offsets {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.loaded)
}

// Behind counts the offsets from o up to ends.
func (o Offsets) Behind(ends Offsets) (behind int64) {
	for i, end := range ends {
		behind += max(0, end-o[i])
	}
	return behind
}

// Await returns when the table has been read up to ends.
func (m *marks) Await(ctx context.Context, ends Offsets) error {
	for {
		m.mu.Lock()
		behind := m.loaded.Behind(ends)
		if behind > 0 && m.advanced == nil {
			m.advanced = make(chan struct{})
		}
		advanced := m.advanced
		m.mu.Unlock()
		if behind == 0 {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return fmt.Errorf("%d records are still to be read: %w", behind, ctx.Err())
		}
	}
}
