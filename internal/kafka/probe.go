package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrNoAnswer means that a broker did not answer a write in time.
var ErrNoAnswer = errors.New("the broker did not acknowledge it in time")

// ProbeWrites asks whether every partition of some topics would take a write now, and gives the
// reasons of those that would not. It gives up on brokers that have not answered when ctx ends.
//
// Nothing is written. Each leader is sent a batch with no record and a wrong checksum. A broker looks
// at a batch's content only after it has found that it leads the partition and has enough replicas in
// sync, so a complaint about the content is the good answer.
//
// Metadata can't answer this. It lacks min.insync.replicas, which cmrelay may not read for clients' topics. A real copy
// could, but would hold up its batch. If a broker ever looks at the content first, the topic just resumes too early,
// and its next copy suspends it again.
func (c *Cluster) ProbeWrites(ctx context.Context, names ...string) (map[string]error, error) {
	found, err := c.Describe(ctx, names...)
	if err != nil {
		return nil, err
	}
	// A write that hangs would hold up the others on its connection.
	client, err := c.Client()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var mu sync.Mutex
	var asking sync.WaitGroup
	failures := map[string]error{}
	for name, topic := range found {
		asking.Go(func() {
			if err := probe(ctx, client, name, topic); err != nil {
				mu.Lock()
				defer mu.Unlock()
				failures[name] = err
			}
		})
	}
	asking.Wait()
	return failures, nil
}

func probe(ctx context.Context, client *kgo.Client, name string, topic Topic) error {
	switch {
	case topic.Err != nil:
		return topic.Err
	case topic.Leaderless():
		return kerr.LeaderNotAvailable
	}
	const emptyBatchLength = 49
	batch := kmsg.RecordBatch{Length: emptyBatchLength, Magic: 2, LastOffsetDelta: -1, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1}
	byLeader := map[int32][]kmsg.ProduceRequestTopicPartition{}
	for number, leader := range topic.leaders {
		byLeader[leader] = append(byLeader[leader], kmsg.ProduceRequestTopicPartition{Partition: int32(number), Records: batch.AppendTo(nil)})
	}
	for leader, partitions := range byLeader {
		req := kmsg.NewPtrProduceRequest()
		req.Acks, req.Topics = -1, []kmsg.ProduceRequestTopic{{Topic: name, TopicID: topic.ID, Partitions: partitions}}
		resp, err := req.RequestWith(ctx, client.Broker(int(leader)))
		if err != nil {
			return fmt.Errorf("%w: %w", ErrNoAnswer, err)
		}
		for _, answered := range resp.Topics {
			for _, p := range answered.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil && !RefusesContent(err) {
					return err
				}
			}
		}
	}
	return nil
}

// TooLarge reports whether a broker refused a batch for its size.
func TooLarge(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
}

// RefusesContent reports whether a broker refused a batch for what it holds, so that sending it again is useless.
func RefusesContent(err error) bool {
	return TooLarge(err) || errors.Is(err, kerr.InvalidRecord) || errors.Is(err, kerr.CorruptMessage) || errors.Is(err, kerr.InvalidTimestamp)
}
