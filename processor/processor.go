// Package processor holds cmrelay's goka graphs and their callbacks, one graph in each file.
package processor

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"time"

	"github.com/lovoo/goka"
	"github.com/lovoo/goka/storage"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/kafka/gokaclient"
	"github.com/cmrelay/cmrelay/internal/kafka/loss"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/metrics"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/tables"
)

// Env is what a replica builds its processors from. Each callback takes only the parts that it needs.
type Env struct {
	Cluster       *kafka.Cluster
	Goka          *gokaclient.Client
	Names         topics.Names
	Subscriptions *routing.Subscriptions
	Lifecycle     *follow.Feed // may be nil
	Lateness      *loss.Lateness
	Checkpoints   *loss.Checkpoints
	Plugins       *routing.Plugins // nil unless they are told
	Metrics       *metrics.Metrics
	Log           *slog.Logger

	SessionTimeout time.Duration
	InstanceID     string
	RegisteredOnly bool
}

// Processor is a goka processor and the delivery group that it runs on.
type Processor struct {
	Goka  *goka.Processor
	Group *delivery.Group
}

// run is what a callback reads its records from, and writes through. See delivery.Run, which a test can replace.
type run interface {
	Info() delivery.RunInfo
	Context() context.Context
	Records() iter.Seq[*kafka.Record]
	Ahead() []*kafka.Record
	Record() *kafka.Record
	Admit(topic string, size int) bool
	Copy(topic string, content *kafka.Record, value []byte, hash int32)
	Write(record *kafka.Record, hash int32)
	WriteRow(row *kafka.Record)
	Flush() error
	AfterCommit(f func())
}

// onRecords makes a goka callback of one that reads the run's records itself. After an error, the batch is read again.
func onRecords(callback func(run) error) goka.ProcessCallback {
	return onRun(func(r *delivery.Run) error { return callback(r) })
}

func onRun(callback func(*delivery.Run) error) goka.ProcessCallback {
	return func(ctx goka.Context, _ any) {
		if err := callback(gokaclient.RunOf(ctx)); err != nil {
			ctx.Fail(err)
		}
	}
}

// eachInput decodes the records of one of cmrelay's own topics. Junk becomes a dead letter.
func eachInput[T any](run run, letters deadLetters, cause deadletter.Cause, handle func(*kafka.Record, T) error) error {
	for record := range run.Records() {
		input, err := versioned.Unmarshal[T](record.Value)
		if errors.Is(err, versioned.ErrLaterFormat) {
			return err
		} else if err != nil {
			letters.write(run, cause, errNotOurs)
		} else if err := handle(record, input); err != nil {
			return err
		}
	}
	return nil
}

// send writes to one of cmrelay's own topics.
func send[T any](run run, topic, key string, input T) {
	record := stored(topic, key, input)
	run.Write(record, kafka.Hash(record.Key))
}

func stored[T any](topic, key string, value T) *kafka.Record {
	record := &kafka.Record{Topic: topic, Key: []byte(key)}
	record.Value, _ = versioned.Marshal(value) // Our types always encode.
	return record
}

// recoverInto has goka recover a group table into a new map, each time that the group's partition moves. The callback
// works on that map and writes through its run, because SetValue serves only the key of a run's first record.
func recoverInto[R any](rows *map[string]R, rowOf func(stored []byte) R) storage.Builder {
	return func(topic string, partition int32) (storage.Storage, error) {
		if partition > 0 {
			return nil, fmt.Errorf("%s must have one partition", topic)
		}
		recovered := map[string]R{}
		*rows = recovered
		return follow.StorageOf(func(key string, stored []byte) error {
			if recovered[key] = rowOf(stored); stored == nil {
				delete(recovered, key)
			}
			return nil
		}), nil
	}
}

func (e Env) build(graph *goka.GroupGraph, cfg delivery.GroupConfig, lookups ...follow.Table) (Processor, error) {
	return e.buildOn(graph, cfg, follow.Tables(lookups).Storage)
}

func (e Env) buildOn(graph *goka.GroupGraph, cfg delivery.GroupConfig, stores storage.Builder) (Processor, error) {
	cfg.SessionTimeout, cfg.InstanceID, cfg.Checkpoints = e.SessionTimeout, e.InstanceID, e.Checkpoints
	if cfg.Rejected == nil {
		cfg.Rejected = e.deadLetters().rejected
	}
	processor, group, err := e.Goka.NewProcessor(graph, cfg, stores)
	return Processor{Goka: processor, Group: group}, err
}

// subscriptionsGroup is how the subscription processors run. One worker each is their
// concurrency limit: a burst of requests waits in Kafka, and takes no worker from the forwarder.
// They need no transactions, as each step can be done again.
func subscriptionsGroup(maxPollRecords int, sequence ...string) delivery.GroupConfig {
	return delivery.GroupConfig{Workers: 1, MaxPollRecords: maxPollRecords, Compression: "zstd", Sequence: sequence}
}

// positionOf is that of the current record. Its offset is shifted, and so never goes back or comes twice.
func positionOf(run run) tables.Position {
	return position(run.Record(), run.Info().TopicID, run.Info().Shift)
}

// serialOf is the offset of that position.
func serialOf(run run) int64 { return run.Record().Offset + run.Info().Shift }

func position(record *kafka.Record, topicID [16]byte, shift int64) tables.Position {
	return tables.Position{TopicID: hex.EncodeToString(topicID[:]), Partition: record.Partition, Offset: record.Offset + shift}
}
