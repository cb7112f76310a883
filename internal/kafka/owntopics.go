package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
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
	// Retention applies to a topic that isn't compacted.
	Retention time.Duration
	// MaxBytes is the largest record, if that is more than usual and the cluster allows it.
	MaxBytes int
	// PurgeWithin bounds how long the brokers keep a record that was deleted or has expired. Zero leaves that to them.
	PurgeWithin time.Duration
}

// Policy is the topic's cleanup.policy.
func (t OwnTopic) Policy() string {
	if t.Compacted {
		return "compact"
	}
	return "delete"
}

// Ensure creates the topics that are missing, with the broker's default replication and the
// best settings that the cluster allows, and checks the others.
func (c *Cluster) Ensure(ctx context.Context, topics ...OwnTopic) error {
	for _, topic := range topics {
		if err := c.ensure(ctx, topic); err != nil {
			return fmt.Errorf("topic %s: %w", topic.Name, err)
		}
	}
	return nil
}

func (c *Cluster) ensure(ctx context.Context, topic OwnTopic) error {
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
		config, err := topic.AllowedConfig(ctx, c.admin)
		if err == nil {
			_, err = c.admin.CreateTopic(ctx, topic.Partitions, -1, config.pointers(), topic.Name)
		}
		if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("create: %w", err)
		}
		created = true
	}
}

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

func (c *Cluster) config(ctx context.Context, topic, key string) (string, error) {
	described, err := c.admin.DescribeTopicConfigs(ctx, topic)
	for _, resource := range described {
		err = errors.Join(err, resource.Err)
		for _, config := range resource.Configs {
			if config.Key == key {
				return config.MaybeValue(), nil
			}
		}
	}
	return "", fmt.Errorf("read %s of %s: %w", key, topic, cmp.Or(err, errors.New("the broker left it out")))
}

// Retention is how long a topic keeps records. Less than zero is for ever.
func (c *Cluster) Retention(ctx context.Context, topic string) (time.Duration, error) {
	return c.duration(ctx, topic, "retention.ms")
}

// TombstoneRetention is how long a compacted topic keeps a tombstone, at least.
func (c *Cluster) TombstoneRetention(ctx context.Context, topic string) (time.Duration, error) {
	retention, err := c.duration(ctx, topic, "delete.retention.ms")
	if retention < 0 {
		retention = math.MaxInt64
	}
	return retention, err
}

func (c *Cluster) duration(ctx context.Context, topic, key string) (time.Duration, error) {
	text, err := c.config(ctx, topic, key)
	if err != nil {
		return 0, err
	}
	millis, err := strconv.ParseInt(text, 10, 64)
	if millis > (100 * 365 * 24 * time.Hour).Milliseconds() { // more would overflow
		millis = -1
	}
	return time.Duration(millis) * time.Millisecond, err
}
