package processor

import (
	"context"
	"errors"
	"slices"

	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/cache"
	"github.com/cmrelay/cmrelay/internal/delivery"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/metrics"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
	"github.com/cmrelay/cmrelay/tables"
)

type cacher struct {
	names         topics.Names
	subscriptions *tables.Subscriptions
	letters       deadLetters
	metrics       *metrics.Metrics
	store         *cache.Store
	keys          path.ListKeys
	readRange     func(ctx context.Context, partition kafka.Partition, from, to int64, visit func(*kafka.Record)) error
}

// NewCache applies events to the cache table. It reads the rows from the replica's view of the whole
// table, which serves HTTP too, so a rebalance has nothing to recover.
func NewCache(env Env, store *cache.Store, keys path.ListKeys) (Processor, error) {
	c := cacher{env.Names, env.Subscriptions, env.deadLetters(), env.Metrics, store, keys, env.Cluster.ReadRange}
	followed := append(env.Subscriptions.Tables(env.Names), store.Table(env.Names))
	return env.build(goka.DefineGroup(goka.Group(env.Names.CacheGroup()),
		goka.Input(goka.Stream(env.Names.CacheInput()), new(codec.Bytes), onRecords(c.apply)),
	), delivery.GroupConfig{
		Workers: 1, MaxPollRecords: 500, Compression: "lz4", WholeRuns: true,
		Sequence:    []string{env.Names.DeadLetters(), env.Names.CacheTable()},
		BeforeBatch: func(ctx context.Context) error { return followed.CatchUp(ctx, env.Cluster) },
	})
}

func (c cacher) apply(run run) error {
	return c.store.View(func(rows tree.Rows) error {
		batch := cache.NewBatch(rows, c.keys)
		for record := range run.Records() {
			input, original, err := cache.Decode(record)
			if errors.Is(err, versioned.ErrLaterFormat) {
				return err
			} else if err != nil {
				c.letters.write(run, deadletter.Uncached, errNotOurs)
				continue
			}
			one := cache.Record{CacheInput: input, Value: record.Value}
			if input.Load {
				if one.OnTop, err = c.eventsSince(run, input); err != nil {
					return err
				}
			}
			c.write(run, original, batch.Apply(one, positionOf(run), c.subscriptions.DataSync([]byte(input.Handle))))
		}
		return nil
	})
}

// eventsSince reads the input again, for the events that a load must go under.
func (c cacher) eventsSince(run run, load cache.Input) (events []cache.Record, err error) {
	at := run.Record()
	err = c.readRange(run.Context(), kafka.Partition{Topic: at.Topic, Number: at.Partition}, load.Since, at.Offset, func(record *kafka.Record) {
		if input, _, err := cache.Decode(record); err == nil && input.Event != nil && input.Tree == load.Tree {
			events = append(events, cache.Record{CacheInput: input, Value: slices.Clone(record.Value)})
		}
	})
	return events, err
}

func (c cacher) write(run run, original *kafka.Record, steps []cache.Step) {
	var applied, setAside int
	for _, step := range steps {
		if step.Fault != nil {
			// An event's other faults are only counted: each letter holds all of it.
			if setAside++; setAside == 1 {
				letter := c.letters.letterFor(original, deadletter.Letter{Cause: deadletter.Uncached, Detail: step.Fault.Error()}, run.AfterCommit)
				run.Write(letter, kafka.Hash(letter.Key))
			}
		} else if step.Edit > 0 {
			applied++
		}
		for _, row := range step.Rows {
			run.WriteRow(&kafka.Record{Topic: c.names.CacheTable(), Key: []byte(row.Key), Value: row.Value}, step.Edit)
		}
	}
	run.AfterCommit(func() { c.metrics.CacheEdits(applied, setAside) })
}
