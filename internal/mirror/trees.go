package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/kafka"
)

// Change says that a device's tree is different now.
type Change struct {
	Handle, AlternateID string
	Time                time.Time
	// Edits is nil for a snapshot and for a removal.
	Edits   []Edit
	Removed bool
	// Restored is set for a snapshot that comes from the store, and Released for a removal that leaves the device to another instance.
	Restored, Released bool
}

// trees applies snapshots and changes to a tree for each device.
type trees struct {
	devices map[string]*device
	// partial has the snapshots of which only some records have come.
	partial map[string]*snapshot
	// round counts the gaps that concern all the devices.
	round int
}

type device struct {
	root        node
	alternateID string
	changed     time.Time
	// unloaded is set if the tree has only what the device's events have brought.
	unloaded bool
	// round is the one in which its snapshot came.
	round int
	// storedBytes is the size of its tree in the store, or 0 if that has none. changeBytes is that of the changes since.
	storedBytes, changeBytes int
}

// same reports whether a program could tell no difference.
func (d *device) same(other *device) bool {
	return d.alternateID == other.alternateID && d.unloaded == other.unloaded && d.root.equal(other.root)
}

func (d *device) released(handle string, at time.Time) Change {
	return Change{Handle: handle, AlternateID: d.alternateID, Time: at, Removed: true, Released: true}
}

// unconfirmed reports whether a device has had no snapshot since the last gap for all.
func (t *trees) unconfirmed(d *device) bool { return d.round < t.round }

type snapshot struct {
	device
	have, parts int
	// first is the offset of its first record.
	first int64
}

// take applies a record that is no notice, and gives the change that it makes, if any. A fault means that the device
// needs a new snapshot.
func (t *trees) take(handle string, record *kafka.Record) (*Change, error) {
	edits, err := ReadEdits(record.Value)
	if n, parts := stream.ReadSnapshot(record); n > 0 {
		if err == nil && !Exact(edits) {
			err = errors.New("its snapshot has no paths, so an earlier release of cmrelay wrote it")
		}
		if err != nil {
			return nil, err
		}
		if n == 1 {
			t.partial[handle] = &snapshot{parts: parts, first: record.Offset, device: device{
				alternateID: stream.Header(record, stream.AlternateIDHeader), changed: timeOf(record),
				unloaded: stream.Header(record, stream.StaleHeader) == stream.Unloaded,
			}}
		}
		return t.takePart(handle, edits, n, parts)
	}
	// A device's own edits may lie anywhere in the topic, and the snapshots and changes leave nothing of them out.
	d := t.devices[handle]
	if d == nil || edits != nil && !Exact(edits) {
		return nil, nil
	}
	applied, misfit := d.apply(edits)
	if err = cmp.Or(err, misfit); len(applied) == 0 {
		return nil, err
	}
	d.alternateID, d.changed = stream.Header(record, stream.AlternateIDHeader), timeOf(record)
	return &Change{Handle: handle, AlternateID: d.alternateID, Time: d.changed, Edits: applied}, err
}

// timeOf is a record's ce_time. If the device's event had none that can be read, it is when that reached the source.
func timeOf(record *kafka.Record) time.Time {
	if at, err := time.Parse(time.RFC3339, stream.Header(record, "ce_time")); err == nil && at.UTC().Year() >= 1970 && at.UTC().Year() <= 9999 {
		return at.UTC()
	} else if origin, _, ok := stream.ReadOrigin(record); ok {
		return time.UnixMilli(origin.Time).UTC()
	}
	return record.Timestamp.UTC()
}

// takePart builds a snapshot aside, until it is whole and replaces the device's tree.
func (t *trees) takePart(handle string, edits []Edit, n, parts int) (*Change, error) {
	s := t.partial[handle]
	if s == nil { // It is the end of a snapshot from before the mirror began.
		return nil, nil
	}
	delete(t.partial, handle)
	if s.have++; n != s.have || parts != s.parts {
		return nil, fmt.Errorf("record %d/%d of a snapshot came in place of %d/%d", n, parts, s.have, s.parts)
	}
	if _, err := s.apply(edits); err != nil {
		return nil, fmt.Errorf("record %d/%d of a snapshot: %w", n, parts, err)
	}
	if n < parts {
		t.partial[handle] = s
		return nil, nil
	}
	t.devices[handle], s.round = &s.device, t.round
	return &Change{Handle: handle, AlternateID: s.alternateID, Time: s.changed}, nil
}

// apply stops at the first edit that doesn't fit, and gives those before it.
func (d *device) apply(edits []Edit) (applied []Edit, _ error) {
	for i, edit := range edits {
		if err := d.root.apply(edit); err != nil {
			return edits[:i], fmt.Errorf("edit %d, %.20s %.200s: %w", i+1, edit.Operation, edit.Target, err)
		}
	}
	return edits, nil
}
