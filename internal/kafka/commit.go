package kafka

import (
	"context"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
)

// CommitMetadata starts the metadata of each offset that a worker commits. Kafka's tools and NCMP leave it empty.
const CommitMetadata = "cmrelay"

// bookmarkFormat ends a worker's metadata, after a space: the format's version, the offset, the time and the shift.
const bookmarkFormat = "1/%d/%d/%d"

// Commit is where a group stands in a partition. Next is -1 if it has committed nothing.
type Commit struct {
	Bookmark
	// Shift is added to the offsets by which rows know their input, and grows with each truncation. So a new record
	// never looks like a repeat of the one whose offset it has taken.
	Shift int64 `json:"shift,omitempty"`
	// Metadata is the commit's, without the bookmark.
	Metadata string `json:"metadata,omitempty"`
	// Whole is set if the commit had its time and shift. Kafka's tools and earlier releases leave them out.
	Whole bool `json:"-"`
	// TopicID is set by Checkpoints.Resume.
	TopicID [16]byte `json:"-"`
}

// ParseCommit reads what the brokers have of a commit.
func ParseCommit(offset int64, epoch int32, metadata string) Commit {
	c := Commit{Bookmark: Bookmark{Next: offset, Epoch: epoch}, Metadata: metadata}
	if !strings.HasPrefix(metadata, CommitMetadata) {
		return c
	}
	own, bookmark, _ := strings.Cut(metadata, " ")
	c.Metadata = own
	var next, millis, shift int64
	// A tool that mirrors a group to another cluster keeps the metadata, and changes the offset.
	if _, err := fmt.Sscanf(bookmark, bookmarkFormat, &next, &millis, &shift); err == nil && next == offset {
		c.Time, c.Shift, c.Whole = millis, shift, true
	}
	return c
}

// CommitOf finds a partition's among a group's.
func CommitOf(committed kadm.OffsetResponses, p Partition) Commit {
	offset, found := committed.Lookup(p.Topic, p.Number)
	if !found {
		return Commit{Bookmark: At(-1)}
	}
	return ParseCommit(offset.At, offset.LeaderEpoch, offset.Metadata)
}

// FullMetadata is what a worker commits with the offset and the leader epoch.
func (c Commit) FullMetadata() *string {
	return new(c.Metadata + " " + fmt.Sprintf(bookmarkFormat, c.Next, c.Time, c.Shift))
}

// Checkpoint is a copy of a commit.
type Checkpoint struct {
	Commit
	// Unwritten is the first offset whose output is not all written, and Drained is set if the partition has no such record.
	Unwritten int64
	Drained   bool
}

// Checkpoints remember where groups were, in a place that no reset or expiry of their offsets touches.
type Checkpoints interface {
	// Check notes the events that a group's offsets skip. A worker calls it before it joins.
	Check(ctx context.Context, group, topic string) error
	// Resume says where to go on from some commits. That is elsewhere if one is gone, or its partition was truncated.
	// A partition that gives no answer keeps its commit, so the caller must verify that before it uses a record.
	Resume(ctx context.Context, commits map[Partition]Commit) (map[Partition]Commit, error)
	// Save stores checkpoints.
	Save(ctx context.Context, checkpoints map[Partition]Checkpoint) error
}
