package deadletters

import (
	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/internal/routing"
)

// MissedBy tells the letters of what a client didn't get: its own copies, and events of the devices that it takes now.
func MissedBy(all *routing.Subscriptions, client string) func(Summary) bool {
	takes := all.TakenBy(client)
	return func(l Summary) bool {
		if l.Client != "" || l.Cause != deadletter.Unreadable && l.Cause != deadletter.Uncached {
			return l.Client == client
		}
		taken, synced := takes(l.Device)
		return synced || taken && l.Cause == deadletter.Unreadable // A plain client gets what the cache sets aside.
	}
}
