package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/yang/difference/differencetest"
)

// follower applies a synced client's topic in order, by the edits' paths alone, and refuses what doesn't fit exactly.
// It keeps what it held after each record, for the checker. The recorder guards it.
type follower struct {
	// client has the subscriptions in all their versions, and the plain copies.
	*client
	grant     part
	oldValues bool
	// ids is how many subscriptions the client has at a time.
	ids int
	// heartbeat is set for the client whose notices are checked.
	heartbeat   bool
	currentAsOf [clientPartitions]time.Time

	devices  [handleCount]followed
	ended    map[int32][]string // the subscriptions that have ended, by partition
	emptied  int                // counts how often all trees of a partition were dropped
	steps    [handleCount][]step
	refused  []string
	parts    int // counts the later parts of snapshots
	claims   []claim
	repaired int // counts those notices
}

// followed is what a follower has of one device.
type followed struct {
	tree      *differencetest.Client // nil before a snapshot
	held      content
	partition int32
	// part and parts are those of the latest snapshot, and snapshotAt is when it was complete.
	part, parts int
	snapshotAt  time.Time
	// broken is set after a refusal, so that one fault is one finding. The next snapshot clears it.
	broken bool
}

type stepKind string

const (
	snapshotStep stepKind = "snapshot"
	changeStep   stepKind = "change"
	repairStep   stepKind = "repair"
	// lateCopyStep is a plain copy that came while the follower had a tree.
	lateCopyStep stepKind = "plain copy"
)

// step is a record, or a whole snapshot.
type step struct {
	kind          stepKind
	event         int
	origin        string
	before, after content
	seen          time.Time
}

// restart forgets the trees, as a client does whose topic was made again.
func (f *follower) restart() {
	f.devices, f.ended, f.emptied = [handleCount]followed{}, map[int32][]string{}, f.emptied+clientPartitions
}

func (f *follower) take(record *kgo.Record, seen time.Time) {
	handle := handleOf(string(record.Key))
	var err error
	switch {
	case harness.Header(record, "ce_type") == "org.cmrelay.notice":
		err = f.takeNotice(record, handle, seen)
	case handle < 0:
		err = errors.New("there is no such device")
	default:
		err = f.takeEdits(record, handle, seen)
	}
	if err == nil || handle >= 0 && f.devices[handle].broken {
		return
	}
	if handle >= 0 {
		f.devices[handle] = followed{broken: true}
	}
	f.refused = append(f.refused, fmt.Sprintf("%s at %s, %s, record %d/%d with the origin %q: %.600v",
		f.name, clock(seen), record.Key, record.Partition, record.Offset, harness.Header(record, "cmrelay-origin"), err))
}

func (f *follower) takeNotice(record *kgo.Record, handle int, seen time.Time) error {
	var body struct {
		Data struct {
			Notice, Reason, SubscriptionID string
			AsOf                           time.Time
			Missing                        []string
			Stale                          any // true in a gap, and a list in a "synced"
			MissingCount, StaleCount       int
		}
	}
	if err := json.Unmarshal(record.Value, &body); err != nil {
		return err
	}
	switch notice := body.Data; {
	case handle >= 0 && f.devices[handle].part < f.devices[handle].parts:
		return errors.New("a notice came between the parts of a snapshot")
	case handle >= 0 && notice.Notice == "device-removed",
		handle >= 0 && notice.Reason == "not-synced" && slices.ContainsFunc(f.subscriptions, func(s *subscription) bool { return !s.synced }):
		f.devices[handle] = followed{}
	case handle >= 0 && notice.Notice == "repaired":
		f.repaired++
	case handle >= 0 && notice.Notice == "gap" && explainsGap(notice.Reason, handle):
	case handle >= 0:
		return fmt.Errorf("nothing explains the notice %s", record.Value)
	case notice.Notice == "ended":
		f.end(record.Partition, notice.SubscriptionID)
	case f.heartbeat && (notice.Notice == "synced" || notice.Notice == "current"):
		if notice.Notice == "current" {
			f.currentAsOf[record.Partition] = notice.AsOf
		}
		if stale, _ := notice.Stale.([]any); len(stale)+len(notice.Missing)+notice.StaleCount+notice.MissingCount == 0 {
			f.claims = append(f.claims, claim{notice.Notice, notice.SubscriptionID, record.Partition, notice.AsOf, seen, f.contents(time.Time{})})
		}
	}
	return nil
}

// explainsGap reports whether the run does anything to a device that gives this reason.
func explainsGap(reason string, handle int) bool {
	switch reason {
	case "unreadable":
		return watchedHandles.has(handle)
	case "modules-upgraded":
		return handle < fixedDevices
	case "changed-during-load": // Only a schema makes edits unsafe to repeat. A corrupt event counts too.
		return hasSchema(handle) || watchedHandles.has(handle)
	case "guessed-keys": // The first load may come before the schema.
		return hasSchema(handle)
	}
	return reason == "expired" || reason == "late-inventory"
}

// end drops a partition's trees with the last subscription.
func (f *follower) end(partition int32, id string) {
	if !slices.Contains(f.ended[partition], id) {
		f.ended[partition] = append(f.ended[partition], id)
	}
	if len(f.ended[partition]) < f.ids {
		return
	}
	delete(f.ended, partition)
	f.emptied++
	for handle, d := range f.devices {
		if d.partition == partition {
			f.devices[handle] = followed{}
		}
	}
}

func (f *follower) takeEdits(record *kgo.Record, handle int, seen time.Time) error {
	edits, exact, err := editsOf(record)
	if err != nil {
		return err
	}
	d := &f.devices[handle]
	s := step{kind: changeStep, event: harness.ID(record), origin: harness.Header(record, "cmrelay-origin"), before: d.held, seen: seen}
	if !exact {
		f.arrivals = append(f.arrivals, arrivalOf(withoutOwnHeaders(record), seen))
		if s.kind = lateCopyStep; d.tree != nil {
			f.steps[handle] = append(f.steps[handle], s)
		}
		return nil
	}
	var number, parts int
	_, _ = fmt.Sscanf(harness.Header(record, "cmrelay-snapshot"), "%d/%d", &number, &parts) // Both stay 0 for any other record.
	if parts > 0 {
		s.kind = snapshotStep
	} else if harness.Header(record, "cmrelay-repair") == "load" {
		s.kind = repairStep
	}
	switch unfinished := d.part < d.parts; {
	case (s.kind == changeStep) != (s.origin != ""):
		return errors.New("a change must have an origin, and no other record may")
	case unfinished && (number != d.part+1 || parts != d.parts):
		return fmt.Errorf("part %d/%d of a snapshot is not followed by the next", d.part, d.parts)
	case unfinished:
		d.part++
		f.parts++
	case number == 1:
		allOrdered := func([]string) bool { return true }
		*d = followed{tree: &differencetest.Client{Ordered: allOrdered, OldValues: f.oldValues}, partition: record.Partition, part: 1, parts: parts}
	case number > 1 || d.tree == nil:
		return fmt.Errorf("a %s came, and no start of a snapshot before it", s.kind)
	}
	if err := d.tree.ApplyAll(edits); err != nil || d.part < d.parts {
		return err
	}
	if d.held, err = contentOf(handle, d.tree.JSON()); err != nil {
		return err
	}
	if s.after = d.held; s.kind == snapshotStep {
		d.snapshotAt = seen
	} else if s.after == s.before {
		return errors.New("it changes nothing")
	}
	f.steps[handle] = append(f.steps[handle], s)
	return nil
}

// editsOf gives a record's array of edits, and whether they have paths.
func editsOf(record *kgo.Record) (array json.RawMessage, exact bool, err error) {
	array = record.Value
	for name := range strings.FieldsSeq("data push-change-update datastore-changes ietf-yang-patch:yang-patch edit") {
		var members map[string]json.RawMessage
		if err := json.Unmarshal(array, &members); err != nil {
			return nil, false, err
		}
		array = members[name]
	}
	var edits []differencetest.Edit
	if err := json.Unmarshal(array, &edits); err != nil || len(edits) == 0 {
		return nil, false, errors.Join(errors.New("it has no edits"), err)
	}
	return array, edits[0].Path != nil, nil
}

// withoutOwnHeaders is a copy as a client without notices would get it.
func withoutOwnHeaders(record *kgo.Record) *kgo.Record {
	headers := slices.DeleteFunc(slices.Clone(record.Headers), func(h kgo.RecordHeader) bool { return strings.HasPrefix(h.Key, "cmrelay-") })
	return &kgo.Record{Key: record.Key, Headers: headers, Value: record.Value}
}

// contents gives the trees whose snapshots came after a time.
func (f *follower) contents(since time.Time) (all [handleCount]content) {
	for handle, d := range f.devices {
		if d.snapshotAt.After(since) {
			all[handle] = d.held
		}
	}
	return all
}
