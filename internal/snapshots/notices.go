package snapshots

import (
	"context"
	"encoding/hex"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/delivery"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/loss"
	"github.com/cmrelay/cmrelay/internal/stream"
)

// tell writes notices to every partition, with the client's row as it is after them.
func (c *client) tell(ctx context.Context, notices []stream.Notice, next clientRow) error {
	var u unit
	for _, notice := range notices {
		record := notice.Record()
		for partition := range c.partitions {
			u.add(c.topic, partition, new(*record))
		}
	}
	switch old := c.told.client; {
	case len(next.Subscriptions) > 0 && !reflect.DeepEqual(next, old):
		u.rows = append(u.rows, row(c.Names.SnapshotsTable(), c.name, "", &next))
	case len(next.Subscriptions) == 0 && len(old.Subscriptions) > 0:
		u.rows = append(u.rows, row[clientRow](c.Names.SnapshotsTable(), c.name, "", nil))
	}
	return c.write(ctx, u)
}

func (r clientRow) clone() clientRow {
	subscriptions := map[string]subscriptionRow{}
	maps.Copy(subscriptions, r.Subscriptions)
	r.Subscriptions = subscriptions
	return r
}

// tellGaps tells of the losses that concern no one device, and notes the subscriptions that are new.
func (c *client) tellGaps(ctx context.Context, seen *world) error {
	old, next := c.told.client, c.told.client.clone()
	for _, s := range c.wanted.Subscriptions {
		if _, known := next.Subscriptions[s.ID]; !known && (notified(s) || s.Ended != "") {
			next.Subscriptions[s.ID] = subscriptionRow{Serial: s.Serial}
		}
	}
	idOf := func(topic, last string) string {
		if found := seen.topics[topic]; found.Err == nil {
			return hex.EncodeToString(found.ID[:])
		}
		return last
	}
	next.TopicID, next.SourceID, next.Losses = idOf(c.topic, old.TopicID), idOf(c.Names.Source, old.SourceID), seen.lossesEnd
	if old.Losses > seen.lossesEnd { // The topic was made again.
		old.Losses = 0
	}
	var notices []stream.Notice
	for _, id := range slices.Sorted(maps.Keys(next.Subscriptions)) {
		s, found := c.subscription(id)
		if _, known := old.Subscriptions[id]; next.Subscriptions[id].Ended || found && !s.Options.Notified() {
			continue
		} else if known && (old.TopicID != next.TopicID || old.SourceID != "" && old.SourceID != next.SourceID) {
			notices = append(notices, stream.Notice{Notice: stream.Gap, Subscription: id, Reason: stream.TopicRecreated})
		}
		for _, note := range seen.losses {
			if reason := c.reasonFor(note.Loss); reason != "" && note.offset >= old.Losses && !note.At.Before(s.Created) {
				notices = append(notices, stream.Notice{Notice: stream.Gap, Subscription: id, Reason: reason})
			}
		}
	}
	return c.tell(ctx, slices.CompactFunc(notices, func(a, b stream.Notice) bool { return reflect.DeepEqual(a, b) }), next)
}

// reasonFor is empty for a loss that the client doesn't share.
func (c *client) reasonFor(l loss.Loss) stream.Reason {
	switch {
	case l.Kind == loss.TableLost:
		return stream.TopicRecreated
	case l.Kind == loss.SourceExpired && l.Topic != c.Names.CacheInput(), l.Kind == loss.HeldExpired && (l.HeldFor == "" || l.HeldFor == c.topic):
		return stream.Expired
	}
	return ""
}

// tellProgress waits until the client has caught up, if it is then to be told that it is synced or that a subscription has ended.
func (c *client) tellProgress(ctx context.Context) error {
	own, skipping := c.streams.Row(c.name)
	var replays []delivery.Replay
	for _, s := range c.wanted.Subscriptions {
		if due := s.Sync.Without(own.Served[s.ID]).Replay; due != nil {
			replays = append(replays, delivery.Replay{Name: s.ID, Number: due.Number, From: due.From})
		}
	}
	notices, next := c.progress()
	if len(notices)+len(replays)+len(skipping) > 0 {
		if err := c.await(ctx, func(ctx context.Context) error { return c.awaitForwarder(ctx, c.topic, replays) }); err != nil {
			return err
		}
	}
	if err := c.dropSkips(ctx, skipping); err != nil {
		return err
	}
	if len(replays) > 0 {
		if err := c.endReplays(ctx, replays); err != nil {
			return err
		}
		return errOutdated // Snapshots may have to come before "synced".
	}
	return c.tell(ctx, notices, next)
}

// progress lists the "ended" and "synced" that are due, and gives the client's row after them.
func (c *client) progress() (notices []stream.Notice, next clientRow) {
	next = c.told.client.clone()
	for _, id := range slices.Sorted(maps.Keys(next.Subscriptions)) {
		s, found := c.subscription(id)
		last, reason := next.Subscriptions[id], s.Ended
		if !found || s.Serial != last.Serial {
			reason = stream.Deleted
		}
		if reason != "" && !last.Ended && (found || !c.live(id, last.Serial)) {
			notices = append(notices, stream.Notice{Notice: stream.Ended, Subscription: id, Reason: reason})
		}
		if found && s.Serial != last.Serial { // The id has a new subscription, which may be over too.
			if last = (subscriptionRow{Serial: s.Serial}); s.Ended != "" {
				notices = append(notices, stream.Notice{Notice: stream.Ended, Subscription: id, Reason: s.Ended})
			}
		}
		if notified(s) && s.Sync.Number != last.Synced {
			notices, last.Synced = append(notices, c.synced(s)), s.Sync.Number
		}
		if last.Ended = s.Ended != ""; found && s.Options.Notified() {
			next.Subscriptions[id] = last
		} else {
			delete(next.Subscriptions, id)
		}
	}
	return notices, next
}

// live reports whether a subscription that had notices goes on without them.
func (c *client) live(id, serial string) bool { return c.streams.Serial(id) == serial }

func (c *client) synced(s stream.Subscription) stream.Notice {
	notice := stream.Notice{Notice: stream.Synced, Subscription: s.ID, RequestID: s.Sync.RequestID, Missing: []string{}}
	for _, d := range c.wanted.Devices {
		asked := slices.Contains(d.Covered, s.ID) || s.Sync.Snapshots == nil && s.Options.SyncOnStart && slices.Contains(d.Notified, s.ID)
		if last := c.told.devices[d.Handle]; asked && (last.Load == 0 || last.TooLarge) {
			notice.Missing = append(notice.Missing, d.Handle)
		}
	}
	slices.Sort(notice.Missing)
	for all := len(notice.Missing); len(notice.Missing) > 0 && kafka.SizeOf(notice.Record()) > c.limit; {
		notice.Missing, notice.MissingCount = notice.Missing[:len(notice.Missing)/2], all
	}
	return notice
}

// endReplays deals with what replays that are done could not give the client, and notes them as served.
func (c *client) endReplays(ctx context.Context, replays []delivery.Replay) error {
	var notices []stream.Notice
	from := time.Now()
	for _, r := range replays {
		if r.From.Before(from) {
			from = r.From
		}
		if expired, err := c.expired(ctx, r.From); err != nil {
			return err
		} else if s, _ := c.subscription(r.Name); expired && notified(s) {
			notices = append(notices, stream.Notice{Notice: stream.Gap, Subscription: s.ID, Reason: stream.Expired})
		}
	}
	spoiled := c.spoiled(from)
	if err := errors.Join(c.write(ctx, unit{rows: spoiled}), c.tell(ctx, notices, c.told.client)); err != nil {
		return err
	}
	return c.setRow(ctx, false, func(s stream.Subscription, served *stream.Served) {
		if s.Sync.Replay != nil {
			served.Replay = s.Sync.Replay.Number
		}
	})
}

// expired reports whether retention may have taken events from a time on.
func (c *client) expired(ctx context.Context, from time.Time) (bool, error) {
	_, input := c.Names.Forwarder(c.Split)
	found, err := c.Cluster.Describe(ctx, input)
	if err != nil {
		return false, err
	}
	partitions := kafka.PartitionsOf(input, found[input].Partitions())
	starts, startsErr := c.Cluster.StartOffsets(ctx, partitions...)
	ends, err := c.Cluster.EndOffsets(ctx, partitions...)
	if err = errors.Join(err, startsErr); err != nil {
		return false, err
	}
	for _, p := range partitions {
		// Only a record from before that time shows that all later ones are there.
		if first, err := c.Cluster.OffsetAt(ctx, p, from); err != nil || starts[p] > 0 && (first == starts[p] || starts[p] == ends[p]) {
			return err == nil, err
		}
	}
	return false, nil
}

// spoiled makes rows that call for a new snapshot of each device whose events from a time on may not lead to its tree
// again: a load has come since, or a schema may make their order count.
func (c *client) spoiled(from time.Time) (rows []*kafka.Record) {
	for _, d := range c.wanted.Devices {
		last := c.told.devices[d.Handle]
		if d.SyncOnStart && last.Load != 0 && (last.LoadSeen >= from.UnixMilli() || c.Subscriptions.Model([]byte(d.Handle)).Schema != nil) {
			last.Cut = 0
			rows = append(rows, row(c.Names.SnapshotsTable(), c.name, d.Handle, &last))
		}
	}
	return rows
}
