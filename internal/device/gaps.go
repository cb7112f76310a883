package device

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/loss"
)

// tellGaps tells of the losses that concern no one device, and notes the subscriptions that are new.
func (a *announcer) tellGaps(out output, client string, subscriptions []stream.Subscription, row *clientRow) {
	old := *row
	if row.TopicID = out.topic.HexID(); old.TopicID != "" && old.TopicID != row.TopicID { // The answers so far speak of the old topic.
		maps.DeleteFunc(a.questions, func(key questionKey, _ *asked) bool { return key.client == client })
	}
	old.Subscriptions = maps.Clone(row.Subscriptions)
	for _, s := range subscriptions {
		if _, known := row.Subscriptions[s.ID]; !known {
			row.Subscriptions[s.ID] = subscriptionRow{Serial: s.Serial, Silent: !s.Options.Notified()}
		}
	}
	var notes []lossNote
	if lost := a.losses.latest.Load(); lost != nil {
		if old.LossesID != lost.end.TopicID && (old.LossesID != "" || old.Losses > lost.end.Offset) { // The topic was made again.
			old.Losses = 0
		}
		// The last owner may have read further than this one yet has.
		notes, row.SourceID = lost.notes, cmp.Or(lost.sourceID, old.SourceID)
		// Checkpoints after the last note don't count: they come all the time, and a truncation may give their offsets to notes.
		if row.LossesID, row.Losses = lost.end.TopicID, old.Losses; len(notes) > 0 {
			row.Losses = max(old.Losses, notes[len(notes)-1].offset+1)
		}
	}
	for _, s := range subscriptions {
		if row.Subscriptions[s.ID].Ended || !s.Options.Notified() {
			continue
		}
		type gap struct {
			reason stream.Reason
			stale  bool
		}
		var gaps []gap
		if _, known := old.Subscriptions[s.ID]; known && (old.TopicID != row.TopicID || old.SourceID != "" && old.SourceID != row.SourceID) {
			gaps = append(gaps, gap{reason: stream.TopicRecreated})
		}
		for _, note := range notes {
			if note.offset >= old.Losses && !note.At.Before(s.Created) && a.shares(s, note.Loss, out.name) {
				gaps = append(gaps, gap{reasonOf(note.Loss), s.Options.SyncOnStart && concernsTrees(note.Loss, a.Names)})
			}
		}
		for _, one := range slices.Compact(gaps) {
			out.broadcast(stream.Notice{Notice: stream.Gap, Subscription: s.ID, Reason: one.reason, StaleGap: one.stale})
			told := row.Subscriptions[s.ID]
			told.LastGap = mark{one.reason, time.Now().UnixMilli()}
			row.Subscriptions[s.ID] = told
		}
	}
}

// shares reports whether a loss may have taken anything from a subscription, whose client has this topic.
func (a *announcer) shares(s stream.Subscription, l loss.Loss, topic string) bool {
	if l.Kind != loss.TableLost && (l.Topic == a.Names.CacheInput() || l.Topic == a.Names.CacheTable() || l.HeldFor == a.Names.CacheInput()) {
		return s.Options.SyncOnStart
	}
	return tookEvents(l, a.Names) && (l.HeldFor == "" || l.HeldFor == topic)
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
