package cache

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/follow"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// Store is a replica's copy of the cache table. Only a view writes it, so it is never ahead of the topic.
// The rows are on disk, as they may not fit in memory.
type Store struct {
	*follow.Copy
	place      place
	prefix     string
	partitions int32

	loads atomic.Int64
	views sync.WaitGroup

	mu      sync.Mutex
	db      *database // In a temporary store, it is nil until there is a row.
	closed  bool
	pending pebble.Batch
	roots   roots
	kept    *kept // nil in a temporary store
}

// NewStore makes an empty table in dir, which ends with Close. With a handle, it has the rows of that cm-handle alone.
func NewStore(dir, handle string, partitions int32) *Store {
	c := &Store{place: placeAt(dir), partitions: partitions}
	c.Copy = follow.NewCopy(storeRows{c}, int(partitions))
	if handle != "" {
		c.prefix = handlePrefix(handle)
	}
	return c
}

// Table is the store as a copy of the deployment's cache table.
func (c *Store) Table(names topics.Names) follow.Table {
	return follow.Table{Topic: names.CacheTable(), Copy: c.Copy}
}

// Partitions is the number that the cache's input and table have.
func (c *Store) Partitions() int32 { return c.partitions }

// Close waits for the reads under way. It leaves a kept store's folder for the next start, and deletes any other.
func (c *Store) Close() {
	c.mu.Lock()
	open := !c.closed && c.db != nil
	keep := c.kept != nil && c.write() == nil
	c.closed = true
	c.mu.Unlock()
	if c.views.Wait(); open {
		c.db.close(keep)
	}
}

// View calls read with the rows as they are now. Values are valid until it returns.
func (c *Store) View(read func(tree.Rows) error) error {
	c.mu.Lock()
	err := c.write()
	db := c.db
	if err == nil {
		c.views.Add(1)
		defer c.views.Done()
	}
	c.mu.Unlock()
	switch {
	case err != nil:
		return err
	case db == nil:
		return read(new(tree.Draft))
	}
	return db.view(func(rows cursor) error { return read(rows) })
}

// InBatch calls use with a batch on the rows as they are now. It keeps large changes in files beside the store's.
func (c *Store) InBatch(models Models, use func(*Batch) error) error {
	return c.View(func(rows tree.Rows) error { return inBatch(rows, models, c.place, use) })
}

// write gives the pending rows to the database, in one batch with the checkpoint that says how far they reach.
func (c *Store) write() (err error) {
	if c.closed {
		return errors.New("the cache is closed")
	}
	if c.pending.Empty() && (c.kept == nil || !c.kept.moved) {
		return nil
	}
	if c.db == nil {
		if c.db, err = c.place.create(temporaryKind); err != nil {
			return err
		}
	}
	if c.kept != nil {
		c.kept.addTo(&c.pending)
	}
	return c.db.write(&c.pending)
}

// storeRows is how the view writes to a Store.
type storeRows struct{ *Store }

// Get is never asked: the cache is read through View.
func (c storeRows) Get(string) []byte { return nil }

func (c storeRows) Set(key string, value []byte) error {
	value, err := readable(key, value)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.set(key, value)
}

func (c *Store) set(key string, value []byte) (err error) {
	if key < firstRowKey || !strings.HasPrefix(key, c.prefix) {
		return nil
	}
	if c.roots.note(key, value == nil); value == nil {
		err = c.pending.Delete([]byte(key), nil)
	} else {
		err = c.pending.Set([]byte(key), value, nil)
	}
	if endsLoad(key, value) {
		c.loads.Add(1)
	}
	if err == nil && full(&c.pending) {
		return c.write()
	}
	return err
}

// readable takes junk for a tombstone. Only a row of a later release is an error.
func readable(key string, value []byte) ([]byte, error) {
	if err := checkRow(key, value); errors.Is(err, versioned.ErrLaterFormat) {
		return nil, err
	} else if err != nil {
		value = nil
	}
	return value, nil
}

// checkRow looks at a row's version. A tree's progress row has only its cm-handle and epoch in its key.
func checkRow(key string, value []byte) error {
	if _, rest := cutTree(key); rest == "" {
		return versioned.CheckAs[treeProgress](value)
	} else if strings.HasPrefix(rest, journalsSegment+"/") {
		return versioned.CheckAs[page](value)
	}
	return tree.CheckRow(value)
}

// cutTree splits a row's key after that of its tree.
func cutTree(key string) (treeKey, rest string) {
	_, rest, _ = strings.Cut(key, "/")
	_, rest, _ = strings.Cut(rest, "/")
	return key[:len(key)-len(rest)], rest
}
