package follow

import (
	"context"
	"fmt"
	"sync"

	"github.com/lovoo/goka/storage"
)

// Copy is how far a replica has read one table, and where the rows go. A followed table has one partition.
type Copy struct {
	Apply Apply

	mu       sync.Mutex
	next     int64
	advanced chan struct{} // closed when next moves; nil while nobody waits
}

// Storage is a storage.Builder for the view that fills the copy.
func (c *Copy) Storage(_ string, partition int32) (storage.Storage, error) {
	if partition > 0 { // Somebody has added it, and cmrelay writes nothing there.
		return storage.NewNull(), nil
	}
	return &adapter{apply: c.Apply, reached: c.advance}, nil
}

func (c *Copy) advance(offset int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.next = offset + 1
	if c.advanced != nil {
		close(c.advanced)
		c.advanced = nil
	}
}

// Reached is the next offset to be read.
func (c *Copy) Reached() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.next
}

// Await returns when the table has been read up to end.
func (c *Copy) Await(ctx context.Context, end int64) error {
	for {
		c.mu.Lock()
		behind := end - c.next
		if behind > 0 && c.advanced == nil {
			c.advanced = make(chan struct{})
		}
		advanced := c.advanced
		c.mu.Unlock()
		if behind <= 0 {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return fmt.Errorf("%d records are still to be read: %w", behind, ctx.Err())
		}
	}
}
