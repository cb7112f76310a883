package device

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/device/store"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

const (
	// checkpointInterval is how often the store notes that it is up to date. Each time writes a small file.
	checkpointInterval = time.Minute
	// dropAfter is how long the store keeps a partition that has gone to another replica. A rebalance has several rounds.
	dropAfter = 5 * time.Second
)

// restorer has the partitions that are on their way to the owner.
type restorer struct {
	// turn is held while a partition is restored or dropped.
	turn sync.Mutex
	// left is how many offsets the partition at hand has yet to read.
	left atomic.Int64

	mu       sync.Mutex
	restored map[int32]*partition
	moved    time.Time // when a partition last came or went
	// standby has the partitions that the store follows for a takeover. waiting counts those who want the turn for
	// one, and interrupt ends a standby's turn.
	standby   []int32
	waiting   int
	interrupt func()
}

func (r *restorer) init() {
	r.restored, r.moved, r.interrupt = map[int32]*partition{}, time.Now(), func() {}
}

func (r *restorer) put(p *partition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.restored[p.number], r.moved = p, time.Now()
}

func (r *restorer) take(number int32) *partition {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.restored[number]
	delete(r.restored, number)
	r.moved = time.Now()
	return p
}

func (r *restorer) atRest() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.restored) == 0 && time.Since(r.moved) > dropAfter
}

// Restoring is how many offsets of the table are left to read for the partition that is being taken over.
func (o *Owner) Restoring() int64 { return o.restorer.left.Load() }

// Restore reads a partition's rows, and queues all its devices. position is its committed offset in the input.
func (o *Owner) Restore(ctx context.Context, number int32, position int64) error {
	began := time.Now()
	o.restorer.takeTurn()
	defer o.restorer.turn.Unlock()
	reader, err := o.Cluster.TableReader(kafka.Partition{Topic: o.Names.CacheTable(), Number: number})
	if err != nil {
		return err
	}
	defer reader.Close()
	read, err := o.readTable(ctx, reader, number, o.restorer.left.Store)
	if err != nil {
		return fmt.Errorf("restore partition %d of the cache: %w", number, err)
	}
	p := o.newPartition(number, position)
	rows := o.Store.Rows(number)
	defer rows.Close()
	p.lossAtCommit = lossIn(rows, number)
	if p.inherited, err = o.inherit(ctx, number, rows); err != nil {
		return err
	}
	all := tree.NewDraft(rows, nil)
	for _, row := range p.inherited {
		all.Set(row.Key, row.Value)
	}
	for key := range tree.Children(all, "") {
		if handle, err := url.QueryUnescape(strings.TrimSuffix(key, "/")); err == nil && handle != "" {
			p.everything.push(queued{handle: handle})
		}
	}
	o.restorer.put(p)
	o.Log.Info("a partition of the cache is restored", "partition", number, "rows_read", read, "took", time.Since(began).String())
	return rows.Err()
}

// readTable reads up to the end that the table has now. That waits for the transaction of an owner that died.
// left is told how many offsets are yet to be read.
func (o *Owner) readTable(ctx context.Context, reader *kafka.TableReader, number int32, left func(int64)) (rows int, err error) {
	defer left(0)
	at := kafka.Partition{Topic: o.Names.CacheTable(), Number: number}
	ends, err := o.Cluster.EndOffsets(ctx, at)
	if err != nil {
		return 0, err
	}
	starts := ends
	if ends[at] > 0 {
		if starts, err = o.Cluster.StartOffsets(ctx, at); err != nil {
			return 0, err
		}
	}
	fence := new(delivery.Fence)
	err = o.Store.Restore(ctx, number, store.Log{
		Start: starts[at], End: ends[at],
		Read: func(ctx context.Context, offset int64) (kafka.Chunk, error) {
			left(ends[at] - offset)
			return reader.ReadWithRetries(ctx, offset, 250*time.Millisecond, o.Log)
		},
		RecordAt: reader.RecordAt,
		Truncated: func(from, to int64) error {
			return o.Checkpoints.NoteTruncation(ctx, &kafka.TruncatedError{Partition: at, From: from, To: to})
		},
		Take: func(record *kafka.Record) (tree.Change, bool, error) {
			rows++
			row, err := o.readable(record)
			// An earlier release wrote without transactions, so its rows may have those of a frozen replica among them.
			return row, row.Key != "" && fence.Admit(record), err
		},
	})
	if truncated, is := errors.AsType[*kafka.TruncatedError](err); is {
		return rows, errors.Join(err, o.Checkpoints.NoteTruncation(ctx, truncated), o.Store.Drop(number))
	} else if errors.Is(err, kafka.ErrCutOff) {
		return rows, errors.Join(err, o.Store.Drop(number))
	}
	return rows, err
}

// readable takes junk for a tombstone.
func (o *Owner) readable(record *kafka.Record) (tree.Change, error) {
	row := tree.Change{Key: string(record.Key), Value: record.Value}
	_, rest, _ := strings.Cut(row.Key, "/")
	_, rest, _ = strings.Cut(rest, "/")
	var err error
	switch cached, isTree := TreeOf(row.Key); {
	case !isTree:
		err = versioned.CheckAs[sentRow](row.Value)
	case rest == "" && row.Value != nil && PartitionOf(cached.Handle, o.Partitions) != record.Partition:
		return row, errors.New("partitions were added to the cache's topics, which breaks the order of each device's edits: " +
			"delete the input and the table, and load the devices again")
	case rest == "":
		err = versioned.CheckAs[progress](row.Value)
	case strings.HasPrefix(rest, journalsSegment):
		err = versioned.CheckAs[journalPage](row.Value)
	default:
		err = tree.CheckRow(row.Value)
	}
	if errors.Is(err, versioned.ErrLaterFormat) {
		return row, err
	} else if err != nil {
		row.Value = nil
	}
	return row, nil
}

// keepStore drops the partitions that others own, and keeps the rest from growing too old to be trusted.
func (o *Owner) keepStore(ctx context.Context) error {
	var checkpointed time.Time
	for kafka.Sleep(ctx, time.Second) {
		for _, number := range o.dropOthers() {
			if err := o.Store.Compact(ctx, number); err != nil && ctx.Err() == nil {
				return err
			}
		}
		if owned := o.owned(); len(owned) > 0 && time.Since(checkpointed) > checkpointInterval && o.reachesTable(ctx) {
			if err := o.Store.Checkpoint(owned); err != nil {
				return err
			}
			checkpointed = time.Now()
		}
	}
	return nil
}

// reachesTable is false for a replica that is cut off, and so may not know that another has its partitions.
func (o *Owner) reachesTable(ctx context.Context) bool {
	return o.Working() && len(o.Cluster.SomeEndOffsets(ctx, kafka.Partition{Topic: o.Names.CacheTable()})) > 0
}

func (o *Owner) dropOthers() (dropped []int32) {
	if !o.restorer.turn.TryLock() {
		return nil
	}
	defer o.restorer.turn.Unlock()
	// A worker that has stopped owns nothing for a while, and will want its partitions back.
	if !o.restorer.atRest() || !o.Working() {
		return nil
	}
	kept := append(o.owned(), o.restorer.standsBy()...)
	for _, number := range o.Store.Partitions() {
		if !slices.Contains(kept, number) && o.Store.Drop(number) == nil { // The store keeps a fault.
			dropped = append(dropped, number)
		}
	}
	return dropped
}
