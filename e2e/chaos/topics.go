package main

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// inFlightGrace is the time allowed for a write that a broker accepted just before it learnt of a denial or a deletion.
const inFlightGrace = time.Second

// clientTopic is a client's topic, its reader, and the ways in which its owner breaks it.
type clientTopic struct {
	*client
	brokers  *brokers
	recorder *recorder
	consumer *consumer
	configs  map[string]string
	follower *follower // nil for a client that is always plain

	deleteSourceRecords func(context.Context, random) error
}

func (b *brokers) create(ctx context.Context, partitions int, configs map[string]string, topic string) error {
	return retry(ctx, func(ctx context.Context) error {
		if err := b.CreateTopics(ctx, partitions, configs, topic); !errors.Is(err, kerr.TopicAlreadyExists) {
			return err
		}
		return nil // the answer to an earlier try was lost
	})
}

func (c *clientTopic) open(ctx context.Context) (err error) {
	if err := c.brokers.create(ctx, clientPartitions, c.configs, c.topic); err != nil {
		return err
	}
	take := func(record *kgo.Record) { c.recorder.arrive(c.client, arrivalOf(record, time.Now())) }
	if c.follower != nil {
		c.recorder.locked(c.follower.restart)
		take = func(record *kgo.Record) { c.recorder.locked(func() { c.follower.take(record, time.Now()) }) }
	}
	c.consumer, err = c.brokers.consume(c.topic, take, largeFetches()...)
	return err
}

// outage records the time from before a topic is broken until after it is repaired.
func (c *clientTopic) outage(ctx context.Context, rng random, breakTopic func(*outage) error, repair func(context.Context) error) error {
	o := &outage{from: time.Now()}
	c.outages = append(c.outages, o)
	defer func() { o.to = time.Now() }()
	if err := breakTopic(o); err != nil {
		return err
	}
	pause(ctx, rng.between(time.Second, 12*time.Second))
	return repair(ctx)
}

func (c *clientTopic) deny(ctx context.Context) error {
	return retry(ctx, func(ctx context.Context) error { return c.brokers.Forbid(ctx, c.topic) })
}

func (c *clientTopic) permit(ctx context.Context) error {
	return retry(ctx, func(ctx context.Context) error { return c.brokers.Permit(ctx, c.topic) })
}

func (c *clientTopic) forbid(ctx context.Context, rng random) error {
	return c.outage(ctx, rng, func(*outage) error { return c.deny(ctx) }, c.permit)
}

// readAndDelete stops the writes, reads the topic to its end, and only then deletes it.
// No unread copy is deleted, so every missing copy counts as lost.
func (c *clientTopic) readAndDelete(ctx context.Context, rng random) error {
	return c.outage(ctx, rng, func(*outage) error {
		c.brokers.allInSync.RLock() // while a broker is down, a write may wait above the high watermark, where it is not read
		defer c.brokers.allInSync.RUnlock()
		if err := c.deny(ctx); err != nil {
			return err
		}
		if err := c.brokers.awaitMetadata(ctx, &c.topic, readOnly); err != nil {
			return err
		}
		time.Sleep(inFlightGrace)
		if err := c.consumer.catchUp(ctx); err != nil {
			return err
		}
		return errors.Join(c.delete(ctx), c.permit(ctx))
	}, c.open)
}

// deleteUnread deletes the topic while the replicas write to it. Copies that were not yet read are deleted too.
func (c *clientTopic) deleteUnread(ctx context.Context, rng random) error {
	return c.outage(ctx, rng, func(o *outage) error {
		c.brokers.allInSync.RLock()
		defer c.brokers.allInSync.RUnlock()
		err := c.delete(ctx)
		time.Sleep(inFlightGrace)
		c.recorder.locked(func() { o.deletedAt, o.read = time.Now(), len(c.arrivals) })
		return err
	}, c.open)
}

func (c *clientTopic) delete(ctx context.Context) error {
	defer c.consumer.close()
	err := retry(ctx, func(ctx context.Context) error {
		if err := c.brokers.DeleteTopics(ctx, c.topic); !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return err
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.brokers.awaitMetadata(ctx, &c.topic, missing)
}

func readOnly(topic kmsg.MetadataResponseTopic) error {
	if topic.AuthorizedOperations&(1<<kmsg.ACLOperationWrite) != 0 {
		return errors.New("it can still be written to")
	}
	return kerr.ErrorForCode(topic.ErrorCode)
}

func missing(topic kmsg.MetadataResponseTopic) error {
	if topic.ErrorCode != kerr.UnknownTopicOrPartition.Code {
		return errors.New("it was deleted, and exists")
	}
	return nil
}
