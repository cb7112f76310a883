package device

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/yang/difference"
	yangedit "github.com/cmrelay/cmrelay/internal/yang/edit"
)

var errOfPredecessor = errors.New("the event is older than the last delete of its cm-handle, and so is of an earlier device")

// Take handles the run's current record, whose original and input Decode has given. fault says why an edit of it was
// set aside. An error is not the record's fault, and ends the batch.
func (o *Owner) Take(run batchRun, input Input, original *kafka.Record, at follow.Position) (fault, err error) {
	p := o.partitions[at.Partition]
	switch p.run = run; {
	case input.Question != nil:
		p.takeQuestion(*input.Question)
	case input.Answer != nil && o.announcer != nil:
		o.announcer.takeAnswer(*input.Answer)
	case input.Verify != "":
		p.takeVerify(input)
	case input.Event != nil || input.Load:
		return p.change(input, original, at)
	}
	return nil, nil
}

// change applies an event or a load, and gives each synced client the difference.
func (p *partition) change(input Input, original *kafka.Record, at follow.Position) (fault, err error) {
	d := p.open(input.Handle)
	if input.Event != nil {
		p.lastLive = time.Now()
		p.compareWithForwarder(d, input.Synced)
	}
	if !d.takes(input) || d.progress.repeats(input, at) {
		return nil, nil
	}
	if d.predates(input) {
		p.counts.SetAside++
		return errOfPredecessor, nil
	}
	before, was := p.pending.For(d.tree.key()), p.statusOf(d)
	after := p.stored.Draft(before)
	defer after.Close()
	to := target{rows: after, draft: p.stored.Draft, root: d.root(), device: yangedit.Device{Model: d.Model, AlternateID: d.AlternateID}, progress: &d.progress}
	result, err := p.editor.apply(to, input, original.Value, at, p.eventsSince(d, input.Since, at))
	if err != nil {
		return nil, err
	}
	p.counts.Applied, p.counts.SetAside = p.counts.Applied+result.applied, p.counts.SetAside+result.setAside
	now := time.Now().UnixMilli()
	for row := range after.Changes() {
		d.progress.Changed = now
		p.stored.Hold(row.Key)
	}
	p.stored.Hold(d.tree.key())
	if result.loaded || result.doubt != "" {
		p.changed.push(queued{input.Handle, p.round})
	}
	if len(d.sent) > 0 || input.Basis.Verify != "" {
		out := differences{partition: p, device: d, was: was, input: input, original: original, difference: difference.Between(before, after, d.root(), d.Model, &p.searches)}
		defer out.difference.Close()
		if err := out.send(result); err != nil {
			return nil, err
		}
	} else {
		p.searches.Forget(to.root)
	}
	after.MergeInto(p.pending)
	d.storeProgress(p.pending)
	return result.fault, p.stored.Err()
}

// takes reports whether an input is for the device's present tree.
func (d *device) takes(input Input) bool {
	return d.Epoch != 0 && (input.Epoch == d.Epoch || input.Epoch == d.Early)
}

// predates reports whether an event was still in the source when its device was deleted, and another took its cm-handle.
func (d *device) predates(input Input) bool {
	return input.Event != nil && d.Since > 0 && input.Event.Time < d.Since
}

// compareWithForwarder deals with an event that was under way while a client became synced, or ceased to be.
func (p *partition) compareWithForwarder(d *device, left []string) {
	for _, r := range d.Recipients {
		s := d.sent[r.Client]
		switch _, wasLeft := slices.BinarySearch(left, r.Client); {
		case r.Synced && wasLeft && s != nil && s.Synced:
			continue
		case r.Synced && wasLeft:
		case r.Synced: // It may have got the forwarder's copy, which its next snapshot must follow.
			s = d.sentTo(r.Client)
			s.Synced, s.Part = false, 0
			p.work(r.Client).waitAgain(d.tree.Handle, p.barriers.next())
		case s != nil && s.Unconfirmed > 0: // Its copy may have landed before a snapshot that lacks it.
			d.sentTo(r.Client).Overtaken = true
		default:
			continue
		}
		p.queueFor(r.Client, d)
	}
	for _, client := range left {
		if r := d.Recipient(client); r == nil || !r.Synced { // Nobody gives it this event, so it may be owed a gap.
			s := d.sentTo(client)
			s.Synced, s.Part = true, 0
			p.queueFor(client, d)
		}
	}
}

func (p *partition) queueFor(client string, d *device) {
	p.work(client).queue.push(queued{d.tree.Handle, p.round})
}

// eventsSince reads the input again, for the events that a load must go under.
func (p *partition) eventsSince(d *device, since int64, load follow.Position) eventsOnTop {
	last, end := d.progress.Input, p.run.Record().Offset // A position's offset may be shifted past its record's.
	return func(visit func(stream.Origin, []byte) bool) error {
		if since >= end || last.TopicID == load.TopicID && last.Offset < since { // Most devices have had none.
			return nil
		}
		ctx, stop := context.WithCancel(p.run.Context())
		defer stop()
		more := true
		err := p.Cluster.ReadRange(ctx, kafka.Partition{Topic: p.Names.CacheInput(), Number: p.number}, since, end, func(record *kafka.Record) {
			if input, _, err := Decode(record); more && err == nil && input.Event != nil && input.Handle == d.tree.Handle && d.takes(input) && !d.predates(input) {
				if more = visit(*input.Event, record.Value); !more {
					stop()
				}
			}
		})
		if !more {
			return nil
		}
		return err
	}
}

// differences gives the clients of a device what one record has changed.
type differences struct {
	*partition
	device     *device
	was        Status
	input      Input
	original   *kafka.Record
	difference *difference.Difference
	// headers and records are made when a client first needs them. Clients with the same part share a record.
	headers []kafka.Header
	records map[cutKey]cut
}

type cutKey struct {
	digest    uint64
	oldValues bool
	limit     int
}

// cut has no record if the part has not changed.
type cut struct {
	record   *kafka.Record
	tooLarge bool
}

func (c *differences) send(result outcome) error {
	d, now := c.device, c.statusOf(c.device)
	for client, s := range d.sent {
		r := d.Recipient(client)
		if r == nil || !r.Synced || !s.Synced {
			c.missed(client, s)
			continue
		}
		if err := c.sendTo(r, s); err != nil {
			return err
		}
		if result.loaded && c.was.State == Stale { // It may have been told so with all other devices.
			d.sentTo(client).Stale = true
		} else if result.doubt == stream.Unreadable || result.doubt == stream.GuessedKeys || result.doubt == stream.IncompleteUpdate { // Each lost change has its gap.
			d.sentTo(client).Gap = result.doubt
		}
		// What can't be told now is left to the sweep, for which the device is queued.
		if out, works := c.output(client); works {
			if d.tellGap(r, now, out); s.Part != 0 {
				d.tellRepaired(r, now, out)
			}
		}
	}
	if !result.loaded || c.input.Basis.Verify == "" {
		return nil
	}
	found, err := c.verified()
	c.answerVerify(d, c.input.Basis.Verify, found)
	return err
}

// missed notes that a client needs a snapshot before it can take another difference.
func (c *differences) missed(client string, s *sent) {
	if s.Part != 0 {
		c.device.sentTo(client).Part = 0
		c.queueFor(client, c.device)
	}
}

func (c *differences) sendTo(r *routing.Recipient, s *sent) error {
	d := c.device
	out, works := c.output(r.Client)
	if s.Part != d.fingerprint(r) || works && s.Topic != topicFingerprint(out.topic) || leaves(s, r) {
		c.missed(r.Client, s)
		return nil
	} else if s.TooLarge {
		return nil
	}
	one, err := c.cut(r, out.limit)
	switch {
	case err != nil || one == cut{}:
	case one.tooLarge || !works || !s.Holds:
		c.missed(r.Client, s)
	default:
		out.send(one.record)
	}
	return err
}

func (c *differences) cut(r *routing.Recipient, limit int) (cut, error) {
	key := cutKey{r.Digest, r.OldValues, limit}
	if known, found := c.records[key]; found {
		return known, nil
	}
	part, err := c.parts.of(r)
	if err != nil {
		return cut{}, err
	}
	var one cut
	edits, err := c.difference.Edits(part, r.OldValues, limit)
	if one.tooLarge = errors.Is(err, difference.ErrTooLarge); err != nil && !one.tooLarge {
		return one, err
	}
	if edits != nil {
		one.record = c.record(edits)
		one.tooLarge = kafka.SizeOf(one.record) > limit
	}
	if c.records == nil {
		c.records = map[cutKey]cut{}
	}
	c.records[key] = one
	return one, nil
}

func (c *differences) record(edits []byte) *kafka.Record {
	if c.input.Load {
		return c.device.name().Repair(edits)
	}
	if c.headers == nil {
		c.headers = stream.ChangeHeaders(c.original, c.device.tree.Handle, c.editor.event.Attributes())
	}
	return c.device.name().Change(c.headers, edits)
}
