package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// After a power cut or an unclean election, a partition may have lost its last records, and new ones take their offsets.
// An offset alone doesn't show that, and neither does the leader epoch if the same broker leads on.

// Bookmark is an offset, and what tells the record before it from a later one in its place.
type Bookmark struct {
	Next int64 `json:"next"`
	// Epoch is that record's leader epoch, or -1. Time is its timestamp in Unix milliseconds, or 0 if that is unknown.
	Epoch int32 `json:"epoch"`
	Time  int64 `json:"time,omitempty"`
}

// At is a bookmark that knows nothing of the record before it.
func At(offset int64) Bookmark { return Bookmark{Next: offset, Epoch: -1} }

// After is the bookmark behind a record that was fetched.
func After(record *Record) Bookmark {
	return Bookmark{Next: record.Offset + 1, Epoch: record.LeaderEpoch, Time: record.Timestamp.UnixMilli()}
}

// isOf reports whether the record before another bookmark is the one that b was made of. A commit may have lost its epoch,
// as when an earlier release has written it again, or a tool has mirrored it.
func (b Bookmark) isOf(other Bookmark) bool {
	return b.Time == other.Time && (b.Epoch < 0 || b.Epoch == other.Epoch)
}

// TruncatedError says that a partition has lost the records from one offset up to another, and maybe more after them.
type TruncatedError struct {
	Partition
	From, To int64
}

func (e *TruncatedError) Error() string {
	return fmt.Sprintf("%s/%d has lost its records from offset %d on", e.Topic, e.Number, e.From)
}

// Verify gives each bookmark as it is, or an earlier one where its partition was truncated. With an error, it leaves out
// the partitions that gave no answer.
func (c *Cluster) Verify(ctx context.Context, bookmarks map[Partition]Bookmark) (map[Partition]Bookmark, error) {
	return c.eachBookmark(ctx, bookmarks, (*Reader).Verify)
}

// Identify fills in bookmarks from the records that are before them now. Its errors are like those of Verify.
func (c *Cluster) Identify(ctx context.Context, bookmarks map[Partition]Bookmark) (map[Partition]Bookmark, error) {
	return c.eachBookmark(ctx, bookmarks, (*Reader).identify)
}

func (c *Cluster) eachBookmark(ctx context.Context, bookmarks map[Partition]Bookmark,
	ask func(*Reader, context.Context, Bookmark) (Bookmark, error),
) (map[Partition]Bookmark, error) {
	const batchesAtOnce = 4 // Each answer has a whole batch.
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	var names []string
	answers := map[Partition]Bookmark{}
	for p, b := range bookmarks {
		if b.Next <= 0 {
			answers[p] = b
		} else if !slices.Contains(names, p.Topic) {
			names = append(names, p.Topic)
		}
	}
	found, err := c.Describe(ctx, names...)
	if err != nil {
		return answers, err
	}
	var mu sync.Mutex
	var asking errgroup.Group
	asking.SetLimit(batchesAtOnce)
	for p, b := range bookmarks {
		if b.Next <= 0 {
			continue
		}
		asking.Go(func() error {
			r := BoundedReader(c.verifier, found[p.Topic], p)
			err := r.use(found[p.Topic])
			if err == nil {
				b, err = ask(r, ctx, b)
			}
			if err != nil {
				return fmt.Errorf("look for a truncation of %s/%d: %w", p.Topic, p.Number, err)
			}
			mu.Lock()
			defer mu.Unlock()
			answers[p] = b
			return nil
		})
	}
	err = asking.Wait()
	return answers, err
}

// Verify gives the bookmark, or an earlier one if the partition was truncated: the records from there on are new.
func (r *Reader) Verify(ctx context.Context, b Bookmark) (Bookmark, error) {
	intact, err := r.intact(ctx, b)
	if err == nil && intact < b.Next {
		b, err = r.identify(ctx, At(intact))
	}
	r.located = r.located && err == nil
	return b, err
}

// intact gives the offset up to which the partition is as it was when the bookmark was made.
func (r *Reader) intact(ctx context.Context, b Bookmark) (int64, error) {
	if err := r.locate(ctx); err != nil || b.Next <= 0 {
		return b.Next, err
	}
	leaderEpoch, intact := r.topic.epochs[r.partition.Number], b.Next
	if b.Time != 0 {
		switch now, err := r.identify(ctx, b); {
		case err != nil || b.isOf(now):
			return b.Next, err
		case leaderEpoch >= 0 && leaderEpoch < b.Epoch: // A leader that doesn't know of its successor only seems to lack records.
			return 0, fmt.Errorf("offset %d was read in leader epoch %d, and the leader has %d; if the topic was made again, reset the group's offsets: %w",
				b.Next-1, b.Epoch, leaderEpoch, kerr.UnknownLeaderEpoch)
		case now.Time != 0:
			intact-- // Another record has taken its place. If none is there, retention or compaction may have removed it.
		}
	}
	start, err := r.offsetAt(ctx, atStart)
	if err != nil || b.Next <= start {
		return b.Next, err
	}
	end, err := r.offsetAt(ctx, atEnd)
	if err != nil {
		return 0, err
	}
	intact = min(intact, end)
	if b.Epoch >= 0 && b.Epoch < leaderEpoch {
		if ended, err := r.epochEnd(ctx, b.Epoch); err != nil || ended >= 0 && ended < b.Next {
			return max(start, min(intact, ended)), err
		}
	}
	// Within one leader epoch, only their timestamps tell the new records from the old.
	if intact < b.Next && b.Time != 0 {
		if later, err := r.offsetAt(ctx, max(0, b.Time+1)); err != nil || later >= 0 {
			return min(intact, later), err
		}
	}
	return intact, nil
}

func (r *Reader) identify(ctx context.Context, b Bookmark) (Bookmark, error) {
	record, err := r.RecordAt(ctx, b.Next-1)
	if record == nil {
		return At(b.Next), err
	}
	return After(record), nil
}

// RecordAt gives whatever has an offset, be it a marker or an aborted record. It gives nil if that is gone, or if its
// batch is too large for a BoundedReader.
func (r *Reader) RecordAt(ctx context.Context, offset int64) (*Record, error) {
	if offset < 0 {
		return nil, nil
	}
	// A fetch at the very end would wait for a new record, so only one that exists is waited for.
	one := fetch{offset: offset, maxBytes: 1, everything: true}
	got, err := r.fetch(ctx, one)
	if err == nil && got.Next == offset && offset < got.End {
		one.wait = StorageWait
		got, err = r.fetch(ctx, one)
	}
	switch {
	case len(got.Records) > 0 && got.Records[0].Offset == offset:
		return got.Records[0], nil
	case errors.Is(err, kerr.OffsetOutOfRange), errors.Is(err, kgo.ErrMaxDecompress):
		return nil, nil
	}
	return nil, err
}

// epochEnd is the offset at which the next leader took over, or -1 if the broker doesn't know.
func (r *Reader) epochEnd(ctx context.Context, epoch int32) (int64, error) {
	req := kmsg.NewPtrOffsetForLeaderEpochRequest()
	req.ReplicaID = -1
	req.Topics = []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: r.partition.Topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{
		{Partition: r.partition.Number, CurrentLeaderEpoch: r.topic.epochs[r.partition.Number], LeaderEpoch: epoch},
	}}}
	resp, err := req.RequestWith(ctx, r.leader())
	if err != nil || len(resp.Topics) == 0 || len(resp.Topics[0].Partitions) == 0 {
		return 0, cmp.Or(err, errLeftOut)
	}
	answer := resp.Topics[0].Partitions[0]
	return answer.EndOffset, kerr.ErrorForCode(answer.ErrorCode)
}

// ReadOn visits the records after a bookmark, and moves that along. After a truncation it goes back to the first new
// record. It gives the partition's end.
func (c *Cluster) ReadOn(ctx context.Context, partition Partition, b *Bookmark, visit func(*Record)) (end int64, err error) {
	ends, err := c.EndOffsets(ctx, partition)
	if end = ends[partition]; err != nil || end == b.Next {
		return end, err
	}
	verified, err := c.Reader(partition).Verify(ctx, *b)
	if err != nil {
		return end, err
	}
	*b = verified
	return end, c.ReadRange(ctx, partition, b.Next, end, func(record *Record) {
		visit(record)
		*b = After(record)
	})
}
