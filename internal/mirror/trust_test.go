package mirror

import (
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

// withDevices gives a started mirror.
func withDevices(t *testing.T, handles ...string) *fixture {
	f := newFixture(t)
	for _, handle := range handles {
		f.snapshot(handle, `{}`)
	}
	f.start(true)
	return f
}

func (f *fixture) staleGap(handle string, partitions ...int32) {
	f.tell(stream.Notice{Notice: stream.Gap, Handle: handle, Reason: stream.Expired, StaleGap: true}, partitions...)
}

func (f *fixture) repaired(handle string) {
	f.tell(stream.Notice{Notice: stream.Repaired, Handle: handle})
}

// current gives a heartbeat as of some seconds from now.
func (f *fixture) current(seconds, staleCount int) {
	f.tell(stream.Notice{Notice: stream.Current, AsOf: f.in(seconds), StaleCount: staleCount}, 0, 1)
}

func (f *fixture) syncedWith(seconds int, stale ...string) {
	f.tell(stream.Notice{Notice: stream.Synced, RequestID: "any", AsOf: f.in(seconds), Stale: stale}, 0, 1)
}

func (f *fixture) in(seconds int) time.Time { return f.now.Add(time.Duration(seconds) * time.Second) }

func (f *fixture) checksLater(want bool) {
	f.t.Helper()
	f.checkIfUnsure(f.now)
	f.asks("nothing")
	f.checkIfUnsure(f.now.Add(checkDelay))
	f.asks(map[bool]string{true: "[]", false: "nothing"}[want])
}

func (f *fixture) isAsOf(want time.Time) {
	f.t.Helper()
	if f.sweep(f.now); !oldest(f.partitions()).Equal(want) {
		f.t.Fatalf("as of %v, want %v", oldest(f.partitions()), want)
	}
}

func TestOnlyADevicesOwnRecordsEndItsOwnStaleGap(t *testing.T) {
	f := withDevices(t, "a", "b")
	f.staleGap("a")
	f.staleGap("b")
	f.snapshot("c", `{}`, stream.StaleHeader, "expired")
	f.current(5, 0)
	f.syncedWith(6)
	f.lists("[]", "[a b c]")
	f.asks("nothing")
	f.checksLater(false)
	f.repaired("a")
	f.snapshot("b", `{}`)
	f.tell(stream.Notice{Notice: stream.DeviceRemoved, Handle: "c"})
	f.lists("[]", "[]")

	f.change("a", `{"b":`)
	f.repaired("a") // It brings no snapshot.
	f.lists("[]", "[a]")
}

func TestAStaleGapForAllCountsOnEachDevicesOwnPartition(t *testing.T) {
	f := withDevices(t, "a", "b")
	own := f.home("a").number
	f.staleGap("", own)
	f.repaired("a")
	f.staleGap("", 1-own)
	f.lists("[]", "[b]")
	f.asks("nothing")
}

func TestARepairThatOvertakesANoticeLeavesItsDeviceStaleUntilALaterReport(t *testing.T) {
	f := withDevices(t, "a", "b")
	f.repaired("a")
	f.staleGap("", 0, 1)
	f.current(-1, 0) // It was made before the loss.
	f.current(1, 1)
	f.lists("[]", "[a b]")
	f.checksLater(true)
	f.syncedWith(2, "b")
	f.lists("[]", "[b]")
	f.checksLater(false)

	f.repaired("b")
	f.syncedWith(3, "b")
	f.lists("[]", "[b]")
	f.current(4, 0)
	f.lists("[]", "[]")

	// A heartbeat counts a device that the mirror doesn't know to be stale.
	f.current(5, 1)
	f.checksLater(true)
	f.syncedWith(6, "a")
	f.lists("[]", "[a]")
}

func TestAsOfNeedsEveryPartitionAndStandsStillDuringAResync(t *testing.T) {
	f := withDevices(t, "a")
	is := f.isAsOf
	f.tell(stream.Notice{Notice: stream.Current, AsOf: f.in(1)}, 0)
	is(time.Time{})
	f.tell(stream.Notice{Notice: stream.Current, AsOf: f.in(2)}, 0)
	f.tell(stream.Notice{Notice: stream.Current, AsOf: f.in(1)}, 1)
	is(f.in(1))
	f.tell(stream.Notice{Notice: stream.Gap, Reason: stream.TopicRecreated}, 0, 1)
	f.current(3, 0)
	f.asks("all")
	f.accepted(subscription.Resync, "any", true)
	f.current(4, 0)
	is(f.in(1))
	f.syncedWith(5)
	is(f.in(5))
}
