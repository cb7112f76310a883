package mirror

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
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
	// ordered is the last order that asks has seen.
	ordered order
}

func newFixture(t *testing.T) *fixture { return holding(t, 0, 1) }

func holding(t *testing.T, numbers ...int32) *fixture {
	s := newState([]string{id}, slog.New(slog.DiscardHandler))
	s.topic, s.placed = shape{"t", 2}, true
	for _, number := range numbers {
		s.hold(s.newPartition(number))
		s.held[number].next = 0
	}
	return &fixture{state: s, t: t, now: time.Unix(1000, 0)}
}

// on gives the first cm-handles of one of two partitions.
func on(partition int32, count int) (handles []string) {
	for i := 0; len(handles) < count; i++ {
		if handle := fmt.Sprint("d", i); stream.PartitionOf([]byte(handle), 2) == partition {
			handles = append(handles, handle)
		}
	}
	return handles
}

func (f *fixture) next(record *kafka.Record, partition int32) (*Change, *stream.Notice) {
	record.Partition, record.Offset, record.Timestamp = partition, f.held[partition].next, f.now
	return f.record(record)
}

// give passes on a record with some edits, and with headers as names and values in turn.
func (f *fixture) give(handle, edits string, headers ...string) *Change {
	change, _ := f.next(recordOf(handle, edits, headers...), f.home(handle).number)
	return change
}

func recordOf(handle, edits string, headers ...string) *kafka.Record {
	return &kafka.Record{Key: []byte(handle), Headers: stream.Headers("test", stream.EventType, headers...), Value: body(edits)}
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
	if got, want := fmt.Sprint(f.list((*partition).missing), f.list((*partition).stale)), missing+" "+stale; got != want {
		f.t.Fatalf("missing and stale are %s, want %s", got, want)
	}
}

// tell gives a notice on some partitions or on its device's, and counts how often the mirror passes it on.
func (f *fixture) tell(notice stream.Notice, partitions ...int32) (told int) {
	if notice.Subscription = id; notice.Handle != "" {
		partitions = []int32{f.home(notice.Handle).number}
	}
	for _, partition := range partitions {
		if _, passed := f.next(notice.Record(), partition); passed != nil {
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
	if f.ordered = f.due(f.now); len(f.ordered.taken) > 0 {
		switch request := f.ordered.requests(id)[0]; {
		case request.Partitions != nil:
			got = fmt.Sprint("partitions ", request.Partitions)
		case request.Terms != nil:
			got = fmt.Sprint(request.Terms.Targets())
		default:
			got = "all"
		}
		f.ordered.done(false)
	}
	if got != want {
		f.t.Fatalf("asks for %s, want %s", got, want)
	}
}

func (f *fixture) isAnswered(want bool) {
	f.t.Helper()
	if f.all((*partition).answered) != want {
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
	own := f.home("d").number
	f.tell(synced, own)
	f.tell(stream.Notice{Notice: stream.DeviceRemoved, Handle: "d"})
	f.tell(synced, 1-own)
	f.lists("[]", "[]")
	synced.RequestID = "after it has joined again"
	f.tell(synced, 1, 0)
	f.lists("[d]", "[]")
}

func TestADeviceThatIsNoLongerSyncedStaysStaleAndIsNotAskedFor(t *testing.T) {
	f := newFixture(t)
	turnPlain := func() { f.tell(stream.Notice{Notice: stream.Gap, Handle: "d", Reason: stream.NotSynced}) }
	// The mirror's first requests make the client synced, whatever it was before.
	turnPlain()
	f.snapshot("d", `{"a":1}`)
	f.start(true)
	f.lists("[]", "[]")

	turnPlain()
	f.asks("nothing")
	f.lists("[]", "[d]")
	f.snapshot("d", `{"a":2}`) // Somebody has asked for a resync.
	f.start(true)
	f.lists("[]", "[d]")
	f.change("d", edit("replace", `["a"]`, `{"a":3}`))
	f.lists("[]", "[]")

	turnPlain()
	f.tell(stream.Notice{Notice: stream.DeviceRemoved, Handle: "d"})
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

func TestASyncedForAnUnknownRequestIsAskedForAgain(t *testing.T) {
	f := newFixture(t)
	f.accepted(subscription.Resync, "own", true)
	f.synced("an operator's", 0, 1)
	f.asks("nothing")
	f.now = f.now.Add(patience)
	f.asks("[]")
	f.now = f.now.Add(time.Hour)
	f.asks("nothing")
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
	f.lists("[]", "[left unloaded]")
	if early := f.sweep(f.now); early != nil {
		t.Fatalf("removed %v before the resync was answered", early)
	}
	f.tell(stream.Notice{Notice: stream.Synced, RequestID: "own", Missing: []string{"unloaded"}}, 0, 1)
	if got, want := handlesOf(f.sweep(f.now)), []string{"left", "unloaded"}; !slices.Equal(got, want) {
		t.Fatalf("swept %v, want %v", got, want)
	}
	f.holds("kept", `{"n":2}`)
	f.lists("[unloaded]", "[]")
	f.snapshot("unloaded", `{}`)
	f.lists("[]", "[]")
}

func handlesOf(changes []Change) (handles []string) {
	for _, change := range changes {
		handles = append(handles, change.Handle)
	}
	slices.Sort(handles)
	return handles
}

func TestALastingFaultIsAskedAboutLessAndLessOften(t *testing.T) {
	f := newFixture(t)
	gap := func(handle string) {
		f.tell(stream.Notice{Notice: stream.Gap, Handle: handle, Reason: stream.TooLarge})
	}
	requests := 0
	for range 3600 {
		gap("bad")
		if f.due(f.now).snapshots() {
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
	f.asks("nothing")
	f.lists("[]", "[other]")
}

func TestAFailedResyncOfVeryManyDevicesRemovesNone(t *testing.T) {
	f := newFixture(t)
	f.snapshot("kept", `{"n":1}`)
	for i := range 2 * maxResyncTargets {
		f.home(fmt.Sprint("d", i)).gap(fmt.Sprint("d", i))
	}
	failed := f.due(f.now)
	f.sweep(f.now)
	failed.done(true)
	f.sweep(f.now)
	f.holds("kept", `{"n":1}`)
	f.now = f.now.Add(time.Second)
	f.asks("all")
}

func TestAGapOnOnePartitionWaitsAMomentForTheOthers(t *testing.T) {
	f := newFixture(t)
	f.tell(stream.Notice{Notice: stream.Gap, Reason: stream.Expired}, 1)
	f.asks("nothing")
	f.now = f.now.Add(patience)
	f.asks("partitions [1]")
}

func TestAnInstanceAnswersOnlyForItsOwnPartitions(t *testing.T) {
	f := holding(t, 0)
	own, others := on(0, 3), on(1, 3)
	f.snapshot(own[0], `{}`)
	f.accepted(subscription.Resync, "first", true)
	f.tell(stream.Notice{Notice: stream.Synced, RequestID: "first", AsOf: f.in(1), Missing: []string{own[1], others[1]}, Stale: []string{others[0]}}, 0)
	f.lists(fmt.Sprint(own[1:2]), "[]")
	f.tell(stream.Notice{Notice: stream.Current, AsOf: f.in(2), MissingCount: 2, StaleCount: 1}, 0)
	f.checksLater(false)
	f.isAsOf(f.in(2))

	gained := f.newPartition(1)
	gained.skipTo(7)
	f.hold(gained)
	f.isAsOf(time.Time{})
	f.asks("partitions [1]")
	f.accepted(subscription.Resync, "second", true)
	f.snapshot(others[0], `{}`)
	f.tell(stream.Notice{Notice: stream.Synced, RequestID: "second", AsOf: f.in(3), Missing: []string{own[1]}}, 0, 1)
	f.isAsOf(f.in(3))

	if released := f.keepOnly([]int32{1}, f.now); len(released) != 1 || released[0].Handle != own[0] || !released[0].Released {
		t.Fatalf("released %+v", released)
	}
	f.holds(own[0], "nothing")
	f.lists("[]", "[]")
	f.tell(stream.Notice{Notice: stream.Current, AsOf: f.in(4), MissingCount: 2}, 1) // The new one may be ours.
	f.checksLater(true)
}

func TestATopicThatGrowsKeepsItsTreesUntilTheyAreReloaded(t *testing.T) {
	f := newFixture(t)
	handles := slices.Concat(on(0, 4), on(1, 4))
	for _, handle := range handles {
		f.snapshot(handle, `{"n":1}`)
	}
	if released := f.reshape(shape{"t", 3}, []int32{0, 1, 2}, f.now); released != nil {
		t.Fatalf("released %v", released)
	}
	for _, p := range f.held {
		p.skipTo(100)
	}
	f.lists("[]", fmt.Sprint(slices.Sorted(slices.Values(handles))))
	f.asks("all")
	f.accepted(subscription.Resync, "own", true)
	// cmrelay has yet to learn of the third partition.
	for _, handle := range handles {
		f.next(recordOf(handle, edit("replace", `[]`, `{"n":2}`), stream.SnapshotHeader, "1/1"), (f.home(handle).number+1)%3)
		f.holds(handle, `{"n":1}`)
	}
	f.tell(stream.Notice{Notice: stream.Synced, RequestID: "own", Partitions: 2}, 0, 1)
	if removed := f.sweep(f.now); removed != nil {
		t.Fatalf("removed %v", removed)
	}
	f.asks("[]")
}

func TestASnapshotThatAnotherMirrorAskedForIsNoChange(t *testing.T) {
	f := newFixture(t)
	f.snapshot("d", `{"b":[{"k":1},{"k":2}]}`)
	f.change("d", edit("create", `["a"]`, `{"a":{"n":1}}`))
	for tree, differs := range map[string]bool{
		`{"a":{"n":1},"b":[{"k":1},{"k":2}]}`: false, `{"a":{"n":1},"b":[{"k":2},{"k":1}]}`: true, `{"a":{"n":"1"},"b":[{"k":1},{"k":2}]}`: true,
		`{"a":{"m":1},"b":[{"k":1},{"k":2}]}`: true, `{"a":[],"b":[{"k":1},{"k":2}]}`: true, `{"b":[{"k":1},{"k":2}]}`: true,
	} {
		held := f.home("d").devices["d"]
		if change := f.snapshot("d", tree); (change != nil) != differs {
			t.Errorf("%s gives %+v", tree, change)
		}
		f.home("d").devices["d"] = held
	}
}

func TestAChangeHasItsTimeAndAlternateID(t *testing.T) {
	f := newFixture(t)
	f.snapshot("d", `{"n":0}`)
	for ceTime, want := range map[string]time.Time{
		"2026-01-05T10:00:00.5+01:00": time.Date(2026, 1, 5, 9, 0, 0, 5e8, time.UTC), "yesterday": time.UnixMilli(77), "9999-12-31T23:59:59-01:00": time.UnixMilli(77),
	} {
		change := f.give("d", edit("replace", `["n"]`, `{"n":1}`), "ce_time", ceTime, stream.OriginHeader, "0/5/77/d", stream.AlternateIDHeader, "/ME=1")
		if !change.Time.Equal(want) || change.AlternateID != "/ME=1" {
			t.Errorf("%s gives %+v", ceTime, change)
		}
	}
}

func TestAPathForManyNodesIsRefused(t *testing.T) {
	f := newFixture(t)
	f.snapshot("d", `{"site":{"cell":[{"id":"a//b","pci":1}]}}`)
	for _, many := range []string{"//cell", " //site", "/site//pci", "/site/*", "/site|/other"} {
		if got, err := f.read("d", many); err == nil || errors.Is(err, ErrNotFound) || strings.Contains(many, "//") && !strings.Contains(err.Error(), "many nodes") {
			t.Errorf("%s gives %s, %v", many, got, err)
		}
	}
	if got, err := f.read("d", "/site/cell[id='a//b']/pci"); err != nil || string(got) != `{"pci":1}` {
		t.Errorf("slashes in a key give %s, %v", got, err)
	}
}
