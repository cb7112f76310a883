package stream

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/internal/subscription"
)

func askFor(s *Sync, targets ...string) int64 {
	s.AskSnapshots(subscription.Request{}, 0, time.UnixMilli(1), targets == nil, targets)
	return s.Number
}

func wantNumbers(t *testing.T, s Sync, want map[string]int64) {
	t.Helper()
	if got := s.Snapshots.Numbers(); !maps.Equal(got, want) {
		t.Fatalf("the requests are %v, want %v", got, want)
	}
}

func TestARequestForOneDeviceNeverRenumbersTheOthers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var s Sync
	want := map[string]int64{}
	for range 2000 {
		before, last := s, maps.Clone(want)
		switch target := fmt.Sprint("CH-", random.IntN(8)); random.IntN(10) {
		case 0:
			want = map[string]int64{subscription.AnyTarget: askFor(&s)}
		case 1:
			served := s.Number - random.Int64N(6)
			s = s.Without(Served{Snapshots: served})
			maps.DeleteFunc(want, func(_ string, number int64) bool { return number <= served })
		case 2:
			s.AskReplay(subscription.Request{}, 0, time.UnixMilli(1))
		case 3: // New terms ask for no snapshots of their own.
			askFor(&s, []string{}...)
		default:
			want[target] = askFor(&s, target)
		}
		wantNumbers(t, s, want)
		wantNumbers(t, before, last) // The tables share a stored Sync between goroutines.
	}
}

func TestARequestForPartitionsStaysUntilItIsServed(t *testing.T) {
	var s Sync
	ask := func(partitions ...int32) int64 {
		s.AskSnapshots(subscription.Request{Partitions: partitions}, 0, time.UnixMilli(1), false, nil)
		return s.Number
	}
	first, device := ask(0, 1), askFor(&s, "CH-1")
	before := s
	second := ask(1, 2)
	wantNumbers(t, s, map[string]int64{"CH-1": device})
	for _, c := range []struct {
		sync Sync
		want map[int32]int64
	}{
		{s.Without(Served{Snapshots: first}), map[int32]int64{1: second, 2: second}},
		{s.Without(Served{Snapshots: second}), nil},
		{s, map[int32]int64{0: first, 1: second, 2: second}},
		{before, map[int32]int64{0: first, 1: first}},
	} {
		if got := c.sync.Snapshots.ByPartition(); !maps.Equal(got, c.want) {
			t.Errorf("the requests are %v, want %v", got, c.want)
		}
	}
	if askFor(&s); s.Snapshots.Partitions != nil {
		t.Errorf("a request for all leaves %v", s.Snapshots.Partitions)
	}
}

func TestTooManyTargetsBecomeARequestForAll(t *testing.T) {
	var s Sync
	var targets []string
	for i := range maxSyncTargets {
		targets = append(targets, fmt.Sprint("CH-", i))
	}
	if askFor(&s, targets...); s.Snapshots.All {
		t.Fatal("all devices are asked for, within the limit")
	}
	number := askFor(&s, "one more")
	wantNumbers(t, s, map[string]int64{subscription.AnyTarget: number})
}

func TestAReplayTakesInOneThatIsNotServed(t *testing.T) {
	var s Sync
	replay := func(from int64) int64 {
		s.AskReplay(subscription.Request{From: time.Unix(from, 0)}, 0, time.Unix(100, 0))
		return s.Number
	}
	first, second := replay(10), replay(20)
	if s = s.Without(Served{Snapshots: second, Replay: first}); s.Replay == nil || *s.Replay != (Replay{second, time.Unix(10, 0)}) {
		t.Fatalf("the replay is %+v", s.Replay)
	}
	if s = s.Without(Served{Replay: second}); s.Pending() {
		t.Errorf("%+v is left", s)
	}
	if third := replay(20); third <= second || !s.Replay.From.Equal(time.Unix(20, 0)) {
		t.Errorf("after %d, the next replay is %+v", second, s.Replay)
	}
}
