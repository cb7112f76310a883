package steps

import (
	"errors"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// LimitRecords sets a topic's max.message.bytes, and waits until that holds.
func LimitRecords(t *testing.T, d *harness.Deployment, topic, bytes string) {
	t.Helper()
	// Kafka shows a setting a moment before it applies it. It applies them in order, so a harmless second one proves the first.
	for _, name := range []string{"max.message.bytes", "file.delete.delay.ms"} {
		altered, err := d.Cluster.Admin.AlterTopicConfigs(harness.Context(t), []kadm.AlterConfig{{Name: name, Value: &bytes}}, topic)
		harness.Check(t, err)
		harness.Check(t, altered[0].Err)
		AwaitTopicConfig(t, d, topic, name, bytes)
	}
}

// AwaitTopicConfig waits until the broker shows a topic's setting.
func AwaitTopicConfig(t *testing.T, d *harness.Deployment, topic, name, value string) {
	t.Helper()
	harness.EventuallyTrue(t, "the broker has the new "+name, func() bool {
		described, err := d.Cluster.Admin.DescribeTopicConfigs(harness.Context(t), topic)
		harness.Check(t, err)
		for _, config := range described[0].Configs {
			if config.Key == name {
				return config.MaybeValue() == value
			}
		}
		return false
	})
}

// CreateTopics creates topics that take records of up to maxBytes.
func CreateTopics(t *testing.T, d *harness.Deployment, partitions, maxBytes int, topics ...string) {
	t.Helper()
	harness.Check(t, d.Cluster.CreateTopics(harness.Context(t), partitions, map[string]string{"max.message.bytes": strconv.Itoa(maxBytes)}, topics...))
}

// TopicsOf lists the clients' topics.
func TopicsOf(d *harness.Deployment, clients []string) (topics []string) {
	for _, client := range clients {
		topics = append(topics, d.Topic(client))
	}
	return topics
}

// DeleteBefore deletes a partition's records before an offset, as retention does.
func DeleteBefore(t *testing.T, d *harness.Deployment, topic string, partition int32, offset int64) {
	t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, partition, offset, -1)
	deleted, err := d.Cluster.Admin.DeleteRecords(harness.Context(t), offsets)
	harness.Check(t, err)
	harness.Check(t, deleted.Error())
}

// CommitOffset sets a group's offset, which Kafka allows only once the group has no member.
func CommitOffset(t *testing.T, d *harness.Deployment, group, topic string, partition int32, offset int64) {
	t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, partition, offset, -1)
	harness.Eventually(t, func() error { return d.Cluster.Admin.CommitAllOffsets(harness.Context(t), group, offsets) })
}

// AddPartitions raises the number of the source's partitions to total.
func AddPartitions(t *testing.T, d *harness.Deployment, total int) {
	t.Helper()
	results, err := d.Cluster.Admin.UpdatePartitions(harness.Context(t), total, d.Source)
	harness.Check(t, errors.Join(err, results.Error()))
	harness.EventuallyTrue(t, "the new partitions have leaders", func() bool {
		ends, err := d.Cluster.Admin.ListEndOffsets(harness.Context(t), d.Source)
		return err == nil && ends.Error() == nil && len(ends[d.Source]) == total
	})
}

// The metrics of suspended clients.
const (
	SuspendedGauge = "cmrelay_client_suspended"
	HeldGauge      = "cmrelay_client_held_events"
)

// BreakTopic deletes or forbids a topic.
func BreakTopic(t *testing.T, d *harness.Deployment, how, topic string) (mend func()) {
	t.Helper()
	if how == "deleted" {
		harness.Check(t, d.Cluster.DeleteTopics(harness.Context(t), topic))
		// Creating fails if cmrelay has had the broker bring the topic back.
		return func() { d.CreateTopics(2, topic) }
	}
	harness.Check(t, d.Cluster.Forbid(harness.Context(t), topic))
	return func() { harness.Check(t, d.Cluster.Permit(harness.Context(t), topic)) }
}
