package cache

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"go.etcd.io/bbolt"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/follow"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// Partitions is fixed, as moving a cm-handle to another partition would break its order.
const Partitions = 4

// Store is a replica's copy of the cache table. Only a view writes it, so it is never ahead of the topic.
//
// The rows are in a file, as they may not fit in memory. The file has no name, and goes with the
// process: nothing on disk can outlive a topic, be shared by two replicas, or be deleted too early.
type Store struct {
	*follow.Copy
	dir, prefix string

	mapped mapping
	loads  atomic.Int64

	mu      sync.Mutex
	db      *bbolt.DB // nil until there is a row
	closed  bool
	pending []tree.Change
	size    int
}

// NewStore makes an empty table, with its file in dir. With a handle, it keeps the rows of that cm-handle alone.
func NewStore(dir, handle string) *Store {
	c := &Store{dir: dir}
	c.Copy = follow.NewCopy(storeRows{c}, Partitions)
	if handle != "" {
		c.prefix = handlePrefix(handle)
	}
	return c
}

// Table is the store as a copy of the deployment's cache table.
func (c *Store) Table(names topics.Names) follow.Table {
	return follow.Table{Topic: names.CacheTable(), Copy: c.Copy}
}

// Close frees the file.
func (c *Store) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed = true; c.db != nil {
		_ = c.db.Close() // nothing in it is wanted any more
	}
}

// View calls read with the rows as they are now. Values are valid until it returns.
func (c *Store) View(read func(tree.Rows) error) error {
	c.mu.Lock()
	err := c.flush()
	db := c.db
	c.mu.Unlock()
	switch {
	case err != nil:
		return err
	case db == nil:
		return read(new(tree.Draft))
	}
	return db.View(func(tx *bbolt.Tx) error { return read(cursor{tx.Bucket([]byte(cacheBucket)).Cursor(), &c.mapped}) })
}

// InBatch calls use with a batch on the rows as they are now. It keeps large changes in files beside the store's.
func (c *Store) InBatch(models Models, use func(*Batch) error) error {
	return c.View(func(rows tree.Rows) error { return inBatch(rows, models, c.dir, use) })
}

func (c *Store) flush() (err error) {
	if c.closed {
		return errors.New("the cache is closed")
	}
	if len(c.pending) == 0 {
		return nil
	}
	db := c.db
	if db == nil {
		if db, err = openUnnamed(c.dir); err != nil {
			return fmt.Errorf("make the cache's file: check --state-dir: %w", err)
		}
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists([]byte(cacheBucket))
		for i := 0; i < len(c.pending) && err == nil; i++ {
			row := c.pending[i]
			if c.mapped.touch(tx, len(row.Key)+len(row.Value)); row.Value == nil {
				err = bucket.Delete([]byte(row.Key))
			} else {
				err = bucket.Put([]byte(row.Key), row.Value)
			}
		}
		return err
	})
	if err != nil {
		if c.db == nil {
			_ = db.Close()
		}
		return fmt.Errorf("write the cache's file in %s: %w", c.dir, err)
	}
	c.db, c.pending, c.size = db, nil, 0
	return nil
}

type cursor struct {
	at     *bbolt.Cursor
	mapped *mapping
}

func (c cursor) seek(from string) (key, value []byte) {
	key, value = c.at.Seek([]byte(from))
	c.mapped.touch(c.at.Bucket().Tx(), len(key)+len(value))
	return key, value
}

func (c cursor) Get(key string) []byte {
	if found, value := c.seek(key); string(found) == key {
		return value
	}
	return nil
}

func (c cursor) Seek(from, prefix string) (string, []byte) {
	if key, value := c.seek(from); bytes.HasPrefix(key, []byte(prefix)) {
		return string(key), value
	}
	return "", nil
}

// storeRows is how the view writes to a Store.
type storeRows struct{ *Store }

// Get is never asked: the cache is read through View.
func (c storeRows) Get(string) []byte { return nil }

func (c storeRows) Set(key string, value []byte) error {
	if err := checkRow(key, value); errors.Is(err, versioned.ErrLaterFormat) {
		return err
	} else if err != nil {
		value = nil
	}
	if key == "" || len(key) > bbolt.MaxKeySize || !strings.HasPrefix(key, c.prefix) {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// The value is copied, or else it would keep its whole fetch in memory.
	c.pending = append(c.pending, tree.Change{Key: key, Value: bytes.Clone(value)})
	if endsLoad(key, value) {
		c.loads.Add(1)
	}
	if c.size += len(key) + len(value); c.size >= pendingBytes || len(c.pending) >= pendingRows {
		return c.flush()
	}
	return nil
}

// checkRow looks at a row's version. A tree's progress row has only its cm-handle and epoch in its key.
func checkRow(key string, value []byte) error {
	_, rest, _ := strings.Cut(key, "/")
	if _, rest, _ = strings.Cut(rest, "/"); rest == "" {
		return versioned.CheckAs[treeProgress](value)
	} else if strings.HasPrefix(rest, journalsSegment+"/") {
		return versioned.CheckAs[page](value)
	}
	return tree.CheckRow(value)
}
