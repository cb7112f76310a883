package loadtest

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/loadtest/workload"
)

// Paced is the result of steady traffic. A delay runs from when an event was due to be sent, so a
// sender that falls behind can't hide it, to when a client's copy was read.
type Paced struct {
	Rate          float64 // as sent, in events a second
	P50, P99, Max time.Duration
	Lag           int64 // events not yet committed when the sending ended
	Tally         workload.Tally
}

// Pace sends events at a rate until stop says so, and verifies their copies as they come.
func (r *Run) Pace(ctx context.Context, rate int, stop func(elapsed time.Duration) bool) (Paced, error) {
	if _, err := r.Verify(ctx); err != nil {
		return Paced{}, err
	}
	r.verifier.TakeDelays()
	start, sent := time.Now(), 0
	for !stop(time.Since(start)) && r.failure.Load() == nil && kafka.Sleep(ctx, time.Millisecond) {
		// Events go in batches of a millisecond's worth, and each batch's delays count from when it was due.
		for due := int(time.Since(start).Seconds() * float64(rate)); sent < due && ctx.Err() == nil; {
			count := min(due-sent, 1+rate/1000)
			r.send(ctx, count, start.Add(time.Duration(float64(sent)/float64(rate)*float64(time.Second))))
			sent += count
		}
		r.report(func() string {
			return fmt.Sprintf("sending %d events/s: %d sent, %d copies on their way", rate, sent, r.verifier.Tally().Lost)
		})
	}
	if err := r.flush(ctx); err != nil {
		return Paced{}, err
	}
	paced := Paced{Rate: float64(sent) / time.Since(start).Seconds(), Lag: int64(r.sent)}
	committed, _ := r.fixture.admin.FetchOffsets(ctx, r.fixture.Names.Group) // if this fails, every event counts as lag
	committed.Each(func(o kadm.OffsetResponse) { paced.Lag -= max(0, o.At) })

	var err error
	paced.Tally, err = r.Verify(ctx)
	delays := r.verifier.TakeDelays()
	paced.P50, paced.P99, paced.Max = delays.Quantile(0.5), delays.Quantile(0.99), delays.Quantile(1)
	return paced, err
}

// For stops Pace after a time.
func For(d time.Duration) func(time.Duration) bool {
	return func(elapsed time.Duration) bool { return elapsed >= d }
}
