package workload

import (
	"bytes"
	"fmt"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/internal/loadtest/checker"
)

// Common stands for the common topic where a client's index is asked for.
const Common = -1

// These mark the records that a synced client gets besides its changes.
const snapshotHeader, noticeType = "cmrelay-snapshot", "org.cmrelay.notice"

// Tally counts copies. All but Delivered are faults.
type Tally struct {
	Delivered int `json:"delivered"` // distinct copies that reached the right topic
	Lost      int `json:"lost"`      // expected and not seen, so far
	Repeated  int `json:"repeated"`
	Reordered int `json:"reordered"` // first seen after a later event of the same cm-handle
	Leaked    int `json:"leaked"`    // not for this client, or never sent
	Altered   int `json:"miscut"`    // the wrong edits, or any other change to key, headers or value
	// Diverged counts, for each synced client, the devices that it holds otherwise than they are. Only Compare sets it.
	Diverged int `json:"diverged"`
}

func (t Tally) String() string {
	text := fmt.Sprintf("%d copies delivered; %d lost, %d repeated, %d reordered, %d leaked, %d wrongly cut",
		t.Delivered, t.Lost, t.Repeated, t.Reordered, t.Leaked, t.Altered)
	if t.Diverged > 0 {
		text += fmt.Sprintf("; %d of the clients' trees differ from their devices", t.Diverged)
	}
	return text
}

// Err is nil if the tally keeps the guarantee of a mode. At-least-once may repeat.
func (t Tally) Err(exactlyOnce bool) error {
	if t.Lost+t.Reordered+t.Leaked+t.Altered+t.Diverged > 0 || exactlyOnce && t.Repeated > 0 {
		return fmt.Errorf("the deliveries are wrong: %s", t)
	}
	return nil
}

// Verifier tells a checker for each topic what the workload must deliver there, and compares each copy with the
// bytes that it should have. A synced client's records are applied to its trees. Its events are numbered from 0. It is safe for concurrent use.
type Verifier struct {
	workload *Workload

	mu      sync.Mutex
	outputs []output // the common topic's, then each client's
	sent    int
	batches []batch
	tally   Tally // without Lost, which the topics count
	delays  Delays
	scratch eventBuffer
	copies  *copies // nil unless the clients are synced
}

// output is one topic that copies go to. Its keys are the cm-handles' indexes.
type output struct {
	*checker.Topic[int]
	ignored bool // its missing copies don't count as lost
}

// batch says when the events from number first on were due to be sent. The zero time leaves them out of the delays.
type batch struct {
	first int
	due   time.Time
}

// NewVerifier starts a run, with or without a common topic.
func (w *Workload) NewVerifier(common bool) *Verifier {
	v := &Verifier{workload: w, outputs: make([]output, 1+len(w.clients))}
	for i := range v.outputs {
		v.outputs[i].Topic = checker.NewTopic[int]()
	}
	v.output(Common).ignored = !common
	if w.IsSynced() {
		v.copies = w.newCopies()
	}
	return v
}

func (v *Verifier) output(client int) *output { return &v.outputs[client-Common] }

// Expect announces the next count events before they are sent, and returns the number of the first.
// Their delay is counted from due, unless that is the zero time.
func (v *Verifier) Expect(count int, due time.Time) (first int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	first = v.sent
	v.sent += count
	v.batches = append(v.batches, batch{first, due})
	for number := first; number < v.sent; number++ {
		v.output(Common).Expect(number)
		for client := range v.workload.subscribers[v.workload.handleOf(number)].all() {
			v.output(client).Expect(number)
		}
		if v.copies != nil {
			v.copies.happen(number)
		}
	}
	return first
}

// Ignore stops expecting copies for a client, whose topic is about to be taken away.
func (v *Verifier) Ignore(client int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.output(client).ignored = true
}

// Observe checks records that were read, in this order and at this time, from the topic of a client or Common.
func (v *Verifier) Observe(client int, records []*kgo.Record, at time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, r := range records {
		switch synced := v.isSynced(client); {
		case r.Attrs.IsControl():
		case synced && string(header(r, "ce_type")) == noticeType && bytes.Contains(r.Value, []byte(`"notice":"synced"`)):
		case synced && header(r, snapshotHeader) != nil:
			v.checkSnapshot(client, r)
		default:
			v.check(client, r, at)
		}
	}
}

func (v *Verifier) isSynced(client int) bool { return v.copies != nil && client != Common }

func (v *Verifier) checkSnapshot(client int, r *kgo.Record) {
	handle, err := HandleIndex(r.Key)
	if all := v.workload.subscribers; err != nil || handle < 0 || handle >= len(all) || !all[handle].has(client) {
		v.tally.Leaked++
		return
	}
	at := holding{client, handle}
	if v.copies.held[at] == nil {
		v.tally.Delivered++
	} else {
		v.tally.Repeated++
	}
	if !v.copies.replace(at, r.Value) {
		v.tally.Altered++
	}
}

func (v *Verifier) check(client int, r *kgo.Record, at time.Time) {
	number, ok := numberOf(r)
	if !ok || !v.output(client).Expects(number) {
		v.tally.Leaked++
		return
	}
	if !v.intact(client, number, r) {
		v.tally.Altered++
	}
	switch v.output(client).Observe(v.workload.handleOf(number), checker.Event{ID: number, Offset: int64(number)}) {
	case checker.Repeated:
		v.tally.Repeated++
		return
	case checker.Reordered:
		v.tally.Reordered++
	}
	v.tally.Delivered++
	next := sort.Search(len(v.batches), func(i int) bool { return v.batches[i].first > number })
	if due := v.batches[next-1].due; client != Common && !due.IsZero() {
		v.delays.add(at.Sub(due))
	}
}

func (v *Verifier) intact(client, number int, got *kgo.Record) bool {
	if v.isSynced(client) {
		handle, err := HandleIndex(got.Key)
		return err == nil && handle == v.workload.handleOf(number) && v.copies.apply(holding{client, handle}, number, got.Value)
	}
	keep := allBranches
	if client != Common {
		keep = v.workload.clients[client].branches
	}
	v.workload.write(&v.scratch, number, keep)
	want := &v.scratch.record
	return bytes.Equal(got.Key, want.Key) && bytes.Equal(got.Value, want.Value) &&
		slices.EqualFunc(got.Headers, want.Headers, func(a, b kgo.RecordHeader) bool {
			return a.Key == b.Key && bytes.Equal(a.Value, b.Value)
		})
}

// Tally counts the run so far. Copies still on their way count as lost.
func (v *Verifier) Tally() Tally {
	v.mu.Lock()
	defer v.mu.Unlock()
	tally := v.tally
	for _, out := range v.outputs {
		if !out.ignored {
			tally.Lost += out.LostCount()
		}
	}
	if v.copies != nil {
		tally.Lost += v.copies.due - len(v.copies.held)
	}
	return tally
}

// Compare is Tally for when no copy is on its way. It also compares each synced client's trees with the devices'.
func (v *Verifier) Compare() Tally {
	tally := v.Tally()
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.copies != nil {
		tally.Diverged = v.copies.wrong()
	}
	return tally
}

// TakeDelays returns the delays of the clients' copies since the last call.
func (v *Verifier) TakeDelays() Delays {
	v.mu.Lock()
	defer v.mu.Unlock()
	taken := v.delays
	v.delays = Delays{}
	return taken
}
