package replica

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// onThrottle counts each delay that a broker imposes, and logs one a minute.
func (r *Replica) onThrottle() kafka.ThrottleHook {
	logging := &rate.Sometimes{Interval: time.Minute}
	return func(delay time.Duration) {
		r.metrics.Throttled(delay)
		logging.Do(func() {
			r.log.Warn("the brokers throttle cmrelay, so it slows down: raise its quota", "delay", delay.String())
		})
	}
}
