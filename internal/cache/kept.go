package cache

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/follow"
)

// kept is what a store needs to outlive its process.
type kept struct {
	checkpoint
	moved      bool           // since it was last written
	read       follow.Offsets // has each partition's latest row, which is before Last while rows are read again
	maxAge     time.Duration
	unrepaired func() bool
}

// OpenStore gives a store that outlives the process. It goes on from a folder in dir that no other replica has and that
// can be trusted, or else starts empty. unrepaired reports whether a stale replica's row still awaits its repair.
func OpenStore(dir string, table TableState, unrepaired func() bool, log *slog.Logger) (*Store, error) {
	return placeAt(dir).openStore(table, unrepaired, log)
}

func (p place) openStore(table TableState, unrepaired func() bool, log *slog.Logger) (*Store, error) {
	p.sweep()
	db, from, err := p.reopen(table, log)
	if err == nil && db == nil {
		from = checkpoint{TopicID: table.ID, Complete: time.Now()}
		for _, start := range table.Starts {
			from.Partitions = append(from.Partitions, reached{Last: -1, Resume: start})
		}
		db, err = p.create(table.Topic)
	}
	if err != nil {
		return nil, err
	}
	k := &kept{checkpoint: from, moved: true, maxAge: table.maxAge(), unrepaired: unrepaired}
	for _, at := range from.Partitions {
		k.read = append(k.read, at.Resume)
	}
	c := &Store{place: p, partitions: int32(len(table.Ends)), db: db, kept: k}
	c.Copy = follow.ResumeCopy(k.read, c.apply)
	return c, nil
}

// reopen gives the first unused folder that can be trusted, if there is one, and deletes those before it.
func (p place) reopen(table TableState, log *slog.Logger) (*database, checkpoint, error) {
	for found := range p.unused(table.Topic) {
		db, from, err := openTrusted(found, table)
		if err == nil {
			log.Info("the cache goes on from its folder", "folder", found.path)
		}
		if err == nil || errors.Is(err, errUnasked) {
			return db, from, err
		}
		log.Warn("a folder of the cache can't be trusted, and is deleted", "folder", found.path, "reason", err.Error())
	}
	return nil, checkpoint{}, nil
}

func openTrusted(found *folder, table TableState) (db *database, from checkpoint, err error) {
	if db, err = openDatabase(found); err != nil {
		return nil, from, err
	}
	stored, held, err := db.pebble.Get([]byte(checkpointKey))
	if err == nil {
		from, err = versioned.Unmarshal[checkpoint](stored)
		_ = held.Close() // It only gives memory back.
	}
	if err != nil {
		err = fmt.Errorf("read its checkpoint: %w", err)
	} else if err = from.distrust(table, time.Now()); err == nil {
		return db, from, nil
	}
	db.close(errors.Is(err, errUnasked))
	return nil, from, err
}

// apply sets a row and moves the checkpoint to it. No write comes between the two, so a folder has no row that its
// checkpoint doesn't cover.
func (c *Store) apply(partition int32, offset int64, key string, value []byte) error {
	if _, rest := cutTree(key); rest == "" && value != nil {
		if cached, ok := TreeOf(key); ok && PartitionOf(cached.Handle, c.partitions) != partition {
			return errors.New("partitions were added to the cache's topics, which breaks the order of each device's edits: " +
				"delete the input and the table, and load the devices again")
		}
	}
	sum := sumOf(key, value)
	value, err := readable(key, value)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if at := &c.kept.Partitions[partition]; offset > at.Last {
		at.Last, at.Sum, c.kept.moved = offset, sum, true
	}
	c.kept.read[partition] = offset
	return c.set(key, value)
}

func (k *kept) addTo(batch *pebble.Batch) {
	if !k.unrepaired() {
		for i := range k.Partitions {
			k.Partitions[i].Resume = k.read[i]
		}
	}
	stored, _ := versioned.Marshal(k.checkpoint)      // of numbers, a string and a time
	_ = batch.Set([]byte(checkpointKey), stored, nil) // Only an indexed batch can fail.
	k.moved = false
}

// Checkpoint puts a kept store on disk, as one that has all that the table had at a time.
func (c *Store) Checkpoint(complete time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	// After a longer break in reading, tombstones may have been missed, and the next start must not go on from here.
	if complete.Round(0).Sub(c.kept.Complete) <= c.kept.maxAge {
		c.kept.Complete, c.kept.moved = complete, true
	}
	if err := c.write(); err != nil {
		return err
	}
	return c.db.flush()
}

// AwaitFault returns when a kept store's files have failed, or ctx ends. The store is then of no more use.
func (c *Store) AwaitFault(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-c.db.working.Done():
	}
	return c.db.check(nil)
}
