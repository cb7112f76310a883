package delivery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// commit makes final all that was handed over: offsets, cursors and, in a transaction, the output.
// It goes on when the replica is stopping.
func (w *worker) commit() error {
	ctx, cancel := context.WithTimeout(context.Background(), w.group.cfg.SessionTimeout)
	defer cancel()
	var changed []*partition
	for _, p := range w.partitions {
		if p.loaded() && p.changed() {
			changed = append(changed, p)
		}
	}
	if len(changed) == 0 && w.opened.IsZero() {
		return nil
	}
	if err := w.saveCursors(ctx, changed); err != nil {
		return err
	}
	commit := func() error {
		defer func(start time.Time) { w.commitTook = time.Since(start) }(time.Now())
		return w.commitOffsets(ctx, changed)
	}
	var err error
	if state := w.group.cfg.State; state != nil {
		err = state.Commit(commit)
	} else {
		err = commit()
	}
	if err != nil {
		return fmt.Errorf("commit: %w", err)
	}

	w.adjustBatchLimit(true)
	for _, p := range changed {
		w.summary.Records += int(p.read.Records - p.committed.read.Records)
		p.commit()
		w.group.progress.publish(p)
	}
	w.progressed, w.wroteRows, w.past.refusal, w.past.transactionTimeout = true, false, nil, 0
	w.summary.Written = w.outbox.settle()
	w.group.progress.addWritten(w.summary.Written)
	if w.group.cfg.Committed != nil {
		w.group.cfg.Committed(w.summary)
	}
	for _, f := range w.afterCommit {
		f()
	}
	w.opened, w.summary, w.afterCommit = time.Time{}, Summary{}, nil
	return nil
}

func (w *worker) commitOffsets(ctx context.Context, changed []*partition) error {
	p := w.producer
	open := p.transactionID != "" && !w.opened.IsZero()
	if open && p.wrote {
		// franz-go may start a new producer epoch after a failed write, which aborts what came before.
		if id, epoch, err := p.client.ProducerID(ctx); err != nil || id != p.id || epoch != p.producerEpoch {
			return errors.Join(errors.New("the transaction was aborted"), err)
		}
		if err := w.asMember(ctx, changed, w.sendOffsetsInTransaction); err != nil {
			return err
		}
		return p.client.EndTransaction(ctx, kgo.TryCommit)
	}
	if open { // with no record to be atomic with, the offsets need no transaction
		if err := p.client.EndTransaction(ctx, kgo.TryAbort); err != nil {
			return err
		}
	}
	return w.asMember(ctx, changed, w.sendOffsets)
}

// identity proves to the group's coordinator that this worker still owns its partitions.
type identity struct {
	member     string
	generation int32
	instance   *string
}

// asMember sends a request that only a member may send, and repeats it while a rebalance is under way.
// That is safe because this worker can't give up a partition meanwhile: it holds the lock that doing so needs.
func (w *worker) asMember(ctx context.Context, changed []*partition, send func(context.Context, identity, []*partition) error) error {
	if len(changed) == 0 {
		return nil
	}
	for wait := time.Millisecond; ; wait = min(2*wait, 100*time.Millisecond) {
		var self identity
		self.member, self.generation = w.consumer.GroupMetadata()
		if w.group.cfg.InstanceID != "" {
			self.instance = new(w.instanceID())
		}
		for _, p := range changed {
			if p.member != self.member {
				return errLost
			}
		}
		err := send(ctx, self, changed)
		passing := kerr.IsRetriable(err) || errors.Is(err, kerr.RebalanceInProgress) ||
			errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.ConcurrentTransactions)
		if !passing || !kafka.Sleep(ctx, wait) {
			return err
		}
	}
}

func (w *worker) confirmMembership() error {
	ctx, cancel := context.WithTimeout(context.Background(), w.group.cfg.SessionTimeout)
	defer cancel()
	return w.asMember(ctx, slices.Collect(maps.Values(w.partitions)), func(ctx context.Context, self identity, _ []*partition) error {
		req := kmsg.NewPtrHeartbeatRequest()
		req.Group, req.MemberID, req.Generation, req.InstanceID = w.group.name, self.member, self.generation, self.instance
		resp, err := req.RequestWith(ctx, w.consumer)
		if err != nil || resp.ErrorCode == kerr.RebalanceInProgress.Code { // The coordinator says this only to a member.
			return err
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	})
}

func (w *worker) sendOffsets(ctx context.Context, self identity, changed []*partition) error {
	topic := kmsg.OffsetCommitRequestTopic{Topic: w.group.topic}
	for _, p := range changed {
		topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{
			Partition: p.number, Offset: p.next, Timestamp: -1, LeaderEpoch: p.epoch, Metadata: p.commitOf(p.state).FullMetadata(),
		})
	}
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.MemberID, req.Generation, req.InstanceID = w.group.name, self.member, self.generation, self.instance
	req.Topics = append(req.Topics, topic)
	resp, err := req.RequestWith(ctx, w.consumer)
	if err != nil {
		return err
	}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			if p.ErrorCode != 0 {
				return kerr.ErrorForCode(p.ErrorCode)
			}
		}
	}
	return nil
}

func (w *worker) sendOffsetsInTransaction(ctx context.Context, self identity, changed []*partition) error {
	producer := w.producer
	if !producer.implicit {
		add := kmsg.NewPtrAddOffsetsToTxnRequest()
		add.TransactionalID, add.ProducerID, add.ProducerEpoch, add.Group = producer.transactionID, producer.id, producer.producerEpoch, w.group.name
		resp, err := add.RequestWith(ctx, producer.client)
		if err != nil {
			return err
		}
		if resp.ErrorCode != 0 {
			return kerr.ErrorForCode(resp.ErrorCode)
		}
	}
	topic := kmsg.TxnOffsetCommitRequestTopic{Topic: w.group.topic}
	for _, p := range changed {
		topic.Partitions = append(topic.Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{
			Partition: p.number, Offset: p.next, LeaderEpoch: p.epoch, Metadata: p.commitOf(p.state).FullMetadata(),
		})
	}
	req := kmsg.NewPtrTxnOffsetCommitRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch = producer.transactionID, producer.id, producer.producerEpoch
	req.Group, req.MemberID, req.Generation, req.InstanceID = w.group.name, self.member, self.generation, self.instance
	req.Topics = append(req.Topics, topic)
	resp, err := req.RequestWith(ctx, producer.client)
	if err != nil {
		return err
	}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			if p.ErrorCode != 0 {
				return kerr.ErrorForCode(p.ErrorCode)
			}
		}
	}
	return nil
}
