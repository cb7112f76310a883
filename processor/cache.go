package processor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
)

// cacheInterval is how long events gather for the owner while there is no backlog. Each batch is a transaction.
const cacheInterval = 20 * time.Millisecond

// NewCache runs the owner of this replica's partitions of the cache. It uses transactions in both modes.
//
// The owner restores its table itself, because goka would stop all of a replica's partitions while it recovers one.
func NewCache(env Env, how Forwarding, standbys int, owner *device.Owner) (Processor, error) {
	c, followed := cacheState{owner, env.deadLetters()}, env.Subscriptions.Tables(env.Names)
	return env.build(goka.DefineGroup(goka.Group(env.Names.CacheGroup()),
		goka.Input(goka.Stream(env.Names.CacheInput()), new(codec.Bytes), onRun(c.take)),
	), delivery.GroupConfig{
		Workers: 1, MaxPollRecords: 2000, BatchInterval: cmp.Or(how.BatchInterval, cacheInterval),
		Transactional: true, TransactionIDPrefix: how.TransactionIDPrefix, State: c, Standbys: standbys, ClientID: kafka.OwnerClientID,
		Compression: how.Compression, HeldTopic: env.Names.Held(), Own: []string{env.Names.CacheTable(), env.Names.DeadLetters(), env.Names.Losses()},
		Expired: func(gap delivery.Gap, _ func(func())) *kafka.Record {
			owner.Skipped(gap.Partition)
			return expiryNote(env.Names, gap)
		},
		BeforeBatch: func(ctx context.Context) error { return followed.CatchUp(ctx, env.Cluster) },
	})
}

// cacheState is an owner as the delivery loop's state.
type cacheState struct {
	*device.Owner
	letters deadLetters
}

func (c cacheState) take(run *delivery.Run) error {
	for record := range run.Records() {
		input, original, err := device.Decode(record)
		if errors.Is(err, versioned.ErrLaterFormat) {
			return err
		} else if err != nil {
			c.letters.write(run, deadletter.Uncached, errNotOurs)
			continue
		}
		fault, err := c.Take(run, input, original, positionOf(run))
		if err != nil {
			return err
		} else if fault != nil {
			c.setAside(run, input, original, fault)
		}
	}
	return nil
}

// setAside writes one dead letter for a record, however many of its edits have a fault, because that holds all of it.
func (c cacheState) setAside(run run, input device.Input, original *kafka.Record, fault error) {
	about := deadletter.Letter{Cause: deadletter.Uncached, Detail: fault.Error()}
	if input.TooLarge {
		about.Detail = fmt.Sprintf("an event of %s does not fit the limit of %d MiB", input.Handle, kafka.LargestRecordBytes>>20)
		about.Omitted = deadletter.OmittedAll
	}
	letter := c.letters.letterFor(original, about, run.AfterCommit)
	run.Write(letter, kafka.Hash(letter.Key))
}

func (c cacheState) Refused(r delivery.Rejection) bool {
	return c.Owner.Refused(&r.Refused, r.TooLarge)
}
