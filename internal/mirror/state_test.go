package mirror

import (
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

const id = "A:all"

// fixture is the state of a mirror of one subscription, on a topic with two partitions.
type fixture struct {
	*state
	t   *testing.T
	now time.Time
}

func newFixture(t *testing.T) *fixture {
	s := newState([]string{id}, slog.New(slog.DiscardHandler))
	s.partitions = 2
	return &fixture{s, t, time.Unix(1000, 0)}
}

// give passes on a record with some edits, and with headers as names and values in turn.
func (f *fixture) give(handle, edits string, headers ...string) *Change {
	change, _ := f.record(&kafka.Record{Key: []byte(handle), Headers: stream.Headers("test", stream.EventType, headers...), Value: body(edits)})
	return change
}

func (f *fixture) snapshot(handle, tree string, headers ...string) *Change {
	return f.give(handle, edit("replace", `[]`, tree), append(headers, stream.SnapshotHeader, "1/1")...)
}

func (f *fixture) part(numbers, edits string) *Change {
	return f.give("d", edits, stream.SnapshotHeader, numbers)
}

func (f *fixture) change(handle, edits string) *Change {
	return f.give(handle, edits, stream.OriginHeader, "0/5/5/"+handle)
}

func (f *fixture) lists(missing, stale string) {
	f.t.Helper()
	if got, want := fmt.Sprint(f.missingDevices(), f.staleDevices()), missing+" "+stale; got != want {
		f.t.Fatalf("missing and stale are %s, want %s", got, want)
	}
}

// tell gives a notice on some partitions, and counts how often the mirror passes it on.
func (f *fixture) tell(notice stream.Notice, partitions ...int32) (told int) {
	notice.Subscription = id
	for _, partition := range partitions {
		record := notice.Record()
		record.Partition, record.Timestamp = partition, f.now
		if _, passed := f.record(record); passed != nil {
			told++
		}
	}
	return told
}

func (f *fixture) synced(requestID string, partitions ...int32) {
	f.tell(stream.Notice{Notice: stream.Synced, RequestID: requestID}, partitions...)
}

func (f *fixture) accepted(kind subscription.Kind, requestID string, own bool) {
	var asked *subscription.Request
	if own {
		asked = &subscription.Request{Kind: kind}
	}
	f.subscriptions[id].replied(subscription.Reply{Kind: kind, ID: id, EventID: requestID}, asked)
}

func (f *fixture) holds(handle, want string) {
	f.t.Helper()
	got, err := f.read(handle, "/")
	if errors.Is(err, ErrNotFound) {
		got, err = []byte("nothing"), nil
	}
	if err != nil || string(got) != want {
		f.t.Fatalf("%s holds %s (%v), want %s", handle, got, err, want)
	}
}

// asks checks the targets of the resync that is due.
func (f *fixture) asks(want string) {
	f.t.Helper()
	got := "nothing"
	if requests, _ := f.due(f.now); requests != nil {
		if got = "all"; requests[0].Terms != nil {
			got = fmt.Sprint(requests[0].Terms.Targets())
		}
	}
	if got != want {
		f.t.Fatalf("asks for %s, want %s", got, want)
	}
}

func (f *fixture) isAnswered(want bool) {
	f.t.Helper()
	if f.answered() != want {
		f.t.Fatalf("answered is %t", !want)
	}
}

func TestASnapshotBecomesVisibleWhole(t *testing.T) {
	f := newFixture(t)
	f.part("2/2", edit("create", `["late"]`, `{"late":1}`)) // The mirror began after this snapshot's first record.
	f.change("d", edit("create", `["early"]`, `{"early":1}`))
	f.holds("d", "nothing")
	f.snapshot("d", `{"old":1}`)
	for _, change := range []*Change{f.part("1/3", edit("replace", `[]`, `{"a":[1]}`)), f.part("2/3", edit("merge", `["a"]`, `{"a":[2]}`))} {
		if f.holds("d", `{"old":1}`); change != nil {
			t.Fatal("a part of a snapshot counted as a change")
		}
	}
	if change := f.part("3/3", edit("create", `["c"]`, `{"c":3}`)); change == nil || change.Edits != nil {
		t.Fatalf("the last part gave %+v", change)
	}
	f.holds("d", `{"a":[1,2],"c":3}`)
	f.asks("nothing")
	f.snapshot("d", `{}`)
	f.holds("d", `{}`)
}

func TestADeviceIsAskedForAgainAfterARecordThatCannotBeApplied(t *testing.T) {
	for name, fault := range map[string]func(*fixture){
		"a part is missing":       func(*fixture) {},
		"a part is unreadable":    func(f *fixture) { f.part("2/3", `{"b":`) },
		"a part doesn't fit":      func(f *fixture) { f.part("2/3", edit("create", `["a"]`, `{"a":2}`)) },
		"a snapshot has no paths": func(f *fixture) { f.part("1/1", `{"operation":"replace","target":"/","value":{}}`) },
		"a change is unreadable":  func(f *fixture) { f.change("d", `{"b":`) },
		"a change doesn't fit":    func(f *fixture) { f.change("d", edit("delete", `["b"]`, `null`)) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.snapshot("d", `{"old":1}`)
			inParts := strings.HasPrefix(name, "a part")
			if inParts {
				f.part("1/3", edit("replace", `[]`, `{"a":1}`))
			}
			if fault(f); inParts {
				f.part("3/3", edit("create", `["c"]`, `{"c":3}`))
			}
			f.holds("d", `{"old":1}`)
			f.lists("[]", "[d]")
			f.asks("[d]")
		})
	}
}

func TestADevicesOwnEditsAreSkippedWhereverTheyLie(t *testing.T) {
	f := newFixture(t)
	plain := func() {
		t.Helper()
		if change := f.change("d", `{"operation":"delete","target":"/"},{"operation":"delete","target":"/a","path":"/a"}`); change != nil {
			t.Fatalf("a copy gave %+v", change)
		}
	}
	plain()
	f.part("1/2", edit("replace", `[]`, `{"a":1}`))
	plain()
	f.part("2/2", edit("create", `["b"]`, `{"b":2}`))
	plain()
	f.change("d", edit("replace", `["a"]`, `{"a":3}`)) // It has the origin of the copies.
	f.give("d", edit("replace", `["b"]`, `{"b":4}`), stream.RepairHeader, "load")
	f.holds("d", `{"a":3,"b":4}`)
	f.asks("nothing")
}

func TestAnUnloadedDeviceIsMissingUntilItIsLoaded(t *testing.T) {
	f := newFixture(t)
	f.snapshot("d", `{"east":1}`)
	f.snapshot("d", `{}`, stream.StaleHeader, "unloaded")
	f.change("d", edit("create", `["a"]`, `{"a":1}`))
	f.holds("d", `{"a":1}`)
	f.lists("[d]", "[]")
	f.snapshot("d", `{"a":1,"b":2}`)
	// A notice on another partition may be read after the snapshot that has outdated it.
	f.tell(stream.Notice{Notice: stream.Synced, RequestID: "earlier", Missing: []string{"d"}}, 0, 1)
	f.lists("[]", "[]")
}

func TestADeviceThatHasLeftIsNotMissingByALateCopyOfSynced(t *testing.T) {
	f := newFixture(t)
	synced := stream.Notice{Notice: stream.Synced, RequestID: "first", Missing: []string{"d"}}
	f.tell(synced, 0)
	f.tell(stream.Notice{Notice: stream.DeviceRemoved, Handle: "d"}, 0)
	f.tell(synced, 1)
	f.lists("[]", "[]")
	synced.RequestID = "after it has joined again"
	f.tell(synced, 1, 0)
	f.lists("[d]", "[]")
}

func TestADeviceThatIsNoLongerSyncedStaysStaleAndIsNotAskedFor(t *testing.T) {
	f := newFixture(t)
	turnPlain := func() { f.tell(stream.Notice{Notice: stream.Gap, Handle: "d", Reason: stream.NotSynced}, 0) }
	// The mirror's first requests make the client synced, whatever it was before.
	turnPlain()
	f.snapshot("d", `{"a":1}`)
	f.start()
	f.lists("[]", "[]")

	turnPlain()
	f.asks("nothing")
	f.lists("[]", "[d]")
	f.snapshot("d", `{"a":2}`) // Somebody has asked for a resync.
	f.start()
	f.lists("[]", "[d]")
	f.change("d", edit("replace", `["a"]`, `{"a":3}`))
	f.lists("[]", "[]")

	turnPlain()
	f.tell(stream.Notice{Notice: stream.DeviceRemoved, Handle: "d"}, 0)
	f.lists("[]", "[]")
	f.holds("d", "nothing")
}

func TestSyncedCountsOnAllPartitionsForTheOwnRequestOrALaterOne(t *testing.T) {
	f := newFixture(t)
	f.accepted(subscription.Resync, "earlier", false)
	f.accepted(subscription.Resync, "own", true)
	f.accepted(subscription.Resync, "earlier", false) // a reply that a crash repeats
	f.synced("earlier", 0, 1)
	f.isAnswered(false)
	f.synced("own", 0)
	f.isAnswered(false)
	f.synced("later", 1) // It has overtaken its reply.
	f.isAnswered(false)
	f.accepted(subscription.Resync, "later", false)
	f.isAnswered(true)
}

func TestOfTwoCreatesOnlyTheFirstIsAnswered(t *testing.T) {
	f := newFixture(t)
	refused := subscription.Reply{ID: id, EventID: "modify", Refusal: &subscription.Refusal{Reason: subscription.UnknownID}}
	f.subscriptions[id].replied(refused, &subscription.Request{Kind: subscription.Modify})
	f.accepted(subscription.Create, "theirs", false)
	f.accepted(subscription.Create, "own", true)
	f.isAnswered(false)
	f.synced("theirs", 0, 1)
	f.isAnswered(true)
}

func TestAGapOfAllDevicesRemovesThoseThatTheResyncLacks(t *testing.T) {
	f := newFixture(t)
	for _, handle := range []string{"kept", "left", "unloaded"} {
		f.snapshot(handle, `{"n":1}`)
	}
	if told := f.tell(stream.Notice{Notice: stream.Gap, Reason: stream.Expired}, 0, 1); told != 1 {
		t.Fatalf("told of one gap %d times", told)
	}
	f.isAnswered(false)
	f.asks("all")
	f.accepted(subscription.Resync, "own", true)
	f.snapshot("kept", `{"n":2}`)
	if early := f.sweep(); early != nil {
		t.Fatalf("removed %v before the resync was answered", early)
	}
	f.tell(stream.Notice{Notice: stream.Synced, RequestID: "own", Missing: []string{"unloaded"}}, 0, 1)
	if got, want := f.sweep(), []Change{{Handle: "left", Removed: true}, {Handle: "unloaded", Removed: true}}; !reflect.DeepEqual(got, want) {
		t.Fatalf("swept %v, want %v", got, want)
	}
	if f.holds("kept", `{"n":2}`); !f.missing["unloaded"] || len(f.missing) != 1 {
		t.Fatalf("missing: %v", f.missing)
	}
	if f.snapshot("unloaded", `{}`); len(f.missing) != 0 {
		t.Fatalf("missing after its snapshot: %v", f.missing)
	}
}

func TestALastingFaultIsAskedAboutLessAndLessOften(t *testing.T) {
	f := newFixture(t)
	gap := func(handle string) {
		f.tell(stream.Notice{Notice: stream.Gap, Handle: handle, Reason: stream.TooLarge}, 0)
	}
	requests := 0
	for range 3600 {
		gap("bad")
		if due, _ := f.due(f.now); due != nil {
			requests++
		}
		f.now = f.now.Add(time.Second)
	}
	if requests != 65 { // seven whose waits double from 1 s, and then one a minute
		t.Fatalf("asked %d times in an hour", requests)
	}
	gap("other")
	f.asks("[other]")

	f.snapshot("bad", `{}`)
	f.now = f.now.Add(time.Hour)
	if f.asks("nothing"); f.stale["bad"] || !f.stale["other"] {
		t.Fatalf("stale: %v", f.stale)
	}
}

func TestAFailedResyncOfVeryManyDevicesRemovesNone(t *testing.T) {
	f := newFixture(t)
	f.snapshot("kept", `{"n":1}`)
	for i := range maxResyncTargets + 1 {
		f.gap(fmt.Sprint("d", i))
	}
	_, again := f.due(f.now)
	for _, handle := range again { // Mirror.resync does this when no reply comes.
		f.resyncs.want(handle)
	}
	f.sweep()
	f.holds("kept", `{"n":1}`)
	f.now = f.now.Add(time.Second)
	f.asks("all")
}
