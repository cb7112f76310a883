package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// longestDuration counts as for ever. Much more would overflow.
const longestDuration = 100 * 365 * 24 * time.Hour

// TopicConfig holds a topic's settings by name.
type TopicConfig map[string]string

func (c TopicConfig) pointers() map[string]*string {
	pointers := map[string]*string{}
	for name, value := range c {
		pointers[name] = &value
	}
	return pointers
}

// optional has the settings that a cluster may refuse, each with its values from the best down.
func (t OwnTopic) optional() map[string][]string {
	var sizes []string
	for _, size := range slices.Compact([]int{max(t.MaxBytes, MaxRecordBytes), MaxRecordBytes, 4 << 20, 2 << 20}) {
		sizes = append(sizes, strconv.Itoa(size))
	}
	choices := map[string][]string{"max.message.bytes": sizes}
	if t.InSync > 0 {
		choices["min.insync.replicas"] = []string{strconv.Itoa(t.InSync)}
	}
	if t.Compacted {
		// Small segments let compaction keep cold starts short, and Confluent Cloud allows none under 50 MiB.
		choices["segment.bytes"] = []string{strconv.Itoa(50 << 20)}
		// The lag leaves time to repair a stale row first.
		choices["min.compaction.lag.ms"] = []string{millis(10 * time.Minute)}
	}
	if t.PurgeWithin > 0 {
		// A broker deletes and compacts only the segments that it has closed.
		choices["segment.ms"] = []string{millis(t.PurgeWithin)}
		if t.Compacted {
			choices["max.compaction.lag.ms"] = []string{millis(t.PurgeWithin)}
		}
	}
	return choices
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

// Config has the settings that the topic gets on a cluster that refuses none.
func (t OwnTopic) Config() TopicConfig {
	config := TopicConfig{"cleanup.policy": t.Policy()}
	if !t.Compacted {
		config["retention.ms"] = millis(t.Retention)
	}
	for name, values := range t.optional() {
		config[name] = values[0]
	}
	return config
}

// AllowedConfig has the best settings with which the cluster would create the topic. It creates nothing.
// Each setting is tried by itself, because a policy's refusal is free text.
func (t OwnTopic) AllowedConfig(ctx context.Context, admin *kadm.Client) (TopicConfig, error) {
	validate := func(config TopicConfig) error {
		answers, err := admin.ValidateCreateTopics(ctx, t.Partitions, t.factor(), config.pointers(), t.Name)
		if answer := answers[t.Name]; err == nil && answer.Err != nil && answer.ErrMessage != "" {
			return fmt.Errorf("%w (%s)", answer.Err, answer.ErrMessage)
		}
		return cmp.Or(err, answers.Error())
	}
	if err := validate(t.Config()); !refusesConfig(err) {
		return t.Config(), err
	}
	allowed, choices := TopicConfig{"cleanup.policy": t.Policy()}, t.optional()
	if !t.Compacted {
		if err := t.allowRetention(allowed, validate); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(choices)) {
		for _, value := range choices[name] {
			allowed[name] = value
			err := validate(allowed)
			if err == nil {
				break
			}
			if !refusesConfig(err) {
				return nil, err
			}
			delete(allowed, name)
		}
	}
	return allowed, validate(allowed)
}

// allowRetention adds the wanted retention, or else the most whole hours below it that the cluster takes, if any.
func (t OwnTopic) allowRetention(allowed TopicConfig, validate func(TopicConfig) error) (failure error) {
	refuses := func(retention time.Duration) bool {
		allowed["retention.ms"] = millis(retention)
		err := validate(allowed)
		if err != nil && !refusesConfig(err) {
			failure = err
		}
		return err != nil
	}
	if !refuses(t.Retention) {
		return nil
	}
	most := t.Retention
	if most < 0 {
		most = longestDuration
	}
	hours := sort.Search(int(most/time.Hour), func(n int) bool { return refuses(time.Duration(n+1) * time.Hour) })
	if allowed["retention.ms"] = millis(time.Duration(hours) * time.Hour); hours == 0 {
		delete(allowed, "retention.ms")
	}
	return failure
}

func refusesConfig(err error) bool {
	return errors.Is(err, kerr.PolicyViolation) || errors.Is(err, kerr.InvalidConfig) || errors.Is(err, kerr.InvalidRequest)
}

// MaxMessageBytes is the largest batch that a topic takes, as it is after compression.
func (c *Cluster) MaxMessageBytes(ctx context.Context, topic string) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	text, err := c.config(ctx, topic, "max.message.bytes")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(text)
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
	if millis > longestDuration.Milliseconds() {
		millis = -1
	}
	return time.Duration(millis) * time.Millisecond, err
}
