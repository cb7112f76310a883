// Package processor holds cmrelay's goka group graphs and their callbacks.
package processor

import (
	"encoding/hex"
	"log/slog"
	"time"

	"github.com/lovoo/goka"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/metrics"
	"github.com/cmrelay/cmrelay/tables"
)

// Env is what the processors of one replica share.
type Env struct {
	Cluster       *kafka.Cluster
	Names         topics.Names
	Subscriptions *tables.Subscriptions
	Metrics       *metrics.Metrics
	Log           *slog.Logger

	SessionTimeout time.Duration
	InstanceID     string
}

// Processor is a goka processor and the transport that it runs on.
type Processor struct {
	Goka  *goka.Processor
	Group *kafka.Group
}

func (e Env) build(graph *goka.GroupGraph, cfg kafka.GroupConfig, opts ...goka.ProcessorOption) (Processor, error) {
	cfg.SessionTimeout, cfg.InstanceID = e.SessionTimeout, e.InstanceID
	if cfg.Rejected == nil {
		cfg.Rejected = e.rejected
	}
	processor, group, err := e.Cluster.NewProcessor(graph, cfg, append([]goka.ProcessorOption{goka.WithStorageBuilder(tables.Memory)}, opts...)...)
	return Processor{Goka: processor, Group: group}, err
}

// subscriptionsGroup is how the three subscription processors run. One worker each is their
// concurrency limit: a burst of requests waits in Kafka, and takes no worker from the forwarder.
// They need no transactions, as each step can be done again.
func subscriptionsGroup(maxPollRecords int, sequence ...string) kafka.GroupConfig {
	return kafka.GroupConfig{Workers: 1, MaxPollRecords: maxPollRecords, Compression: "zstd", Sequence: sequence}
}

func positionOf(run *kafka.Run) tables.Position {
	record, topicID := run.Record(), run.TopicID()
	return tables.Position{TopicID: hex.EncodeToString(topicID[:]), Partition: record.Partition, Offset: record.Offset}
}
