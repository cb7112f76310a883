package device

import (
	"crypto/rand"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
)

// heartbeats says when subscriptions are to be told "current". A new announcer tells all of them at once.
type heartbeats struct {
	due map[string]time.Time // by subscription
	// wake is the earliest time at which a question is to be asked, or zero.
	wake time.Time
}

func (h *heartbeats) isDue() bool { return !h.wake.IsZero() && !time.Now().Before(h.wake) }

// tellCurrent writes the "current" that all partitions have answered for, or asks them when the next is due. While one
// doesn't answer, the client hears nothing, and that is how it knows.
func (a *announcer) tellCurrent(out output, client string, subscriptions []stream.Subscription, wasDue map[string]time.Time) {
	key, now := questionKey{client, true}, time.Now()
	q := a.questions[key]
	var due []stream.Subscription
	for _, s := range subscriptions {
		if !s.Notified() || s.Options.Heartbeat == 0 {
			continue
		}
		at := wasDue[s.ID]
		if q == nil && !now.Before(at) {
			if due, at = append(due, s), at.Add(time.Duration(s.Options.Heartbeat)); at.Before(now) {
				at = now.Add(time.Duration(s.Options.Heartbeat))
			}
		}
		if a.heartbeats.due[s.ID] = at; q == nil && (a.heartbeats.wake.IsZero() || at.Before(a.heartbeats.wake)) {
			a.heartbeats.wake = at
		}
	}
	if due != nil {
		q = &asked{question: question{client, rand.Text(), true}, subscriptions: due, answers: map[int32]answer{}}
		a.questions[key] = q
	}
	if q == nil || !a.answered(q) {
		return
	}
	for _, s := range q.subscriptions {
		// The answers say nothing of terms that came after the question.
		if slices.ContainsFunc(subscriptions, func(now stream.Subscription) bool {
			return now.ID == s.ID && now.Serial == s.Serial && now.Sync.Number == s.Sync.Number && now.Notified()
		}) {
			notice := q.notice(stream.Current, s)
			notice.Missing, notice.Stale = nil, nil
			out.broadcast(notice)
		}
	}
	q.told, a.due, a.busy = true, true, true
}
