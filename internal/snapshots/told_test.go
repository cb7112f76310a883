package snapshots

import (
	"testing"

	"github.com/cmrelay/cmrelay/internal/follow/golden"
)

func TestStoredFormats(t *testing.T) {
	golden.Check(t, "client.v1.json", clientRow{
		Subscriptions: map[string]subscriptionRow{"A-1": {Serial: "17", Synced: 8, Ended: true}}, TopicID: "0a", SourceID: "0b", Losses: 3,
	})
	golden.Check(t, "device.v1.json", deviceRow{Notified: []string{"A-1"}, Cut: 1 << 63, Epoch: 18, Load: 4, LoadSeen: 5, Request: 8, TooLarge: true})
}
