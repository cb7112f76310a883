package forward

import (
	"github.com/cmrelay/cmrelay/internal/stream"
	"github.com/cmrelay/cmrelay/internal/yang/match"
)

// gaps tells the clients with notices what they miss of the event at hand.
func (c *Copier) gaps(device match.Device, unreadable, withheld bool) (gaps []Copy) {
	incomplete := !unreadable && c.event.Incomplete()
	if !unreadable && !withheld && !incomplete {
		return nil
	}
	for client, ids := range c.subscriptions.Streams().Notified(string(c.handle)) {
		reason := stream.Unreadable
		switch {
		case unreadable, withheld && c.withholds(device.Only(client)):
		case incomplete:
			reason = stream.IncompleteUpdate
		default:
			continue
		}
		for _, record := range stream.Gaps(ids, string(c.handle), reason) {
			gaps = append(gaps, Copy{Topic: c.topic(client), Content: record, Value: record.Value, Hash: PartitionHash(c.source, c.handle)})
		}
	}
	return gaps
}

// withholds matches the event again for one client, because the counts don't say whose filter needed the unreadable edit.
func (c *Copier) withholds(device match.Device) bool {
	again := match.Matcher{OnlyClients: true}
	_, _ = again.Copies(device, &c.event, c.source.Value) // It was read a moment ago.
	return again.Counts.Withheld > 0
}
