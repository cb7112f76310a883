package gokaclient

import (
	"context"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// topicManager answers goka's questions. It creates nothing: Ensure has done so before goka starts.
type topicManager struct{ cluster *kafka.Cluster }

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
	list, p := m.cluster.EndOffsets, kafka.Partition{Topic: topic, Number: partition}
	if at == sarama.OffsetOldest {
		list = m.cluster.StartOffsets
	}
	offsets, err := list(context.Background(), p)
	return offsets[p], err
}
