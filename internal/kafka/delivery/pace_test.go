package delivery

import (
	"testing"
	"time"
)

func TestTheBatchLimitFallsAfterTimeoutsAndRecoversOnSlowBrokers(t *testing.T) {
	w := &worker{group: &Group{cfg: GroupConfig{SessionTimeout: time.Hour}}, past: &history{batchLimit: roundBytes}}
	after := func(commits int, each time.Duration, committed bool) int {
		for range commits {
			w.opened = time.Now().Add(-each)
			w.adjustBatchLimit(committed)
		}
		return w.past.batchLimit
	}
	if got := after(20, 40*time.Minute, true); got != smallBatch {
		t.Errorf("after slow commits the limit is %d, want %d", got, smallBatch)
	}
	if got := after(20, time.Hour, false); got != 1 {
		t.Errorf("after timeouts the limit is %d, want one record", got)
	}
	if got := after(10, 20*time.Minute, true); got < smallBatch {
		t.Errorf("on slow brokers the limit stays at %d", got)
	}
	if got := after(10, time.Second, true); got != roundBytes {
		t.Errorf("after quick commits the limit is %d, want %d", got, roundBytes)
	}
}
