package processor

import (
	"context"
	"errors"
	"slices"

	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
	"github.com/cmrelay/cmrelay/tables"
)

// cacheHeader is the last header of a record for the cache, and holds a tables.CacheInput.
const cacheHeader = "cmrelay-cache"

// CachePartition is a cm-handle's, in the cache's input and table.
func CachePartition(handle string) int32 { return kafka.Hash([]byte(handle)) % tables.CachePartitions }

// CacheRecord makes a record for the cache's input, and names its partition.
func CacheRecord(topic string, input tables.CacheInput, value []byte) *kafka.Record {
	header, _ := versioned.Marshal(input) // of numbers and strings
	return &kafka.Record{
		Topic: topic, Partition: CachePartition(input.Handle),
		Key: []byte(input.Handle), Headers: []kafka.Header{{Key: cacheHeader, Value: header}}, Value: value,
	}
}

// feedCache passes an event on like a client's copy, so that a broken input topic is suspended and delays nobody.
func (e Env) feedCache(run *kafka.Run, event *kafka.Record, handle []byte) {
	epoch := e.Subscriptions.DataSync(handle)
	if epoch == 0 {
		return
	}
	tree := tables.Tree{Handle: string(handle), Epoch: epoch}
	origin := tables.Origin{Topic: event.Topic, Partition: event.Partition, Offset: event.Offset, Time: event.Timestamp.UnixMilli()}
	record := CacheRecord(e.Names.CacheInput(), tables.CacheInput{Tree: tree, Event: &origin}, event.Value)
	record.Key, record.Headers = event.Key, slices.Concat(event.Headers, record.Headers)
	run.Copy(record.Topic, record, record.Value, record.Partition)
}

type cache struct {
	Env
	table *tables.Cache
	keys  path.ListKeys
}

// NewCache applies events to the cache table. It reads the rows from the replica's view of the whole
// table, which serves HTTP too, so a rebalance has nothing to recover.
func NewCache(env Env, table *tables.Cache, keys path.ListKeys) (Processor, error) {
	c := cache{env, table, keys}
	return env.build(goka.DefineGroup(goka.Group(env.Names.CacheGroup()),
		goka.Input(goka.Stream(env.Names.CacheInput()), new(codec.Bytes), c.apply),
	), kafka.GroupConfig{
		Workers: 1, MaxPollRecords: 500, Compression: "lz4", WholeRuns: true,
		Sequence: []string{env.Names.DeadLetters(), env.Names.CacheTable()},
		BeforeBatch: func(ctx context.Context) error {
			return errors.Join(env.AwaitSubscriptions(ctx), env.AwaitCache(ctx, table))
		},
	})
}

func (c cache) apply(ctx goka.Context, _ any) {
	run := kafka.RunOf(ctx)
	err := c.table.View(func(rows tree.Rows) error {
		batch := tables.NewCacheBatch(rows, c.keys)
		for record := range run.Records() {
			input, original, err := readCacheRecord(record)
			if errors.Is(err, versioned.ErrLaterFormat) {
				return err
			} else if err != nil {
				c.deadLetter(run, deadletter.Uncached, errNotOurs)
				continue
			}
			one := tables.CacheRecord{CacheInput: input, Value: record.Value}
			if input.Load {
				if one.OnTop, err = c.eventsSince(run, input); err != nil {
					return err
				}
			}
			c.write(run, original, batch.Apply(one, positionOf(run), c.Subscriptions.DataSync([]byte(input.Handle))))
		}
		return nil
	})
	if err != nil {
		ctx.Fail(err) // the transport reads the batch again
	}
}

// eventsSince reads the input again, for the events that a load must go under.
func (c cache) eventsSince(run *kafka.Run, load tables.CacheInput) (events []tables.CacheRecord, err error) {
	at := run.Record()
	err = c.Cluster.ReadRange(run.Context(), kafka.Partition{Topic: at.Topic, Number: at.Partition}, load.Since, at.Offset, func(record *kafka.Record) {
		if input, _, err := readCacheRecord(record); err == nil && input.Event != nil && input.Tree == load.Tree {
			events = append(events, tables.CacheRecord{CacheInput: input, Value: slices.Clone(record.Value)})
		}
	})
	return events, err
}

func (c cache) write(run *kafka.Run, original *kafka.Record, steps []tables.CacheStep) {
	var applied, setAside int
	for _, step := range steps {
		if step.Fault != nil {
			// An event's other faults are only counted: each letter holds all of it.
			if setAside++; setAside == 1 {
				letter := c.letterFor(original, deadletter.Letter{Cause: deadletter.Uncached, Detail: step.Fault.Error()}, run.AfterCommit)
				run.Write(letter, kafka.Hash(letter.Key))
			}
		} else if step.Edit > 0 {
			applied++
		}
		for _, row := range step.Rows {
			run.WriteRow(&kafka.Record{Topic: c.Names.CacheTable(), Key: []byte(row.Key), Value: row.Value}, step.Edit)
		}
	}
	run.AfterCommit(func() { c.Metrics.CacheEdits(applied, setAside) })
}

// readCacheRecord also gives the source's record behind an event.
func readCacheRecord(record *kafka.Record) (tables.CacheInput, *kafka.Record, error) {
	n := len(record.Headers) - 1
	if n < 0 || record.Headers[n].Key != cacheHeader {
		return tables.CacheInput{}, nil, errNotOurs
	}
	input, err := versioned.Unmarshal[tables.CacheInput](record.Headers[n].Value)
	if at := input.Event; at != nil {
		record = &kafka.Record{Topic: at.Topic, Partition: at.Partition, Offset: at.Offset, Key: record.Key, Headers: record.Headers[:n], Value: record.Value}
	}
	return input, record, err
}
