package kafka

import (
	"context"
	"errors"
	"fmt"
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
}

func (t OwnTopic) policy() string {
	if t.Compacted {
		return "compact"
	}
	return "delete"
}

func (t OwnTopic) configs() map[string]*string {
	configs := map[string]*string{
		"cleanup.policy":    new(t.policy()),
		"max.message.bytes": new(strconv.Itoa(maxRecordBytes)),
	}
	if t.Compacted {
		// Small segments let compaction keep cold starts short; the lag leaves time to repair a stale row first.
		configs["segment.bytes"] = new(strconv.Itoa(32 << 20))
		configs["min.compaction.lag.ms"] = new(strconv.FormatInt((10 * time.Minute).Milliseconds(), 10))
	} else {
		configs["retention.ms"] = new(strconv.FormatInt(t.Retention.Milliseconds(), 10))
	}
	return configs
}

// Ensure creates the topics that are missing, with the broker's default replication, and checks the others.
func (c *Cluster) Ensure(ctx context.Context, topics ...OwnTopic) error {
	for _, topic := range topics {
		if err := c.ensure(ctx, topic); err != nil {
			return fmt.Errorf("topic %s: %w", topic.Name, err)
		}
	}
	return nil
}

func (c *Cluster) ensure(ctx context.Context, topic OwnTopic) error {
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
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
			if !sleep(ctx, 20*time.Millisecond) {
				return err
			}
			continue
		}
		_, err = c.admin.CreateTopic(ctx, topic.Partitions, -1, topic.configs(), topic.Name)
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
	described, err := c.admin.DescribeTopicConfigs(ctx, want.Name)
	if err != nil {
		return fmt.Errorf("read its configuration: %w", err)
	}
	for _, topic := range described {
		if topic.Err != nil {
			return fmt.Errorf("read its configuration: %w", topic.Err)
		}
		for _, config := range topic.Configs {
			if config.Key == "cleanup.policy" && config.MaybeValue() != want.policy() {
				return fmt.Errorf("its cleanup.policy is %q, which would lose data: set it to %q", config.MaybeValue(), want.policy())
			}
		}
	}
	return nil
}
