package loss

import (
	"fmt"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka/topics"
)

// shownGaps keeps a deployment that lags for days from filling a screen.
const shownGaps = 5

// Describe says what was lost and when, for people.
func (l Loss) Describe(names topics.Names) string {
	when := "no replica has noticed yet"
	if !l.At.IsZero() {
		when = "noticed at " + l.At.UTC().Format(time.RFC3339)
	}
	switch {
	case l.Kind == TableLost && l.Topic == names.RegistryTable():
		return fmt.Sprintf("%s was deleted, and with it every subscription from before (%s)", l.Topic, when)
	case l.Kind == TableLost && l.Topic == names.DevicesTable():
		return fmt.Sprintf("%s was deleted, so no region or property takes the devices from before (%s)", l.Topic, when)
	case l.Kind == TableLost && l.Topic == names.ClientsTable():
		return fmt.Sprintf("%s was deleted, so the clients that were registered get nothing (%s)", l.Topic, when)
	case l.Kind == TableLost && l.Topic == names.SchemasTable():
		return fmt.Sprintf("%s was deleted, so lists' keys are guessed for the devices that had a schema (%s)", l.Topic, when)
	case l.Kind == TableLost:
		return fmt.Sprintf("%s was deleted, so data sync from before is off, and subscriptions from before to cm-handle ids or * may get nothing (%s)", l.Topic, when)
	case l.Kind == Truncated:
		return fmt.Sprintf("%s/%d lost its last records: offsets %d to %d, and any after them (%s)", l.Topic, l.Partition, l.From, l.To-1, when)
	case l.Kind == HeldExpired && l.HeldFor == "":
		return fmt.Sprintf("the cursors of %s/%d were lost, and with them the events that it held (%s)", l.Topic, l.Partition, when)
	case l.Kind == HeldExpired:
		return fmt.Sprintf("events held for %s expired: some of offsets %d to %d of %s/%d (%s)", l.HeldFor, l.From, l.To-1, l.Topic, l.Partition, when)
	case l.Kind == LateInventory && l.Ongoing:
		return fmt.Sprintf("since %s, events are matched against an inventory that lacks lifecycle events", l.Since.Format(time.RFC3339))
	case l.Kind == LateInventory:
		return fmt.Sprintf("from %s to %s, events were matched against an inventory that lacked lifecycle events", l.Since.Format(time.RFC3339), l.At.Format(time.RFC3339))
	case l.Kind == OffsetsReset && l.TakenBy != "":
		return fmt.Sprintf("%s read %s in cmrelay's group, so any events that it took were skipped (%s)", l.TakenBy, l.Topic, when)
	case l.Kind == OffsetsReset && l.TopicID != "":
		return fmt.Sprintf("%s was deleted and made again, so any events from offset %d of its partition %d were skipped (%s)", l.Topic, l.From, l.Partition, when)
	case l.Kind == OffsetsReset:
		return fmt.Sprintf("a reset of the group's offsets skipped events: offsets %d to %d of %s/%d (%s)", l.From, l.To-1, l.Topic, l.Partition, when)
	case l.Kind == SourceExpired:
		step := "forwarded"
		if l.Topic == names.CacheInput() {
			step = "cached"
		}
		what := fmt.Sprintf("%d events expired before they were", l.To-l.From)
		if l.To-l.From == 1 {
			what = "1 event expired before it was"
		}
		return fmt.Sprintf("%s %s: offsets %d to %d of %s/%d (%s)", what, step, l.From, l.To-1, l.Topic, l.Partition, when)
	}
	return fmt.Sprintf("%s in %s (%s)", l.Kind, l.Topic, when)
}

// Remedy says how to get a lost table's rows back.
func (l Loss) Remedy(names topics.Names) string {
	if l.Topic == names.DevicesTable() {
		return "import the devices again, or let --ncmp-url read them"
	}
	if l.Topic == names.ClientsTable() {
		return "register the clients again, as `cmrelay import` does"
	}
	if l.Topic == names.SchemasTable() {
		return "add the schemas again, as `cmrelay import` does"
	}
	return "send the create requests again, as `cmrelay import` does"
}

// Summary describes every lost table and the first few other losses, and counts the rest.
func Summary(losses []Loss, names topics.Names) []string {
	var tables, gaps []string
	var expired, others int64
	for _, l := range losses {
		switch {
		case l.LostRows(names):
			tables = append(tables, l.Describe(names))
		case len(gaps) < shownGaps:
			gaps = append(gaps, l.Describe(names))
		case l.Kind == OffsetsReset || l.Kind == Truncated || l.Kind == LateInventory:
			others++
		default:
			expired += l.To - l.From
		}
	}
	if expired > 0 {
		gaps = append(gaps, fmt.Sprintf("%d more events expired, which `cmrelay status -o json` lists", expired))
	}
	if others > 0 {
		gaps = append(gaps, fmt.Sprintf("`cmrelay status -o json` lists %d more of the kinds %s, %s and %s", others, OffsetsReset, Truncated, LateInventory))
	}
	return append(tables, gaps...)
}
