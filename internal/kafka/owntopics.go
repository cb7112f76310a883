package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// OwnTopic is a topic that cmrelay creates.
type OwnTopic struct {
	Name       string
	Partitions int32
	// Exact refuses a topic that exists with another number of partitions.
	Exact     bool
	Compacted bool
	// Retention applies to a topic that isn't compacted, as far as the cluster allows. Less than zero is for ever.
	Retention time.Duration
	// MaxBytes is the largest record, if that is more than usual and the cluster allows it.
	MaxBytes int
	// PurgeWithin bounds how long the brokers keep a record that was deleted or has expired. Zero leaves that to them.
	PurgeWithin time.Duration
	// Replicas and InSync, which is min.insync.replicas, are set by Replicated. Zero leaves each to the brokers.
	Replicas, InSync int
}

// Policy is the topic's cleanup.policy.
func (t OwnTopic) Policy() string {
	if t.Compacted {
		return "compact"
	}
	return "delete"
}

// Ensure creates the topics that are missing, with the source's replication or more and the
// best settings that the cluster allows, and checks the others.
func (c *Cluster) Ensure(ctx context.Context, source string, topics ...OwnTopic) error {
	for _, topic := range topics {
		if err := c.ensure(ctx, source, topic); err != nil {
			return fmt.Errorf("topic %s: %w", topic.Name, err)
		}
	}
	return nil
}

func (c *Cluster) ensure(ctx context.Context, source string, topic OwnTopic) error {
	ctx, cancel := context.WithTimeout(ctx, 3*RequestTimeout)
	defer cancel()
	// A new topic takes a moment to reach every broker.
	for created := false; ; {
		found, err := c.Describe(ctx, topic.Name)
		if err != nil {
			return err
		}
		err = found[topic.Name].Err
		if err == nil {
			err = c.check(ctx, topic, found[topic.Name])
		}
		if !kerr.IsRetriable(err) {
			return err
		}
		if created {
			if !Sleep(ctx, 20*time.Millisecond) {
				return err
			}
			continue
		}
		if err := c.create(ctx, source, topic); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("create: %w", err)
		}
		created = true
	}
}

func (c *Cluster) create(ctx context.Context, source string, topic OwnTopic) error {
	topic, err := topic.Replicated(ctx, c.admin, source)
	if err != nil {
		return err
	}
	config, err := topic.AllowedConfig(ctx, c.admin)
	if err == nil {
		_, err = c.admin.CreateTopic(ctx, topic.Partitions, topic.factor(), config.pointers(), topic.Name)
	}
	return err
}

// factor is as Kafka's requests have it.
func (t OwnTopic) factor() int16 { return int16(cmp.Or(t.Replicas, -1)) }

func (c *Cluster) check(ctx context.Context, want OwnTopic, found Topic) error {
	if want.Exact && found.Partitions() != int(want.Partitions) {
		return fmt.Errorf("it has %d partitions and must have %d: delete it, and cmrelay makes it again",
			found.Partitions(), want.Partitions)
	}
	policy, err := c.config(ctx, want.Name, "cleanup.policy")
	if err == nil && policy != want.Policy() {
		return fmt.Errorf("its cleanup.policy is %q, which would lose data: set it to %q", policy, want.Policy())
	}
	return err
}
