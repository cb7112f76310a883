// Package gokaclient runs goka on franz-go. It implements the four Kafka clients that goka lets a program
// replace: the consumer group, the producer, the table consumer and the topic manager.
package gokaclient

import (
	"context"
	"fmt"
	"hash"
	"log/slog"

	"github.com/IBM/sarama"
	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"
	"github.com/lovoo/goka/storage"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
)

// Client makes goka's processors and views for one cluster.
type Client struct {
	// Truncated, if set, notes a truncation that the reader of a table has found.
	Truncated func(context.Context, *kafka.TruncatedError) error

	cluster *kafka.Cluster
	log     *slog.Logger
	stale   staleRows
}

// New prepares a Client.
func New(cluster *kafka.Cluster, log *slog.Logger) *Client {
	return &Client{cluster: cluster, log: log}
}

// NewProcessor runs a goka graph on a delivery group.
func (c *Client) NewProcessor(graph *goka.GroupGraph, cfg delivery.GroupConfig, stores storage.Builder) (*goka.Processor, *delivery.Group, error) {
	name := string(graph.Group())
	switch {
	case len(graph.InputStreams()) != 1 || graph.LoopStream() != nil:
		return nil, nil, fmt.Errorf("the processor %s must have exactly one input", name)
	case cfg.Workers > 1 && graph.GroupTable() != nil:
		return nil, nil, fmt.Errorf("the processor %s must have one worker: only one may write its table", name)
	}
	if table := graph.GroupTable(); table != nil {
		cfg.Table = table.Topic()
	}
	group := delivery.NewGroup(c.cluster, name, graph.InputStreams()[0].Topic(), cfg, c.log)
	consumer := &consumerGroup{sessions: sessions{group: group}, log: c.log}
	processor, err := goka.NewProcessor(nil, graph,
		goka.WithConsumerGroupBuilder(func([]string, string, string) (sarama.ConsumerGroup, error) { return consumer, nil }),
		goka.WithProducerBuilder(func([]string, string, func() hash.Hash32) (goka.Producer, error) { return noProducer{}, nil }),
		goka.WithConsumerSaramaBuilder(c.newTableConsumer),
		goka.WithTopicManagerBuilder(c.newTopicManager),
		goka.WithStorageBuilder(stores),
		goka.WithHasher(newJavaHasher),
		goka.WithNilHandling(goka.NilProcess),
		goka.WithLogger(c.gokaLogger()),
	)
	if err != nil {
		return nil, nil, fmt.Errorf("set up the processor %s: %w", name, err)
	}
	return processor, group, nil
}

// NewViews makes a view for each table, which fills the table's copy while it runs.
func (c *Client) NewViews(tables follow.Tables) ([]*goka.View, error) {
	var views []*goka.View
	for _, table := range tables {
		view, err := goka.NewView(nil, goka.Table(table.Topic), new(codec.Bytes),
			goka.WithViewTopicManagerBuilder(c.newTopicManager),
			goka.WithViewConsumerSaramaBuilder(c.newTableConsumer),
			goka.WithViewStorageBuilder(table.Storage),
			goka.WithViewLogger(c.gokaLogger()),
		)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", table.Topic, err)
		}
		views = append(views, view)
	}
	return views, nil
}

func (c *Client) newTopicManager([]string) (goka.TopicManager, error) {
	return topicManager{c.cluster}, nil
}

func (c *Client) newTableConsumer([]string, string) (sarama.Consumer, error) {
	return &tableConsumer{client: c, partitions: map[kafka.Partition]*tablePartition{}}, nil
}

func (c *Client) gokaLogger() goka.Logger { return slog.NewLogLogger(c.log.Handler(), slog.LevelDebug) }
