package delivery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

var errLost = errors.New("the group gave this worker's partitions to others")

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
		kgo.WithDecompressor(w.decompressor),
		kgo.DisableAutoCommit(),
		kgo.Balancers(kgo.CooperativeStickyBalancer()),
		kgo.SessionTimeout(cfg.SessionTimeout),
		// With the default, a member that dies during a rebalance would stall the group for a minute.
		kgo.RebalanceTimeout(cfg.SessionTimeout),
		// Members hear of a rebalance by heartbeat, and a moving partition waits for that.
		kgo.HeartbeatInterval(min(heartbeatInterval, cfg.SessionTimeout/4)),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(w.assigned),
		kgo.OnOffsetsFetched(w.offsetsFetched),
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
		w.partitions[number] = &partition{topic: w.group.topic, number: number, member: member}
	}
	if numbers := added[w.group.topic]; len(numbers) > 0 {
		w.group.log.Info("partitions assigned", "worker", w.number, "partitions", numbers)
	}
}

// offsetsFetched learns where new partitions stand. The group fetches only settled offsets, so no
// earlier owner's transaction can still change them.
func (w *worker) offsetsFetched(ctx context.Context, _ *kgo.Client, resp *kmsg.OffsetFetchResponse) error {
	for _, topic := range resp.Groups[0].Topics {
		for _, fetched := range topic.Partitions {
			if fetched.ErrorCode != 0 {
				continue
			}
			if err := w.restore(ctx, fetched.Partition, fetched.Offset); err != nil {
				return err
			}
			saved, err := w.loadCursors(ctx, fetched.Partition, fetched.Metadata)
			if err != nil {
				return err
			}
			w.mu.Lock()
			if p := w.partitions[fetched.Partition]; p != nil && !p.loaded() {
				p.loadedAt, p.saved = time.Now(), saved
				p.committed = state{next: fetched.Offset, cursors: saved.cursors, replays: saved.replays}
				p.fetched = fetched.Offset
				p.rewind()
				w.group.progress.publish(p)
				if state := w.group.cfg.State; state != nil {
					state.Assign(p.number)
				}
			}
			w.mu.Unlock()
		}
	}
	return nil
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
