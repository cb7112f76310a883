package workload

import (
	"math"
	"time"
)

const delayStep = 100 * time.Microsecond

// Delays is a histogram of the times from when an event was due to be sent to when a copy was read.
type Delays struct {
	counts []int // by delayStep
	total  int
}

func (d *Delays) add(delay time.Duration) {
	step := int(max(delay, 0) / delayStep)
	if missing := step + 1 - len(d.counts); missing > 0 {
		d.counts = append(d.counts, make([]int, missing)...)
	}
	d.counts[step]++
	d.total++
}

// Quantile is the delay that a share q of the copies stayed under, to 0.1 ms. It is 0 without any.
func (d Delays) Quantile(q float64) time.Duration {
	left := int(math.Ceil(q * float64(d.total)))
	for step, count := range d.counts {
		if left -= count; left <= 0 {
			return time.Duration(step+1) * delayStep
		}
	}
	return 0
}
