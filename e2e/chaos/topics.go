package main

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// settling is the time given to a write that a broker let in just before it learnt of a change.
const settling = time.Second

// clientTopic is a client's topic, its reader, and the ways in which its owner breaks it.
type clientTopic struct {
	*client
	topic    string
	brokers  *brokers
	ledger   *ledger
	follower *follower
}

func (b *brokers) create(ctx context.Context, partitions int, topic string) error {
	return insist(ctx, func(ctx context.Context) error {
		if err := b.CreateTopics(ctx, partitions, nil, topic); !errors.Is(err, kerr.TopicAlreadyExists) {
			return err
		}
		return nil // the answer to an earlier try was lost
	})
}

func (c *clientTopic) open(ctx context.Context) (err error) {
	if err := c.brokers.create(ctx, 2, c.topic); err != nil {
		return err
	}
	c.follower, err = c.brokers.follow(c.topic, func(record *kgo.Record) {
		c.ledger.arrive(c.client, arrivalOf(record, time.Now()))
	}, lazily()...)
	return err
}

// outage records the time from before a topic is broken until after it is mended.
func (c *clientTopic) outage(ctx context.Context, d dice, spoil func(*outage) error, mend func(context.Context) error) error {
	o := &outage{from: time.Now()}
	c.outages = append(c.outages, o)
	defer func() { o.to = time.Now() }()
	if err := spoil(o); err != nil {
		return err
	}
	pause(ctx, d.between(time.Second, 12*time.Second))
	return mend(ctx)
}

func (c *clientTopic) deny(ctx context.Context) error {
	return insist(ctx, func(ctx context.Context) error { return c.brokers.Forbid(ctx, c.topic) })
}

func (c *clientTopic) permit(ctx context.Context) error {
	return insist(ctx, func(ctx context.Context) error { return c.brokers.Permit(ctx, c.topic) })
}

func (c *clientTopic) forbid(ctx context.Context, d dice) error {
	return c.outage(ctx, d, func(*outage) error { return c.deny(ctx) }, c.permit)
}

// remake deletes the topic without destroying an unread copy, so that nothing need be excused:
// it stops the writes, and reads to the end first.
func (c *clientTopic) remake(ctx context.Context, d dice) error {
	return c.outage(ctx, d, func(*outage) error {
		c.brokers.whole.RLock() // a write that waits for a dead follower lies beyond the end
		defer c.brokers.whole.RUnlock()
		if err := c.deny(ctx); err != nil {
			return err
		}
		if err := c.brokers.allSay(ctx, &c.topic, readOnly); err != nil {
			return err
		}
		time.Sleep(settling)
		if err := c.follower.catchUp(ctx); err != nil {
			return err
		}
		return errors.Join(c.delete(ctx), c.permit(ctx))
	}, c.open)
}

// raze deletes the topic under the writers' hands. Copies that were not yet read go with it.
func (c *clientTopic) raze(ctx context.Context, d dice) error {
	return c.outage(ctx, d, func(o *outage) error {
		c.brokers.whole.RLock()
		defer c.brokers.whole.RUnlock()
		err := c.delete(ctx)
		time.Sleep(settling)
		c.ledger.locked(func() { o.razed, o.read = time.Now(), len(c.arrivals) })
		return err
	}, c.open)
}

func (c *clientTopic) delete(ctx context.Context) error {
	defer c.follower.close()
	err := insist(ctx, func(ctx context.Context) error {
		if err := c.brokers.DeleteTopics(ctx, c.topic); !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return err
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.brokers.allSay(ctx, &c.topic, missing)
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
