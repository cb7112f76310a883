package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Partition names one partition of a topic.
type Partition struct {
	Topic  string
	Number int32
}

// PartitionsOf lists the first n partitions of a topic.
func PartitionsOf(topic string, n int) []Partition {
	partitions := make([]Partition, n)
	for i := range partitions {
		partitions[i] = Partition{topic, int32(i)}
	}
	return partitions
}

// The times that ask ListOffsets for a partition's two ends, and for its record with the latest timestamp.
const (
	atEnd        = -1
	atStart      = -2
	atLatestTime = -3
)

var errLeftOut = errors.New("the broker left a partition out")

// EndOffsets gives, for each partition, the offset after its last acknowledged record.
func (c *Cluster) EndOffsets(ctx context.Context, partitions ...Partition) (map[Partition]int64, error) {
	return c.offsets(ctx, atEnd, partitions...)
}

// TopicEnds is EndOffsets for all partitions of a topic.
func (c *Cluster) TopicEnds(ctx context.Context, topic string) (map[Partition]int64, error) {
	found, err := c.Describe(ctx, topic)
	if err = cmp.Or(err, found[topic].Err); err != nil {
		return nil, fmt.Errorf("list the offsets of %s: %w", topic, err)
	}
	return c.EndOffsets(ctx, PartitionsOf(topic, found[topic].Partitions())...)
}

// SomeEndOffsets is EndOffsets, and leaves out the partitions that have a fault.
func (c *Cluster) SomeEndOffsets(ctx context.Context, partitions ...Partition) map[Partition]int64 {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	offsets, _ := someOffsets(ctx, c.client, atEnd, partitions...)
	return offsets
}

// StartOffsets gives, for each partition, the offset of the first record that it still has.
func (c *Cluster) StartOffsets(ctx context.Context, partitions ...Partition) (map[Partition]int64, error) {
	return c.offsets(ctx, atStart, partitions...)
}

// OffsetAt is that of a partition's first record from a time on, or -1 if there is none.
func (c *Cluster) OffsetAt(ctx context.Context, partition Partition, at time.Time) (int64, error) {
	offsets, err := c.offsets(ctx, max(0, at.UnixMilli()), partition)
	return offsets[partition], err
}

// offsets gives all or none.
func (c *Cluster) offsets(ctx context.Context, at int64, partitions ...Partition) (map[Partition]int64, error) {
	offsets, err := someOffsets(ctx, c.client, at, partitions...)
	if err != nil {
		return nil, err
	}
	return offsets, nil
}

func someOffsets(ctx context.Context, client kmsg.Requestor, at int64, partitions ...Partition) (map[Partition]int64, error) {
	offsets := make(map[Partition]int64, len(partitions))
	if len(partitions) == 0 {
		return offsets, nil
	}
	req := kmsg.NewPtrListOffsetsRequest()
	for _, p := range partitions {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != p.Topic {
			req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: p.Topic})
		}
		asked := kmsg.NewListOffsetsRequestTopicPartition()
		asked.Partition, asked.Timestamp = p.Number, at
		last := &req.Topics[len(req.Topics)-1]
		last.Partitions = append(last.Partitions, asked)
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		err = fmt.Errorf("list the offsets of %s: %w", partitions[0].Topic, err)
	}
	for _, t := range cmp.Or(resp, &kmsg.ListOffsetsResponse{}).Topics {
		for _, p := range t.Partitions {
			if fault := kerr.ErrorForCode(p.ErrorCode); fault == nil {
				offsets[Partition{t.Topic, p.Partition}] = p.Offset
			} else if err == nil {
				err = fmt.Errorf("list the offsets of %s/%d: %w", t.Topic, p.Partition, fault)
			}
		}
	}
	if err == nil && len(offsets) != len(partitions) {
		err = fmt.Errorf("list offsets: %w", errLeftOut)
	}
	return offsets, err
}
