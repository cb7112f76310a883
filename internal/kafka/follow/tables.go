// Package follow keeps a replica's copies of table topics, and waits until they are up to date.
package follow

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lovoo/goka/storage"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// Table is a topic, and the copy that is kept of it.
type Table struct {
	Topic string
	*Copy
}

// Tables are followed together.
type Tables []Table

// Offsets has a next offset for each of some Tables.
type Offsets []int64

// Behind counts the offsets from o up to ends.
func (o Offsets) Behind(ends Offsets) (behind int64) {
	for i, end := range ends {
		behind += max(0, end-o[i])
	}
	return behind
}

// Only gives the tables with these topics.
func (t Tables) Only(topics ...string) Tables {
	return slices.DeleteFunc(slices.Clone(t), func(table Table) bool { return !slices.Contains(topics, table.Topic) })
}

// Brokers tells where partitions end.
type Brokers interface {
	EndOffsets(ctx context.Context, partitions ...kafka.Partition) (map[kafka.Partition]int64, error)
}

// Storage is a storage.Builder for a processor that looks these tables up.
func (t Tables) Storage(topic string, partition int32) (storage.Storage, error) {
	for _, table := range t {
		if table.Topic == topic {
			return table.Storage(topic, partition)
		}
	}
	return nil, fmt.Errorf("the table %s is not followed", topic)
}

// Reached is how far the tables have been read.
func (t Tables) Reached() (reached Offsets) {
	for _, table := range t {
		reached = append(reached, table.Reached())
	}
	return reached
}

// Ends asks where all the tables end, in one request.
func (t Tables) Ends(ctx context.Context, brokers Brokers) (Offsets, error) {
	var partitions []kafka.Partition
	for _, table := range t {
		partitions = append(partitions, kafka.Partition{Topic: table.Topic})
	}
	found, err := brokers.EndOffsets(ctx, partitions...)
	ends := make(Offsets, len(partitions))
	for i, partition := range partitions {
		ends[i] = found[partition]
	}
	return ends, err
}

// Await returns when the tables have been read up to ends.
func (t Tables) Await(ctx context.Context, ends Offsets) error {
	for i, table := range t[:min(len(t), len(ends))] {
		if err := table.Await(ctx, ends[i]); err != nil {
			return fmt.Errorf("the table %s: %w", table.Topic, err)
		}
	}
	return nil
}

// CatchUp returns when the copies have every row that was written before the call.
// The forwarder calls it between fetching a batch and matching it, which is what makes a reply a promise.
func (t Tables) CatchUp(ctx context.Context, brokers Brokers) error {
	reached := t.Reached()
	ends, err := t.Ends(ctx, brokers)
	if err != nil {
		return err
	}
	if ends.Behind(reached) > 0 {
		return errors.New("a table's topic is shorter than what was read from it")
	}
	return t.Await(ctx, ends)
}
