package stream

import (
	"time"

	"github.com/cmrelay/cmrelay/internal/subscription"
)

// Subscription is one that has notices or has asked for a resync. It may be over.
type Subscription struct {
	ID      string
	Serial  string
	Created time.Time
	Options subscription.Options
	Sync    Sync
	// Ended is set if it is over.
	Ended Reason
}

// Notified reports whether it is live and gets notices.
func (s Subscription) Notified() bool { return s.Ended == "" && s.Options.Notified() }
