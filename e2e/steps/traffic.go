package steps

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// TrafficHandles is the number of cm-handles in the workload that the fault tests share. Its events are numbered.
// Each has an edit for client A, and every third has one for B as well.
const TrafficHandles = 40

// TrafficEvent is the workload's event with this id.
func TrafficEvent(id int) *kgo.Record {
	edits := []string{harness.Change("/a/x")}
	if id%3 == 0 {
		edits = append(edits, harness.Change("/b/x"))
	}
	return harness.Event(fmt.Sprintf("CH-%d", id%TrafficHandles), id, edits...)
}

// Numbered gives n names, from prefix0 on.
func Numbered(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint(prefix, i)
	}
	return names
}

// IDRange lists the ids from one up to another, which it leaves out.
func IDRange(from, to int) []int {
	var ids []int
	for id := from; id < to; id++ {
		ids = append(ids, id)
	}
	return ids
}

// Traffic sends the workload, and checks what came of it.
type Traffic struct {
	t      *testing.T
	D      *harness.Deployment
	Client *kgo.Client
	sent   atomic.Int64
	mu     sync.Mutex // one send at a time
}

// NewTraffic subscribes A and B, so a replica must be running. The options are the producer's.
func NewTraffic(t *testing.T, d *harness.Deployment, opts ...kgo.Opt) *Traffic {
	t.Helper()
	d.Subscribe("A-1", Numbered("CH-", TrafficHandles), "/a")
	d.Subscribe("B-1", Numbered("CH-", TrafficHandles), "/b")
	return &Traffic{t: t, D: d, Client: d.Client(append(opts, kgo.DefaultProduceTopic(d.Source), kgo.AlwaysRetryEOF())...)}
}

// Count is the number of events sent so far.
func (tr *Traffic) Count() int { return int(tr.sent.Load()) }

// Send writes the next n events.
func (tr *Traffic) Send(n int) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	var records []*kgo.Record
	for _, id := range IDRange(tr.Count(), tr.Count()+n) {
		records = append(records, TrafficEvent(id))
	}
	// A test's context ends before its cleanups run, so a flow that only they stop may be cut short.
	if err := tr.Client.ProduceSync(harness.Context(tr.t), records...).FirstErr(); err != nil && tr.t.Context().Err() == nil {
		tr.t.Errorf("publish: %v", err)
	}
	tr.sent.Add(int64(n))
}

// Flow sends up to 500 events a second until it is stopped.
func (tr *Traffic) Flow() (stop func()) {
	stopping := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for tick := time.Tick(40 * time.Millisecond); ; {
			select {
			case <-stopping:
				return
			case <-tick:
				tr.Send(20)
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(stopping)
		running.Wait()
	})
	tr.t.Cleanup(stop)
	return stop
}

// AwaitProgress waits until the forwarder has committed, on every partition, an event that is yet to be sent.
func (tr *Traffic) AwaitProgress() {
	tr.t.Helper()
	ctx, d := harness.Context(tr.t), tr.D
	ends, err := d.Cluster.Admin.ListEndOffsets(ctx, d.Source)
	harness.Check(tr.t, err)
	before := tr.Count()
	harness.Eventually(tr.t, func() error {
		committed, err := d.Cluster.Admin.FetchOffsets(tr.t.Context(), d.Group)
		ends.Each(func(end kadm.ListedOffset) {
			if offset, _ := committed.Lookup(d.Source, end.Partition); err == nil && offset.At <= end.Offset {
				err = fmt.Errorf("partition %d stands at %d, and should pass %d; %d events were sent meanwhile", end.Partition, offset.At, end.Offset, tr.Count()-before)
			}
		})
		return err
	})
}

// Audit compares a topic with what was sent.
func (tr *Traffic) Audit(topic string) Findings {
	tr.t.Helper()
	want, foreign := IDRange(0, tr.Count()), ""
	switch topic {
	case tr.D.Topic("A"):
		foreign = `"/b/x"`
	case tr.D.Topic("B"):
		want, foreign = slices.DeleteFunc(want, func(id int) bool { return id%3 != 0 }), `"/a/x"`
	}
	return Audit(tr.D.Read(topic), want, foreign)
}

// Verify waits for the forwarder, then holds the clients' topics and the common topic to the guarantee.
func (tr *Traffic) Verify(exactlyOnce bool) {
	tr.t.Helper()
	tr.D.DrainHeld()
	tr.VerifyNow(exactlyOnce)
}

// VerifyNow is Verify without the wait, for a test in which other topics stay suspended.
func (tr *Traffic) VerifyNow(exactlyOnce bool) {
	tr.t.Helper()
	for _, topic := range []string{tr.D.Topic("A"), tr.D.Topic("B"), tr.D.Common} {
		found := tr.Audit(topic)
		if !exactlyOnce {
			found.Repeated = nil
		}
		if !found.Clean() {
			tr.t.Errorf("%s, after %d events: %v", topic, tr.Count(), found)
		}
	}
	if letters := tr.D.Read(tr.D.DeadLetters()); len(letters) > 0 {
		tr.t.Errorf("%d dead letters; the first has %s", len(letters), letters[0].Headers)
	}
}

// AwaitResumed waits until a topic has all the traffic so far, and nobody is suspended.
func (tr *Traffic) AwaitResumed(topic string) {
	tr.t.Helper()
	harness.Eventually(tr.t, func() error {
		if found := tr.Audit(topic); len(found.Lost) > 0 {
			return fmt.Errorf("%s: %v", topic, found)
		}
		return nil
	})
	tr.D.AwaitMetric(0, SuspendedGauge)
	tr.D.AwaitMetric(0, HeldGauge)
}
