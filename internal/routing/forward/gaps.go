package forward

import (
	"slices"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/yang/match"
)

// gaps tells the plain clients with notices what they miss of the event at hand.
func (c *Copier) gaps(unreadable, withheld bool) (gaps []Copy) {
	incomplete := !unreadable && c.event.Incomplete()
	if !unreadable && !withheld && !incomplete {
		return nil
	}
	handle := c.resolved.Handle
	device := c.subscriptions.Streams().Device(string(handle))
	for _, r := range device.Recipients {
		reason := stream.Unreadable
		switch {
		case r.Notified == nil || slices.Contains(c.resolved.Synced, r.Client):
			continue
		case unreadable, withheld && c.withholds(c.resolved.Only(r.Client)):
		case incomplete:
			reason = stream.IncompleteUpdate
		default:
			continue
		}
		for _, record := range (stream.Device{Handle: string(handle), AlternateID: device.AlternateID}).Notice(stream.Gap, reason, r.Notified) {
			gaps = append(gaps, Copy{Topic: c.topic(r.Client), Content: record, Value: record.Value, Hash: PartitionHash(c.source, handle)})
		}
	}
	return gaps
}

// withholds matches the event again for one client, because the counts don't say whose filter needed the unreadable edit.
func (c *Copier) withholds(device match.Device) bool {
	again := match.Matcher{OnlyClients: true}
	_, _ = again.Copies(device, &c.event, c.source.Value) // It was read a moment ago.
	return undecided(again.Counts) > 0
}

// undecided counts the edits that a filter may take, but that could not be read or compared with its keys.
func undecided(counts match.Counts) int { return counts.Withheld + counts.KeyMismatches }
