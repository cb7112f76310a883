package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

var (
	errLost      = errors.New("the group gave this worker's partitions to others")
	errUnsettled = errors.New("the brokers don't give the group's offsets: look for an open transaction in __consumer_offsets, with kafka-transactions.sh find-hanging")
)

// join opens the worker's consumer. Its callbacks take the worker's lock, so partitions move only between batches.
func (w *worker) join() (*kgo.Client, error) {
	cfg := w.group.cfg
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.OffsetCommit.Int16(), 9) // Later versions take topic ids in place of names.
	var connected context.Context
	connected, w.disconnect = context.WithCancel(context.Background())
	opts := []kgo.Opt{
		kgo.WithContext(connected),
		kgo.MaxVersions(versions),
		kgo.AlwaysRetryEOF(),
		kgo.ConsumerGroup(w.group.name),
		kgo.ConsumeTopics(w.group.topic),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		// Transaction markers take offsets too. Reading them lets a commit reach the partition's end, so that the lag is zero.
		kgo.KeepControlRecords(),
		kgo.FetchMaxPartitionBytes(partitionFetchBytes),
		kgo.FetchMaxBytes(fetchBytes),
		kgo.FetchMaxWait(fetchWait),
		kgo.WithDecompressor(w.decompressor),
		kgo.DisableAutoCommit(),
		kgo.Balancers(w.group.balancers...),
		kgo.SessionTimeout(cfg.SessionTimeout),
		// With the default, a member that dies during a rebalance would stall the group for a minute.
		kgo.RebalanceTimeout(cfg.SessionTimeout),
		// Members hear of a rebalance by heartbeat, and a moving partition waits for that.
		kgo.HeartbeatInterval(min(heartbeatInterval, cfg.SessionTimeout/4)),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(w.assigned),
		kgo.OnOffsetsFetched(w.offsetsFetched),
		kgo.AdjustFetchOffsetsFn(w.startOffsets),
		kgo.WithHooks(&w.connections),
		kgo.OnPartitionsRevoked(w.revoked),
		kgo.OnPartitionsLost(w.lost),
	}
	if cfg.InstanceID != "" {
		opts = append(opts, kgo.InstanceID(w.instanceID()))
	}
	if cfg.ClientID != "" {
		opts = append(opts, kgo.ClientID(cfg.ClientID))
	}
	return w.group.cluster.Client(opts...)
}

func (w *worker) instanceID() string {
	return fmt.Sprintf("%s-%d", w.group.replica, w.number)
}

func (w *worker) assigned(_ context.Context, consumer *kgo.Client, added map[string][]int32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.joined = true
	member, _ := consumer.GroupMetadata()
	for _, number := range added[w.group.topic] {
		if w.partitions[number] == nil {
			w.group.assignment.change(number, +1)
		}
		w.partitions[number] = &partition{topic: w.group.topic, number: number, member: member, assignedAt: time.Now()}
	}
	if numbers := added[w.group.topic]; len(numbers) > 0 {
		w.group.log.Info("partitions assigned", "worker", w.number, "partitions", numbers)
	}
}

// offsetsFetched learns where new partitions stand. The group fetches only settled offsets, so no
// earlier owner's transaction can still change them.
func (w *worker) offsetsFetched(ctx context.Context, _ *kgo.Client, resp *kmsg.OffsetFetchResponse) (err error) {
	commits := map[kafka.Partition]kafka.Commit{}
	for _, topic := range resp.Groups[0].Topics {
		for _, fetched := range topic.Partitions {
			if fetched.ErrorCode == 0 && w.awaitsOffset(fetched.Partition) {
				at := kafka.Partition{Topic: w.group.topic, Number: fetched.Partition}
				commits[at] = kafka.ParseCommit(fetched.Offset, fetched.LeaderEpoch, *cmp.Or(fetched.Metadata, new("")))
			}
		}
	}
	resumed := commits
	if checkpoints := w.group.cfg.Checkpoints; checkpoints != nil {
		if resumed, err = checkpoints.Resume(ctx, commits); err != nil {
			return err
		}
	}
	for at, from := range resumed {
		if err := w.load(ctx, at.Number, from, from.Next != commits[at].Next); err != nil {
			return err
		}
	}
	return nil
}

// unsettled reports whether a partition has waited for its offset for longer than any transaction lasts. The consumer
// asks again without end, and tells nobody.
func (w *worker) unsettled() bool {
	for _, p := range w.partitions {
		if !p.loaded() && time.Since(p.assignedAt) > w.transactionTimeout()+kafka.RequestTimeout {
			return true
		}
	}
	return false
}

// awaitsOffset is false for a partition that is loaded already. After a rebalance, the consumer may ask twice.
func (w *worker) awaitsOffset(number int32) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.partitions[number] != nil && !w.partitions[number].loaded()
}

// load readies a partition to go on from a commit. moved is set if the brokers have another.
func (w *worker) load(ctx context.Context, number int32, from kafka.Commit, moved bool) error {
	if state := w.group.cfg.State; state != nil {
		if err := state.Restore(ctx, number, from.Next); err != nil {
			return err
		}
	}
	saved, err := w.loadCursors(ctx, number, from.Metadata)
	if err != nil {
		return err
	}
	held := saved.cursors.clone()
	for _, h := range held {
		h.Offset = min(h.Offset, from.Next) // A truncation may have taken all that it held.
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if p := w.partitions[number]; p != nil && !p.loaded() {
		p.loadedAt, p.saved, p.moved = time.Now(), saved, moved
		p.topicID, p.shift, p.last = from.TopicID, from.Shift, from.Bookmark
		p.committed = state{next: from.Next, epoch: from.Epoch, time: from.Time, cursors: held, replays: saved.replays}
		p.rewind()
		w.group.progress.publish(p)
		if state := w.group.cfg.State; state != nil {
			state.Assign(number)
		}
	}
	return nil
}

// startOffsets has the consumer fetch from where the partitions were loaded.
func (w *worker) startOffsets(_ context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for number := range offsets[w.group.topic] {
		if p := w.partitions[number]; p != nil && p.loaded() && p.last.Next >= 0 {
			offsets[w.group.topic][number] = kgo.NewOffset().At(p.last.Next)
		}
	}
	return offsets, nil
}

func (w *worker) revoked(_ context.Context, _ *kgo.Client, removed map[string][]int32) {
	numbers := removed[w.group.topic]
	if len(numbers) == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		w.err = w.commit()
		w.group.saveLastCheckpoints(numbers, w.ctx.Err() != nil)
	}
	w.release(numbers)
	w.group.log.Info("partitions revoked", "worker", w.number, "partitions", numbers)
}

func (w *worker) lost(_ context.Context, _ *kgo.Client, removed map[string][]int32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if numbers := removed[w.group.topic]; len(numbers) > 0 && w.err == nil {
		w.err = errLost
	}
}

func (w *worker) release(numbers []int32) {
	for _, number := range numbers {
		if w.partitions[number] != nil {
			if state := w.group.cfg.State; state != nil {
				state.Revoke(number)
			}
			delete(w.partitions, number)
			w.group.assignment.change(number, -1)
			w.group.progress.forget(number)
		}
	}
}
