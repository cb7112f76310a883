package mirror

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

// lockTimeout is how long another process may take to let go of the folder.
const lockTimeout = 2 * time.Second

// The names in the store's file. The bucket "mirror" has the identity, and under "partitions" a bucket for each. That has
// its position, and the buckets "marks", "trees" and "changes", by cm-handle.
const (
	mirrorBucket, identityKey, partitionsBucket = "mirror", "identity", "partitions"
	positionKey                                 = "position"
	marksBucket, treesBucket, changesBucket     = "marks", "trees", "changes"
	// treeKey is the only key in a device's bucket of "trees". Beside others, a tree would be written again with them.
	treeKey = "tree"
)

// identity says what a store is a copy of.
type identity struct {
	Topic string `json:"topic"`
	shape
	// Subscriptions is a digest of their ids and terms.
	Subscriptions string `json:"subscriptions"`
	// Instance is the name under which the folder's process is in a group.
	Instance string `json:"instance"`
}

func digestOf(subscriptions []subscription.Request) string {
	terms := map[string]subscription.Terms{}
	for _, sub := range subscriptions {
		terms[sub.ID] = sub.Terms
	}
	encoded, _ := json.Marshal(terms) // Strings always encode.
	return fmt.Sprintf("%.16x", sha256.Sum256(encoded))
}

// store keeps a mirror's partitions in one bbolt file. Each save is a transaction, so a crash leaves trees and offsets that agree.
type store struct {
	dir      string
	db       *bolt.DB
	identity identity
}

func openStore(dir string) (*store, error) {
	s := &store{dir: dir, identity: identity{Instance: "cmrelay-mirror-" + rand.Text()}}
	file := filepath.Join(dir, "mirror.db")
	err := os.MkdirAll(dir, 0o700)
	if info, statErr := os.Stat(file); statErr == nil && info.Size() > 0 {
		err = inspect(file)
	}
	if err == nil {
		// A stored list of free pages would be written whole by each save.
		options := &bolt.Options{Timeout: lockTimeout, NoFreelistSync: true, FreelistType: bolt.FreelistMapType}
		s.db, err = bolt.Open(file, 0o600, options)
	}
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("another mirror has the state folder %s: give each a folder of its own", dir)
	} else if err != nil {
		return nil, s.failed(err)
	}
	if err := s.db.View(func(tx *bolt.Tx) (err error) {
		if root := tx.Bucket([]byte(mirrorBucket)); root != nil {
			s.identity, err = versioned.Unmarshal[identity](root.Get([]byte(identityKey)))
		}
		return err
	}); err != nil {
		s.close()
		return nil, s.failed(err)
	}
	return s, nil
}

// inspect reads through a file. Opening a damaged one to write would panic in a goroutine of bbolt's, and end the program.
func inspect(file string) (err error) {
	db, err := bolt.Open(file, 0o600, &bolt.Options{Timeout: lockTimeout, ReadOnly: true})
	if err != nil {
		return err
	}
	defer db.Close()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("its file is damaged: %v", cause)
		}
	}()
	return db.View(func(tx *bolt.Tx) error {
		if info, err := os.Stat(file); err != nil || info.Size() < tx.Size() {
			return cmp.Or(err, errors.New("its file is cut short"))
		}
		tx.Inspect()
		return nil
	})
}

func (s *store) close() { _ = s.db.Close() } // All is written by then.

// errStore is the cause of each fault of the store, which ends the mirror.
var errStore = errors.New("the mirror's state can't be kept")

func (s *store) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w in %s (without that folder, it starts afresh): %w", errStore, s.dir, err)
}

// claim empties a store that is a copy of something else, and says what that was.
func (s *store) claim(topic string, of shape, subscriptions string) (dropped string, _ error) {
	old := s.identity
	switch {
	case old.Topic == "":
	case old.Topic != topic:
		dropped = "it is of the topic " + old.Topic
	case old.ID != of.ID:
		dropped = "the topic was made again"
	case old.Partitions != of.Partitions:
		dropped = "the topic got more partitions"
	case old.Subscriptions != subscriptions:
		dropped = "it is of other subscriptions"
	default:
		return "", nil
	}
	s.identity = identity{topic, of, subscriptions, old.Instance}
	row, _ := versioned.Marshal(s.identity) // of strings and a number
	return dropped, s.failed(s.db.Update(func(tx *bolt.Tx) error {
		root, err := tx.CreateBucketIfNotExists([]byte(mirrorBucket))
		if err != nil {
			return err
		}
		return errors.Join(root.Put([]byte(identityKey), row), dropBucket(root, partitionsBucket))
	}))
}

// load fills a new partition, if the store has it.
func (s *store) load(p *partition) error {
	return s.failed(s.db.View(func(tx *bolt.Tx) error {
		all := tx.Bucket([]byte(mirrorBucket)).Bucket([]byte(partitionsBucket))
		if all == nil || all.Bucket(fmt.Append(nil, p.number)) == nil {
			return nil
		}
		return p.restore(readPartition(all.Bucket(fmt.Append(nil, p.number))))
	}))
}

// readPartition gives rows that last only as long as the transaction.
func readPartition(in *bolt.Bucket) partitionRows {
	rows := partitionRows{position: in.Get([]byte(positionKey)), devices: map[string]*deviceRows{}}
	each := func(in *bolt.Bucket, visit func(key, value []byte)) {
		if in != nil {
			_ = in.ForEach(func(key, value []byte) error { visit(key, value); return nil }) // Only a visit could fail.
		}
	}
	of := func(handle []byte) *deviceRows {
		if rows.devices[string(handle)] == nil {
			rows.devices[string(handle)] = &deviceRows{}
		}
		return rows.devices[string(handle)]
	}
	trees, changes := in.Bucket([]byte(treesBucket)), in.Bucket([]byte(changesBucket))
	each(in.Bucket([]byte(marksBucket)), func(handle, row []byte) { of(handle).marks = row })
	each(trees, func(handle, _ []byte) {
		d := of(handle)
		d.tree = trees.Bucket(handle).Get([]byte(treeKey))
		each(changes.Bucket(handle), func(_, row []byte) { d.changes = append(d.changes, row) })
	})
	return rows
}

// save writes what some partitions lack.
func (s *store) save(unsaved []*partitionRows) error {
	if len(unsaved) == 0 {
		return nil
	}
	return s.failed(s.db.Update(func(tx *bolt.Tx) error {
		all, err := tx.Bucket([]byte(mirrorBucket)).CreateBucketIfNotExists([]byte(partitionsBucket))
		for _, rows := range unsaved {
			if err == nil {
				err = writePartition(all, rows)
			}
		}
		return err
	}))
}

func writePartition(all *bolt.Bucket, rows *partitionRows) error {
	in, err := all.CreateBucketIfNotExists(fmt.Append(nil, rows.number))
	if err != nil {
		return err
	}
	marks, marksErr := in.CreateBucketIfNotExists([]byte(marksBucket))
	trees, treesErr := in.CreateBucketIfNotExists([]byte(treesBucket))
	changes, changesErr := in.CreateBucketIfNotExists([]byte(changesBucket))
	if err := errors.Join(marksErr, treesErr, changesErr, in.Put([]byte(positionKey), rows.position)); err != nil {
		return err
	}
	// bbolt takes many new keys quickly only in order.
	for _, handle := range slices.Sorted(maps.Keys(rows.devices)) {
		d := rows.devices[handle]
		if d.marks != nil {
			err = marks.Put([]byte(handle), d.marks)
		} else if marks.Get([]byte(handle)) != nil {
			err = marks.Delete([]byte(handle))
		}
		if err = errors.Join(err, writeTree(trees, changes, handle, d)); err != nil {
			return err
		}
	}
	return nil
}

func writeTree(trees, changes *bolt.Bucket, handle string, d *deviceRows) error {
	switch {
	case d.removed:
		return errors.Join(dropBucket(trees, handle), dropBucket(changes, handle))
	case d.tree != nil:
		own, err := trees.CreateBucketIfNotExists([]byte(handle))
		if err != nil {
			return err
		}
		return errors.Join(own.Put([]byte(treeKey), d.tree), dropBucket(changes, handle))
	case d.changes == nil:
		return nil
	}
	own, err := changes.CreateBucketIfNotExists([]byte(handle))
	for _, row := range d.changes {
		var number uint64
		if err == nil {
			number, err = own.NextSequence()
		}
		if err == nil {
			err = own.Put(binary.BigEndian.AppendUint64(nil, number), row)
		}
	}
	return err
}

func dropBucket(parent *bolt.Bucket, name string) error {
	if parent.Bucket([]byte(name)) == nil {
		return nil
	}
	return parent.DeleteBucket([]byte(name))
}
