package plugins

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

const (
	// A step is short, so that answers and rebalances don't wait for it.
	stepDevices  = 10_000
	stepRows     = 5_000
	stepRequests = 50
	// A reply has a subscription's whole state, which is work for the routes processor. replyPause, for each unit of that
	// work, leaves most of its time to requests. Replies that need less than replyBurst go at once.
	replyPause = 20 * time.Microsecond
	replyBurst = 100 * time.Millisecond
)

// Effects are what a step does to the world. Each is durable when it returns.
type Effects interface {
	// Store writes rows, and returns when the Table and the World have all that was written before it did.
	Store(writes []Write) error
	Send(requests []Request) error
	// Reply has each subscription's client told its whole state.
	Reply(updates []subscription.Reply) error
}

// Reconciler takes the plugins from what they were asked to what is wanted. Its memory only saves work: a new one comes
// to the same end from the table. It serves one goroutine, and after an error it must be replaced.
type Reconciler struct {
	world World
	table *Table

	begun  bool
	dirty  queue
	queues map[queueKey]*requestQueue
	owed   queue     // subscriptions that are to get a reply
	paused time.Time // when the pauses of the replies so far are over
	next   time.Time // when a request or a reply is next due; zero for never
}

// NewReconciler makes one that will first look at every flow.
func NewReconciler(world World, table *Table) *Reconciler {
	return &Reconciler{world: world, table: table, queues: map[queueKey]*requestQueue{}}
}

// Due reports whether there is work, apart from answers and changes of the subscriptions.
func (r *Reconciler) Due(now time.Time) bool {
	return !r.begun || len(r.dirty.items) > 0 || r.table.anyTouched() || !r.next.IsZero() && !now.Before(r.next)
}

// Owe has a subscription's client told its whole state.
func (r *Reconciler) Owe(id string) { r.owed.add(id) }

// Step takes some answers, and does a bounded part of what is due.
func (r *Reconciler) Step(now time.Time, answers []Answer, do Effects) error {
	if err := do.Store(nil); err != nil {
		return err
	}
	answered := r.applyAnswers(answers)
	if err := r.store(answered, slices.ContainsFunc(answered, func(row Row) bool { return row.State != "" }), do); err != nil {
		return err
	}
	// The subscriptions are read after the answers are stored. So one that is missed here finds them in its first reply.
	r.findDirty()
	r.oweFor(answered)
	planned := r.plan(now.UnixMilli())
	if err := r.store(planned, len(r.owed.items) > 0, do); err != nil {
		return err
	}
	r.next = time.Time{}
	if requests := r.requests(now); len(requests) > 0 {
		if err := do.Send(requests); err != nil {
			return err
		}
	}
	return r.reply(now, do)
}

func (r *Reconciler) store(rows []Row, oweReplies bool, do Effects) error {
	var writes []Write
	if oweReplies && !r.table.repliesOwed() {
		value, _ := versioned.Marshal(repliesRow{Owed: true})
		writes = append(writes, Write{repliesKey, value})
	}
	for _, row := range rows {
		writes = append(writes, row.write())
	}
	if len(writes) == 0 {
		return nil
	}
	return do.Store(writes)
}

// findDirty finds the cm-handles that need a look.
func (r *Reconciler) findDirty() {
	touched, all := r.table.takeTouched(!r.begun)
	r.dirty.add(touched...)
	r.dirty.add(r.world.Changed(all)...)
	if !r.begun && r.table.repliesOwed() {
		r.owed.add(r.world.Subscriptions()...)
	}
	r.begun = true
}

// oweFor finds the subscriptions that want rows which were just answered. A device's rows are next to each other.
func (r *Reconciler) oweFor(rows []Row) {
	for len(rows) > 0 {
		handle, flows := rows[0].Handle, map[Flow]bool{}
		for ; len(rows) > 0 && rows[0].Handle == handle; rows = rows[1:] {
			flows[rows[0].Flow] = rows[0].State != ""
		}
		for _, want := range r.world.Wants(handle) {
			if flows[want.Flow] {
				r.owed.add(want.Subscription)
			}
		}
	}
}

// plan gives the rows that must change, for some of the cm-handles that need a look.
func (r *Reconciler) plan(now int64) (changed []Row) {
	seen := 0
	r.dirty.filter(func() bool { return seen < stepDevices && len(changed) < stepRows }, func(handle string) bool {
		seen++
		rows, wanted := r.table.byFlow(handle), map[Flow][]Want{}
		for _, want := range r.world.Wants(handle) {
			wanted[want.Flow] = append(wanted[want.Flow], want)
			rows[want.Flow] = cmp.Or(rows[want.Flow], Row{Flow: want.Flow})
		}
		for _, old := range slices.SortedFunc(maps.Values(rows), byFlow) {
			row := old.after(wanted[old.Flow], now)
			if row != old {
				changed = append(changed, row)
			}
			r.track(old, row, wanted[old.Flow])
		}
		return false
	})
	return changed
}

func byFlow(a, b Row) int {
	return cmp.Or(strings.Compare(a.Handle, b.Handle), strings.Compare(a.Plugin, b.Plugin),
		strings.Compare(a.Datastore, b.Datastore), strings.Compare(a.Filter, b.Filter))
}

// after gives the row that a flow needs for its wants.
func (r Row) after(wants []Want, now int64) Row {
	if len(wants) == 0 {
		if r.Plugin == "" {
			r.State = ""
		} else if r.State != Stopping {
			r.State, r.Since = Stopping, max(now, r.Since+1)
		}
		return r
	}
	slices.SortFunc(wants, func(a, b Want) int { return strings.Compare(a.Subscription, b.Subscription) })
	if !slices.ContainsFunc(wants, func(w Want) bool { return w.Subscription == r.Subscription }) {
		r.Subscription = wants[0].Subscription
	}
	dataSelector, requested := wants[0].DataSelector, int64(0)
	for _, want := range wants {
		dataSelector, requested = merge(dataSelector, want.DataSelector), max(requested, want.Requested)
	}
	// As with NCMP, a new request is a reason to try again what was rejected.
	if r.State == "" || r.State == Stopping || r.State == Rejected && r.Since < requested ||
		r.DataSelector != dataSelector || r.Private != wants[0].Private {
		r.State, r.Since, r.DataSelector, r.Private = Asked, max(now, r.Since+1, requested), dataSelector, wants[0].Private
	}
	return r
}

// track puts a row that needs an answer in its request queue.
func (r *Reconciler) track(old, row Row, wants []Want) {
	// A device that leaves a subscription may be the last that it was waiting for.
	if q := r.queues[queueOf(old)]; q != nil && old.State == Asked && row.State != Asked {
		r.owed.add(q.waiters.items...)
	} else if old.State == Rejected && row.State == Stopping {
		r.owed.add(old.Subscription)
	}
	if !row.State.unanswered() {
		return
	}
	key := queueOf(row)
	if r.queues[key] == nil {
		r.queues[key] = &requestQueue{queueKey: key}
	}
	r.queues[key].devices.add(row.Handle)
	for _, want := range wants {
		r.queues[key].waiters.add(want.Subscription)
	}
}

func (r *Reconciler) dueAt(at time.Time) {
	if r.next.IsZero() || at.Before(r.next) {
		r.next = at
	}
}

func (r *Reconciler) reply(now time.Time, do Effects) error {
	if r.paused.Before(now) {
		r.paused = now
	}
	// An update promises that each flow which its subscription wants has a row.
	planned := len(r.dirty.items) == 0
	var updates []subscription.Reply
	r.owed.filter(func() bool { return planned && r.paused.Sub(now) <= replyBurst }, func(id string) bool {
		if update, work := r.world.Update(id); work > 0 {
			updates, r.paused = append(updates, update), r.paused.Add(time.Duration(work)*replyPause)
		}
		return false
	})
	if len(updates) > 0 {
		if err := do.Reply(updates); err != nil {
			return err
		}
	}
	if len(r.owed.items) > 0 {
		r.dueAt(r.paused.Add(-replyBurst))
		return nil
	}
	if !r.table.repliesOwed() {
		return nil
	}
	return do.Store([]Write{{Key: repliesKey}})
}

// AskAgain gives rows that have the next owner of the table ask again about some requests' flows. It is for a replica that
// may have been replaced while it sent them, so that they may have overtaken the new owner's.
func AskAgain(requests []Request, now time.Time) (writes []Write) {
	for _, request := range requests {
		for _, row := range request.Rows {
			row.State, row.Since = Asked, now.UnixMilli()
			writes = append(writes, row.write())
		}
	}
	return writes
}
