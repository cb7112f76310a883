package loss

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
)

// A reset of a group's offsets leaves no trace of where the group was. So the ledger has a checkpoint for each partition
// of a stage's input, and a commit that is not cmrelay's and lies beyond it has skipped events.

// checkpointPrefix starts like an identity's, so that an earlier release neither shows a checkpoint as a note nor clears it.
const checkpointPrefix = identityPrefix + "checkpoint/"

type checkpoint struct {
	Topic     string `json:"topic"`
	TopicID   string `json:"topicId"`
	Partition int32  `json:"partition"`
	// Offset is that of the first record whose output was not all written.
	Offset int64 `json:"offset"`
	// Drained is set if the partition had no such record.
	Drained bool `json:"drained,omitempty"`
}

// Format gives the versions in which it is stored.
func (checkpoint) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }

func (c checkpoint) record(names topics.Names) *kafka.Record {
	value, _ := versioned.Marshal(c) // Numbers and strings always encode.
	return &kafka.Record{Topic: names.Losses(), Key: fmt.Appendf(nil, "%s%s/%d", checkpointPrefix, c.Topic, c.Partition), Value: value}
}

// Checkpoints are those of one stage. They serve as delivery.Checkpoints.
type Checkpoints struct {
	cluster *kafka.Cluster
	names   topics.Names
	stage   stage
	log     *slog.Logger
	topicID atomic.Value // the string that the last check found

	mu     sync.Mutex
	ledger *Ledger
}

// NewCheckpoints is for a group that reads a topic.
func NewCheckpoints(cluster *kafka.Cluster, names topics.Names, group, topic string, log *slog.Logger) *Checkpoints {
	return &Checkpoints{cluster: cluster, names: names, stage: stage{group, topic}, log: log, ledger: NewLedger(names)}
}

// Check notes the events that the group's offsets skip.
func (c *Checkpoints) Check(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	found, err := c.cluster.Describe(ctx, c.stage.topic)
	input := found[c.stage.topic]
	if err = cmp.Or(err, input.Err); err != nil {
		return fmt.Errorf("read %s: %w", c.stage.topic, err)
	}
	if err := c.ledger.Update(ctx, c.cluster); err != nil {
		return err
	}
	lost, moved, err := c.ledger.resets(ctx, c.cluster, c.stage, input)
	if err != nil {
		return err
	}
	var notes []*kafka.Record
	for i := range lost {
		lost[i].At = time.Now()
		notes = append(notes, lost[i].Record(c.names))
	}
	// The notes are durable first, so that after a crash in between the loss is found again.
	if err := c.cluster.Write(ctx, notes...); err != nil {
		return err
	}
	for _, l := range lost {
		c.log.Error("events were skipped", "group", c.stage.group, "detail", l.Describe(c.names))
	}
	if err := c.cluster.Write(ctx, moved...); err != nil {
		return err
	}
	c.topicID.Store(idOf(input))
	return nil
}

// Save stores some partitions' checkpoints. One that has no commit yet is at its oldest record.
func (c *Checkpoints) Save(ctx context.Context, offsets map[int32]int64, drained bool) error {
	var fresh []kafka.Partition
	for number, offset := range offsets {
		if offset < 0 {
			fresh = append(fresh, kafka.Partition{Topic: c.stage.topic, Number: number})
		}
	}
	starts, err := c.cluster.StartOffsets(ctx, fresh...)
	if err != nil {
		return err
	}
	var records []*kafka.Record
	id, _ := c.topicID.Load().(string)
	for number, offset := range offsets {
		offset = max(offset, starts[kafka.Partition{Topic: c.stage.topic, Number: number}])
		records = append(records, checkpoint{c.stage.topic, id, number, offset, drained}.record(c.names))
	}
	return c.cluster.Write(ctx, records...)
}

// resets finds what a stage would skip if it started now. moved has the records that put its checkpoints beyond that.
func (l *Ledger) resets(ctx context.Context, cluster *kafka.Cluster, s stage, input kafka.Topic) (lost []Loss, moved []*kafka.Record, err error) {
	var kept []checkpoint
	for _, key := range slices.Sorted(maps.Keys(l.checkpoints)) {
		switch c := l.checkpoints[key]; {
		case c.Topic != s.topic:
		case c.TopicID == idOf(input):
			kept = append(kept, c)
		default:
			// The split topic is deleted on purpose, once it is drained, to change its partitions.
			if !c.Drained || c.Topic != l.names.Split() {
				lost = append(lost, Loss{Kind: OffsetsReset, Topic: c.Topic, Partition: c.Partition, From: c.Offset, To: c.Offset, TopicID: idOf(input)})
			}
			tombstone := c.record(l.names)
			tombstone.Value = nil
			moved = append(moved, tombstone)
		}
	}
	if len(kept) == 0 {
		return lost, moved, nil
	}
	// Kafka lets nobody reset a group that has members, so the first replica to join has checked. That matters during an
	// upgrade, when an earlier release makes commits that look like a tool's. If the members are unknown, the check is made.
	if group, _ := cluster.Group(ctx, s.group); group.Has(kafka.ClientID) || group.Has(kafka.OwnerClientID) {
		return lost, moved, nil
	}
	starts, committed, err := s.offsets(ctx, cluster, input)
	if err != nil {
		return nil, nil, err
	}
	for _, c := range kept {
		next, found := committed.Lookup(c.Topic, c.Partition)
		if !found || next.At < 0 {
			next.At = starts[kafka.Partition{Topic: c.Topic, Number: c.Partition}]
		}
		if next.At > c.Offset && !strings.HasPrefix(next.Metadata, kafka.CommitMetadata) {
			lost = append(lost, Loss{Kind: OffsetsReset, Topic: c.Topic, Partition: c.Partition, From: c.Offset, To: next.At})
			c.Offset = next.At
			moved = append(moved, c.record(l.names))
		}
	}
	return lost, moved, nil
}
