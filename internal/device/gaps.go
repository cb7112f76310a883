package device

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/loss"
)

// losses is what the brokers last said of the losses that concern no one device. It is replaced, never changed.
type losses struct {
	sourceID string
	// notes are those of the losses topic, up to end.
	notes []lossNote
	end   int64
}

type lossNote struct {
	loss.Loss
	offset int64
}

// watchLosses looks for new ones while this owner has clients to tell.
func (o *Owner) watchLosses(ctx context.Context) {
	for ok := true; ok; ok = kafka.Sleep(ctx, tickInterval) {
		if !slices.Contains(o.owned(), 0) || len(o.Topics()) == 0 {
			o.losses.Store(nil)
			continue
		}
		var known losses
		if last := o.losses.Load(); last != nil {
			known = *last
		}
		if o.readLosses(ctx, &known) == nil { // The worker reports brokers that are away.
			o.losses.Store(&known)
		}
	}
}

func (o *Owner) readLosses(ctx context.Context, known *losses) error {
	found, err := o.Cluster.Describe(ctx, o.Names.Source)
	if err != nil {
		return err
	}
	if source := found[o.Names.Source]; source.Err == nil {
		known.sourceID = hex.EncodeToString(source.ID[:])
	}
	known.notes = slices.Clip(known.notes)
	known.end, err = o.Cluster.ReadToEnd(ctx, kafka.Partition{Topic: o.Names.Losses()}, known.end, func(record *kafka.Record) {
		if note, _ := versioned.Unmarshal[loss.Loss](record.Value); note.Kind != "" {
			known.notes = append(known.notes, lossNote{note, record.Offset})
		}
	})
	return err
}

// tellGaps tells of the losses that concern no one device, and notes the subscriptions that are new.
func (a *announcer) tellGaps(out output, subscriptions []stream.Subscription, row *clientRow) {
	old := *row
	old.Subscriptions = maps.Clone(row.Subscriptions)
	for _, s := range subscriptions {
		if _, known := row.Subscriptions[s.ID]; !known {
			row.Subscriptions[s.ID] = subscriptionRow{Serial: s.Serial, Silent: !s.Options.Notified()}
		}
	}
	row.TopicID = hex.EncodeToString(out.topic.ID[:])
	var notes []lossNote
	if lost := a.losses.Load(); lost != nil {
		notes, row.SourceID, row.Losses = lost.notes, cmp.Or(lost.sourceID, old.SourceID), lost.end
		if old.Losses > lost.end { // The topic was made again.
			old.Losses = 0
		}
	}
	for _, s := range subscriptions {
		if row.Subscriptions[s.ID].Ended || !s.Options.Notified() {
			continue
		}
		var reasons []stream.Reason
		if _, known := old.Subscriptions[s.ID]; known && (old.TopicID != row.TopicID || old.SourceID != "" && old.SourceID != row.SourceID) {
			reasons = append(reasons, stream.TopicRecreated)
		}
		for _, note := range notes {
			if reason := a.reasonFor(note.Loss, s, out.name); reason != "" && note.offset >= old.Losses && !note.At.Before(s.Created) {
				reasons = append(reasons, reason)
			}
		}
		for _, reason := range slices.Compact(reasons) {
			out.broadcast(stream.Notice{Notice: stream.Gap, Subscription: s.ID, Reason: reason})
		}
	}
}

// reasonFor is empty for a loss that the subscription doesn't share.
func (a *announcer) reasonFor(l loss.Loss, s stream.Subscription, topic string) stream.Reason {
	ofCache := l.Topic == a.Names.CacheInput() || l.HeldFor == a.Names.CacheInput()
	switch {
	case l.Kind == loss.TableLost:
		return stream.TopicRecreated
	case ofCache && s.Options.SyncOnStart, !ofCache && (l.HeldFor == "" || l.HeldFor == topic):
		return stream.Expired
	}
	return ""
}

// expiredReplays gives a gap for each replay that the question was for, and that retention may have cut short.
func (a *announcer) expiredReplays(q *asked, row clientRow) (gaps []stream.Notice) {
	for _, s := range q.subscriptions {
		if r := s.Sync.Replay; r != nil && r.Number > row.Subscriptions[s.ID].Synced && s.Notified() && !s.Options.SyncOnStart && a.expired(r.From) {
			gaps = append(gaps, stream.Notice{Notice: stream.Gap, Subscription: s.ID, Reason: stream.Expired})
		}
	}
	return gaps
}

// expired reports whether retention may have taken events from a time on. Without an answer, it may have.
func (a *announcer) expired(from time.Time) bool {
	ctx, cancel := context.WithTimeout(a.run.Context(), 2*time.Second)
	defer cancel()
	_, input := a.Names.Forwarder(a.Split)
	found, err := a.Cluster.Describe(ctx, input)
	partitions := kafka.PartitionsOf(input, found[input].Partitions())
	starts, startsErr := a.Cluster.StartOffsets(ctx, partitions...)
	ends, endsErr := a.Cluster.EndOffsets(ctx, partitions...)
	return errors.Join(err, startsErr, endsErr) != nil || slices.ContainsFunc(partitions, func(p kafka.Partition) bool {
		if starts[p] == 0 {
			return false
		}
		// Only a record from before that time shows that all later ones are there.
		first, err := a.Cluster.OffsetAt(ctx, p, from)
		return err != nil || first == starts[p] || starts[p] == ends[p]
	})
}
