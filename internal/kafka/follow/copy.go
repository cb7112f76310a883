package follow

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/lovoo/goka/storage"
)

// Offsets has a next offset for each of some partitions.
type Offsets []int64

// Copy is a replica's copy of one table: its rows, and how far their topic has been read.
type Copy struct {
	rows Rows

	mu       sync.Mutex
	loaded   Offsets
	advanced chan struct{} // closed when loaded moves; nil while nobody waits
}

// NewCopy makes a copy that has read nothing of a topic with so many partitions.
func NewCopy(rows Rows, partitions int) *Copy {
	return &Copy{rows: rows, loaded: make(Offsets, partitions)}
}

// Storage is a storage.Builder for the view that fills the copy. cmrelay writes to no partition that the copy lacks.
func (c *Copy) Storage(topic string, partition int32) (storage.Storage, error) {
	if int(partition) >= len(c.loaded) {
		return Memory(topic, partition)
	}
	return &adapter{rows: c.rows, reached: func(offset int64) { c.advance(partition, offset) }}, nil
}

func (c *Copy) advance(partition int32, offset int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.loaded[partition] = offset + 1
	if c.advanced != nil {
		close(c.advanced)
		c.advanced = nil
	}
}

// Reached is how far the table has been read.
func (c *Copy) Reached() Offsets {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.loaded)
}

// Behind counts the offsets from o up to ends.
func (o Offsets) Behind(ends Offsets) (behind int64) {
	for i, end := range ends {
		behind += max(0, end-o[i])
	}
	return behind
}

// Await returns when the table has been read up to ends.
func (c *Copy) Await(ctx context.Context, ends Offsets) error {
	for {
		c.mu.Lock()
		behind := c.loaded.Behind(ends)
		if behind > 0 && c.advanced == nil {
			c.advanced = make(chan struct{})
		}
		advanced := c.advanced
		c.mu.Unlock()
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
