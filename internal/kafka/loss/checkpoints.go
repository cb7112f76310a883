package loss

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
)

// A reset or an expiry of a group's offsets leaves no trace of where the group was. So the ledger has a checkpoint for
// each partition that a group reads. It stands in for a commit that is gone, and a commit that is not cmrelay's and lies
// beyond it has skipped events.

// checkpointPrefix starts like an identity's, so that an earlier release neither shows a checkpoint as a note nor clears it.
const checkpointPrefix = identityPrefix + "checkpoint/"

// uncommittedRecords is more than a worker handles between two commits. Rows may know of those too.
const uncommittedRecords = 1 << 24

type checkpoint struct {
	Topic     string `json:"topic"`
	TopicID   string `json:"topicId"`
	Partition int32  `json:"partition"`
	// Offset is that of the first record whose output was not all written.
	Offset int64 `json:"offset"`
	// Drained is set if the partition had no such record.
	Drained bool `json:"drained,omitempty"`
	// Commit is nil before the group's first.
	Commit *kafka.Commit `json:"commit,omitempty"`
}

// Format gives the versions in which it is stored.
func (checkpoint) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }

func keyOf(prefix string, p kafka.Partition) string {
	return fmt.Sprintf("%s%s/%d", prefix, p.Topic, p.Number)
}

func (c checkpoint) record(names topics.Names) *kafka.Record {
	value, _ := versioned.Marshal(c) // Numbers and strings always encode.
	return &kafka.Record{Topic: names.Losses(), Key: []byte(keyOf(checkpointPrefix, kafka.Partition{Topic: c.Topic, Number: c.Partition})), Value: value}
}

// Checkpoints are kafka.Checkpoints in the ledger. One serves all of a replica's groups.
type Checkpoints struct {
	cluster *kafka.Cluster
	names   topics.Names
	log     *slog.Logger

	mu     sync.Mutex
	ledger *Ledger
}

// NewCheckpoints makes some that have read nothing yet.
func NewCheckpoints(cluster *kafka.Cluster, names topics.Names, log *slog.Logger) *Checkpoints {
	return &Checkpoints{cluster: cluster, names: names, log: log, ledger: NewLedger(names)}
}

// withLedger calls use once the ledger is up to date.
func (c *Checkpoints) withLedger(ctx context.Context, use func(*Ledger) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.ledger.Update(ctx, c.cluster); err != nil {
		return err
	}
	return use(c.ledger)
}

// Check notes the events that a group's offsets skip. Only some groups read events.
func (c *Checkpoints) Check(ctx context.Context, group, topic string) error {
	s := stage{group, topic}
	if !slices.Contains(stages(c.names), s) {
		return nil
	}
	found, err := c.cluster.Describe(ctx, topic)
	if err = cmp.Or(err, found[topic].Err); err != nil {
		return fmt.Errorf("read %s: %w", topic, err)
	}
	return c.withLedger(ctx, func(ledger *Ledger) error {
		lost, moved, err := ledger.resets(ctx, c.cluster, s, found[topic])
		if err != nil {
			return err
		}
		return c.note(ctx, "events were skipped", lost, moved)
	})
}

// note writes the notes first, so that after a crash before the other records the loss is found again.
func (c *Checkpoints) note(ctx context.Context, message string, lost []Loss, then []*kafka.Record) error {
	var notes []*kafka.Record
	for i := range lost {
		lost[i].At = time.Now()
		notes = append(notes, lost[i].Record(c.names))
	}
	if err := c.cluster.Write(ctx, notes...); err != nil {
		return err
	}
	for _, l := range lost {
		c.log.Error(message, "topic", l.Topic, "detail", l.Describe(c.names))
	}
	return c.cluster.Write(ctx, then...)
}

// Resume says where to go on from some commits, and notes the truncations that it finds.
func (c *Checkpoints) Resume(ctx context.Context, commits map[kafka.Partition]kafka.Commit) (map[kafka.Partition]kafka.Commit, error) {
	commits, err := c.complete(ctx, commits)
	if err != nil {
		return nil, err
	}
	bookmarks := map[kafka.Partition]kafka.Bookmark{}
	for p, commit := range commits {
		bookmarks[p] = commit.Bookmark
	}
	verified, _ := c.cluster.Verify(ctx, bookmarks) // One partition without a leader must not hold up the others.
	for p, bookmark := range verified {
		if commit := commits[p]; bookmark.Next < commit.Next {
			if err := c.NoteTruncation(ctx, &kafka.TruncatedError{Partition: p, From: bookmark.Next, To: commit.Next}); err != nil {
				return nil, err
			}
			commit.Bookmark, commit.Shift = bookmark, commit.Shift+commit.Next-bookmark.Next+uncommittedRecords
			commits[p] = commit
		}
	}
	return commits, nil
}

// complete takes what some commits lack from their checkpoints.
func (c *Checkpoints) complete(ctx context.Context, commits map[kafka.Partition]kafka.Commit) (map[kafka.Partition]kafka.Commit, error) {
	inputs, whole := map[string]bool{}, true
	for p, commit := range commits {
		inputs[p.Topic], whole = true, whole && commit.Whole
	}
	found, err := c.cluster.Describe(ctx, slices.Collect(maps.Keys(inputs))...)
	if err != nil {
		return nil, err
	}
	completed := map[kafka.Partition]kafka.Commit{}
	for p, commit := range commits {
		if err := found[p.Topic].Err; err != nil {
			return nil, fmt.Errorf("read %s: %w", p.Topic, err)
		}
		commit.TopicID = found[p.Topic].ID
		completed[p] = commit
	}
	if whole {
		return completed, nil
	}
	return completed, c.withLedger(ctx, func(ledger *Ledger) error {
		for p, commit := range completed {
			if completed[p] = ledger.complete(p, found[p.Topic], commit); commit.Next < 0 && completed[p].Next >= 0 {
				c.log.Warn("a committed offset has expired or was deleted, so reading goes on from its checkpoint",
					"topic", p.Topic, "partition", p.Number, "offset", completed[p].Next)
			}
		}
		return nil
	})
}

func (l *Ledger) complete(p kafka.Partition, input kafka.Topic, commit kafka.Commit) kafka.Commit {
	saved := l.checkpoints[keyOf(checkpointPrefix, p)]
	if commit.Whole || saved.Commit == nil || saved.TopicID != input.HexID() {
		return commit
	}
	if commit.Shift = saved.Commit.Shift; commit.Next < 0 {
		commit.Bookmark, commit.Metadata = saved.Commit.Bookmark, saved.Commit.Metadata
	} else if commit.Next == saved.Commit.Next {
		commit.Bookmark = saved.Commit.Bookmark
	}
	return commit
}

// Next is the offset from which a partition would be read without a commit, or -1 if it has no checkpoint.
func (c *Checkpoints) Next(ctx context.Context, p kafka.Partition) (next int64, err error) {
	found, err := c.cluster.Describe(ctx, p.Topic)
	if err != nil {
		return 0, err
	}
	err = c.withLedger(ctx, func(ledger *Ledger) error {
		next = ledger.complete(p, found[p.Topic], kafka.Commit{Bookmark: kafka.At(-1)}).Next
		return nil
	})
	return next, err
}

// Save stores checkpoints. A partition that has no commit yet is at its oldest record.
func (c *Checkpoints) Save(ctx context.Context, checkpoints map[kafka.Partition]kafka.Checkpoint) error {
	var fresh []kafka.Partition
	for p, one := range checkpoints {
		if one.Next < 0 {
			fresh = append(fresh, p)
		}
	}
	starts, err := c.cluster.StartOffsets(ctx, fresh...)
	if err != nil {
		return err
	}
	var records []*kafka.Record
	for p, one := range checkpoints {
		stored := checkpoint{p.Topic, hex.EncodeToString(one.TopicID[:]), p.Number, max(one.Unwritten, starts[p]), one.Drained, nil}
		if one.Next >= 0 {
			stored.Commit = &one.Commit
		}
		records = append(records, stored.record(c.names))
	}
	return c.cluster.WriteAll(ctx, kafka.SafeBatchBytes, records)
}

// resets finds what a stage would skip if it started now. moved has the records that put its checkpoints beyond that.
func (l *Ledger) resets(ctx context.Context, cluster *kafka.Cluster, s stage, input kafka.Topic) (lost []Loss, moved []*kafka.Record, err error) {
	var kept []checkpoint
	for _, key := range slices.Sorted(maps.Keys(l.checkpoints)) {
		switch c := l.checkpoints[key]; {
		case c.Topic != s.topic:
		case c.TopicID == input.HexID():
			kept = append(kept, c)
		default:
			// The split topic is deleted on purpose, once it is drained, to change its partitions.
			if !c.Drained || c.Topic != l.names.Split() {
				lost = append(lost, Loss{Kind: OffsetsReset, Topic: c.Topic, Partition: c.Partition, From: c.Offset, To: c.Offset, TopicID: input.HexID()})
			}
			moved = append(moved, &kafka.Record{Topic: l.names.Losses(), Key: []byte(key)})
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
	starts, commits, err := l.offsets(ctx, cluster, s, input)
	if err != nil {
		return nil, nil, err
	}
	for _, c := range kept {
		p := kafka.Partition{Topic: c.Topic, Number: c.Partition}
		commit := commits[p]
		if commit.Next < 0 {
			commit.Next = starts[p]
		}
		if commit.Next > c.Offset && !strings.HasPrefix(commit.Metadata, kafka.CommitMetadata) {
			lost = append(lost, Loss{Kind: OffsetsReset, Topic: c.Topic, Partition: c.Partition, From: c.Offset, To: commit.Next})
			commit.Metadata = kafka.CommitMetadata
			c.Offset, c.Commit = commit.Next, &commit
			moved = append(moved, c.record(l.names))
		}
	}
	return lost, moved, nil
}
