package loss

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
)

// A commit shows a truncation only of what its group has read, and nobody commits in a table. So the ledger also has a
// bookmark for the end of each partition that cmrelay writes for itself.

const (
	endPrefix = identityPrefix + "end/"
	// endInterval is how far an end may trail while replicas run.
	endInterval = 10 * time.Second
	// endsTimeout keeps a partition that gives no answer from holding up a start or a stop.
	endsTimeout = 2 * time.Second
	// sameTruncation is for how long a note covers what others find at the same offset.
	sameTruncation = time.Minute
)

type end struct {
	TopicID string `json:"topicId"`
	kafka.Bookmark
	saved time.Time
}

// Format gives the versions in which it is stored.
func (end) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }

// ownPartitions lists those whose ends are kept, each with its topic's id.
func ownPartitions(ctx context.Context, cluster *kafka.Cluster, names topics.Names) (map[kafka.Partition]string, error) {
	found, err := cluster.Describe(ctx, append(Tables(names), names.CacheTable(), names.CacheInput(), names.Split(),
		names.RegistryInput(), names.RoutesInput(), names.RepliesInput(), names.DevicesInput())...)
	ids := map[kafka.Partition]string{}
	for name, topic := range found {
		for _, p := range kafka.PartitionsOf(name, topic.Partitions()) {
			ids[p] = topic.HexID()
		}
	}
	return ids, err
}

// endOf is at offset 0 if none was saved of this topic.
func (l *Ledger) endOf(p kafka.Partition, topicID string) end {
	if saved := l.ends[keyOf(endPrefix, p)]; saved.TopicID == topicID {
		return saved
	}
	return end{TopicID: topicID, Bookmark: kafka.At(0)}
}

// UnnotedTruncations finds those that no replica has noticed, by the saved ends and the stages' commits. That takes a fetch
// from each partition. One that gives no answer is left out, as a command may have no right to read it.
func (l *Ledger) UnnotedTruncations(ctx context.Context, cluster *kafka.Cluster) ([]Loss, error) {
	bookmarks, err := l.furthest(ctx, cluster)
	if err != nil {
		return nil, err
	}
	var lost []Loss
	verified, _ := cluster.Verify(ctx, bookmarks)
	for p, b := range verified {
		if b.Next < bookmarks[p].Next {
			lost = append(lost, Loss{Kind: Truncated, Topic: p.Topic, Partition: p.Number, From: b.Next, To: bookmarks[p].Next})
		}
	}
	slices.SortFunc(lost, func(a, b Loss) int { return cmp.Compare(a.key(), b.key()) })
	return l.unnoted(lost), nil
}

// furthest gives each partition's saved end or its commit, whichever is later.
func (l *Ledger) furthest(ctx context.Context, cluster *kafka.Cluster) (map[kafka.Partition]kafka.Bookmark, error) {
	ids, err := ownPartitions(ctx, cluster, l.names)
	if err != nil {
		return nil, err
	}
	bookmarks := map[kafka.Partition]kafka.Bookmark{}
	for p, id := range ids {
		bookmarks[p] = l.endOf(p, id).Bookmark
	}
	err = l.eachStage(ctx, cluster, func(s stage, input kafka.Topic) error {
		_, commits, err := l.offsets(ctx, cluster, s, input)
		for p, commit := range commits {
			if commit.Next > bookmarks[p].Next {
				bookmarks[p] = commit.Bookmark
			}
		}
		return err
	})
	return bookmarks, err
}

// NoteTruncation notes one, unless that was just done: a partition's readers and its saved end each show it.
func (c *Checkpoints) NoteTruncation(ctx context.Context, t *kafka.TruncatedError) error {
	note := Loss{Kind: Truncated, Topic: t.Topic, Partition: t.Number, From: t.From, To: t.To}
	return c.withLedger(ctx, func(ledger *Ledger) error {
		var lost []Loss
		if time.Since(ledger.notes[note.key()].At) > sameTruncation {
			lost = append(lost, note)
		}
		return c.note(ctx, "a topic has lost its last records", lost, []*kafka.Record{{Topic: c.names.Losses(), Key: []byte(keyOf(endPrefix, t.Partition))}})
	})
}

// KeepEnds notes the truncations that the saved ends show, and saves the present ones. Unless all is set, it looks only
// at those that have moved and are due. What fails is left for the next call.
func (c *Checkpoints) KeepEnds(ctx context.Context, all bool) {
	ctx, cancel := context.WithTimeout(ctx, endsTimeout)
	defer cancel()
	ids, _ := ownPartitions(ctx, c.cluster, c.names)
	// The ledger is read first, so that no saved end is later than the present one.
	saved := map[kafka.Partition]end{}
	if c.withLedger(ctx, func(ledger *Ledger) error {
		for p, id := range ids {
			saved[p] = ledger.endOf(p, id)
		}
		return nil
	}) != nil {
		return
	}
	due, moved := map[kafka.Partition]kafka.Bookmark{}, map[kafka.Partition]kafka.Bookmark{}
	for p, offset := range c.cluster.SomeEndOffsets(ctx, slices.Collect(maps.Keys(ids))...) {
		if last := saved[p]; all || offset < last.Next || offset > last.Next && time.Since(last.saved) > endInterval {
			if due[p] = last.Bookmark; offset != last.Next {
				moved[p] = kafka.At(offset)
			}
		}
	}
	// The new ends are read before the old ones are verified, so that no truncation falls between the two.
	moved, _ = c.cluster.Identify(ctx, moved)
	verified, _ := c.cluster.Verify(ctx, due)
	var records []*kafka.Record
	for p, b := range verified {
		if b.Next < due[p].Next && c.NoteTruncation(ctx, &kafka.TruncatedError{Partition: p, From: b.Next, To: due[p].Next}) != nil {
			return
		}
		if now, found := moved[p]; found {
			value, _ := versioned.Marshal(end{TopicID: ids[p], Bookmark: now}) // Numbers and a string always encode.
			records = append(records, &kafka.Record{Topic: c.names.Losses(), Key: []byte(keyOf(endPrefix, p)), Value: value})
		}
	}
	_ = c.cluster.Write(ctx, records...)
}
