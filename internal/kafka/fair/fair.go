// Package fair reads many topics in turns, so that a backlog or a fault in one delays no other.
package fair

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

const (
	// pollInterval is the least time between two looks at idle topics.
	pollInterval = 50 * time.Millisecond
	// roundTime is about how long a round may take. The next is made smaller or larger to fit it.
	roundTime = 500 * time.Millisecond
	// mostRecords bounds a round, unless more topics than that have a record each.
	mostRecords = 1000
	// recordBytes is how many bytes count as one more record.
	recordBytes = 4 << 10
	// mostBatchBytes bounds what a batch may decompress to, and what a round holds.
	mostBatchBytes = 16 << 20
	// refreshInterval keeps the offsets of quiet topics from expiring.
	refreshInterval = time.Hour
)

// Record is a record, and the id of its topic.
type Record struct {
	*kafka.Record
	TopicID [16]byte
	// Shift is as a kafka.Commit has it.
	Shift int64
	// Err is set if it only stands for a batch that could not be read.
	Err error
}

// Config says what to read.
type Config struct {
	Cluster *kafka.Cluster
	// Group keeps the offsets. It has no members, so the caller decides who reads.
	Group       string
	Checkpoints kafka.Checkpoints
	// Topics lists those to read now. A new one is read from its start.
	Topics func() []string
	// Handle gets each round's records. After an error, or a crash, it gets them again.
	Handle func(context.Context, []Record) error
	Log    *slog.Logger
}

type reader struct {
	Config
	client     *kgo.Client
	committed  kadm.OffsetResponses // at the start
	topics     []string
	inputs     map[string]*input
	faults     map[string]string // by topic
	described  time.Time
	refreshed  time.Time
	roundLimit int
	rounds     int64
}

// Read works until ctx ends.
func Read(ctx context.Context, cfg Config) {
	_ = kafka.Retry(ctx, func() error {
		r := &reader{Config: cfg, inputs: map[string]*input{}, faults: map[string]string{}, roundLimit: 10}
		return r.run(ctx)
	}, kafka.WarnOfRetry(cfg.Log, "the clients' requests wait"))
}

func (r *reader) run(ctx context.Context) (err error) {
	if r.client, err = r.Cluster.Client(kgo.MaxDecompressBatchBytes(mostBatchBytes), kgo.RetryTimeout(time.Second)); err != nil {
		return err
	}
	defer r.client.Close()
	if r.committed, err = r.Cluster.CommittedOffsets(ctx, r.Group); err != nil {
		return err
	}
	for ctx.Err() == nil {
		start := time.Now()
		if err := r.describe(ctx); err != nil {
			return err
		}
		if busy, err := r.round(ctx); err != nil && r.rounds > 1 {
			return kafka.AfterProgress(err)
		} else if err != nil {
			return err
		} else if !busy { // Looking at a thousand topics takes a while, and must not take much of a core.
			kafka.Sleep(ctx, min(roundTime, max(pollInterval, 10*time.Since(start))))
		}
	}
	return nil
}

// describe finds, once a second, the topics and partitions that can be read.
func (r *reader) describe(ctx context.Context) error {
	if time.Since(r.described) < time.Second {
		return nil
	}
	found, err := r.Cluster.Describe(ctx, r.Topics()...)
	if err != nil {
		return err
	}
	r.described, r.topics = time.Now(), r.topics[:0]
	maps.DeleteFunc(r.faults, func(name string, _ string) bool { _, wanted := found[name]; return !wanted })
	var added []*partition
	for name, topic := range found {
		if topic.Err == nil && topic.Unreadable() {
			topic.Err = kerr.TopicAuthorizationFailed
		}
		if topic.Err != nil || topic.Leaderless() {
			r.fault(name, cmp.Or(topic.Err, error(kerr.LeaderNotAvailable)))
			continue
		}
		if in := r.inputs[name]; in == nil || in.id != topic.ID {
			r.inputs[name] = &input{id: topic.ID}
		}
		in := r.inputs[name]
		for _, p := range kafka.PartitionsOf(name, max(topic.Partitions(), len(in.partitions)))[len(in.partitions):] {
			next := &partition{Partition: p, reader: kafka.BoundedReader(r.client, topic, p), at: kafka.CommitOf(r.committed, p)}
			if id := hex.EncodeToString(in.id[:]); next.at.Metadata != id {
				next.at = kafka.Commit{Bookmark: kafka.At(-1), Metadata: id}
			}
			in.partitions, added = append(in.partitions, next), append(added, next)
		}
		r.topics = append(r.topics, name)
	}
	return r.resume(ctx, added...)
}

// resume sets some partitions to where their reading goes on.
func (r *reader) resume(ctx context.Context, partitions ...*partition) error {
	commits := map[kafka.Partition]kafka.Commit{}
	for _, p := range partitions {
		commits[p.Partition] = p.at
	}
	resumed, err := r.Checkpoints.Resume(ctx, commits)
	if err != nil {
		return err
	}
	var moved []*partition
	for _, p := range partitions {
		p.at.Bookmark, p.at.Shift, p.at.TopicID = resumed[p.Partition].Bookmark, resumed[p.Partition].Shift, r.inputs[p.Topic].id
		if p.at.Next != commits[p.Partition].Next {
			moved = append(moved, p)
		}
		p.at.Next = max(0, p.at.Next)
	}
	return r.commit(ctx, moved)
}

// fault logs a topic's fault when it is new.
func (r *reader) fault(topic string, err error) {
	if r.faults[topic] != err.Error() {
		r.Log.Warn("a client's request topic can't be read, and is tried again", "topic", topic, "error", err)
	}
	r.faults[topic] = err.Error()
}

// round hands over some records of each topic that has any, and reports whether it got on.
func (r *reader) round(ctx context.Context) (busy bool, err error) {
	var all []kafka.Partition
	for _, name := range r.topics {
		all = append(all, kafka.PartitionsOf(name, len(r.inputs[name].partitions))...)
	}
	ends := r.Cluster.SomeEndOffsets(ctx, all...)
	var due []*input
	for _, name := range r.topics {
		if in := r.inputs[name]; time.Now().After(in.after) && slices.ContainsFunc(in.partitions, func(p *partition) bool { return p.due(ends) }) {
			due = append(due, in)
		}
	}
	// If a round fills up, those that have waited longest come first in the next.
	slices.SortFunc(due, func(a, b *input) int { return cmp.Compare(a.served, b.served) })
	var taken []Record
	var moved []*partition
	start, size := time.Now(), 0
	r.rounds++
	for _, in := range due {
		if size > mostBatchBytes || time.Since(start) > roundTime {
			break
		}
		in.served = r.rounds
		p := in.turn(ends)
		before := p.at.Next
		records, err := p.take(ctx, r.Cluster, r.roundLimit/len(due))
		if errors.Is(err, errTruncated) {
			if err := r.resume(ctx, p); err != nil {
				return false, err
			}
		} else if err != nil {
			r.fault(p.Topic, err)
			in.after, r.described = time.Now().Add(time.Second), time.Time{}
		} else if p.at.Next != before {
			delete(r.faults, p.Topic)
			moved = append(moved, p)
		}
		for _, record := range records {
			taken, size = append(taken, record), size+kafka.SizeOf(record.Record)
		}
	}
	if len(taken) > 0 {
		if err := r.Handle(ctx, taken); err != nil {
			return false, err
		}
		r.roundLimit = int(max(1, min(mostRecords, 2*float64(r.roundLimit), float64(r.roundLimit)*float64(roundTime)/float64(time.Since(start)))))
	}
	busy = len(moved) > 0
	if time.Since(r.refreshed) > refreshInterval {
		r.refreshed = time.Now()
		for _, name := range r.topics {
			moved = append(moved, r.inputs[name].partitions...)
		}
	}
	return busy, r.commit(ctx, moved)
}

// commit saves the checkpoints first. Only they have the times and the shifts, as the metadata is the topic's id.
func (r *reader) commit(ctx context.Context, partitions []*partition) error {
	if len(partitions) == 0 {
		return nil
	}
	var offsets kadm.Offsets
	checkpoints := map[kafka.Partition]kafka.Checkpoint{}
	for _, p := range partitions {
		offsets.Add(kadm.Offset{Topic: p.Topic, Partition: p.Number, At: p.at.Next, LeaderEpoch: p.at.Epoch, Metadata: p.at.Metadata})
		checkpoints[p.Partition] = kafka.Checkpoint{Commit: p.at, Unwritten: p.at.Next}
	}
	if err := r.Checkpoints.Save(ctx, checkpoints); err != nil {
		return err
	}
	return r.Cluster.CommitAll(ctx, r.Group, offsets)
}
