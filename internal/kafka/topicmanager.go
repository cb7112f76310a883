package kafka

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/IBM/sarama"
	"github.com/lovoo/goka"
)

// topicManager answers goka's questions. It creates nothing: Ensure has done so before goka starts.
type topicManager struct{ cluster *Cluster }

func (m topicManager) EnsureTableExists(topic string, _ int) error  { return m.exists(topic) }
func (m topicManager) EnsureStreamExists(topic string, _ int) error { return m.exists(topic) }
func (m topicManager) Close() error                                 { return nil }

func (m topicManager) EnsureTopicExists(topic string, _, _ int, _ map[string]string) error {
	return m.exists(topic)
}

func (m topicManager) exists(topic string) error {
	_, err := m.Partitions(topic)
	return err
}

func (m topicManager) Partitions(topic string) ([]int32, error) {
	found, err := m.cluster.Describe(context.Background(), topic)
	if err != nil {
		return nil, err
	}
	if err := found[topic].Err; err != nil {
		return nil, fmt.Errorf("topic %s: %w", topic, err)
	}
	partitions := make([]int32, found[topic].Partitions())
	for i := range partitions {
		partitions[i] = int32(i)
	}
	return partitions, nil
}

func (m topicManager) GetOffset(topic string, partition int32, at int64) (int64, error) {
	p := Partition{topic, partition}
	offsets, err := m.cluster.offsets(context.Background(), at, p)
	return offsets[p], err
}

func (c *Cluster) newTopicManager([]string) (goka.TopicManager, error) {
	return topicManager{c}, nil
}

func (c *Cluster) newTableConsumer([]string, string) (sarama.Consumer, error) {
	return &tableConsumer{cluster: c, partitions: map[Partition]*tablePartition{}}, nil
}

func (c *Cluster) gokaLogger() goka.Logger {
	return slog.NewLogLogger(c.log.Handler(), slog.LevelDebug)
}

// ViewOptions put a goka view on this transport.
func (c *Cluster) ViewOptions() []goka.ViewOption {
	return []goka.ViewOption{
		goka.WithViewTopicManagerBuilder(c.newTopicManager),
		goka.WithViewConsumerSaramaBuilder(c.newTableConsumer),
		goka.WithViewLogger(c.gokaLogger()),
	}
}
