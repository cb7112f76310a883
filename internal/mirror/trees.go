package mirror

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// Change says that a device's tree is different now.
type Change struct {
	Handle string
	// Edits is nil for a snapshot and for a removal.
	Edits   []Edit
	Removed bool
}

// trees applies snapshots and changes to a tree for each device.
type trees struct {
	devices map[string]*device
	// partial has the snapshots of which only some records have come.
	partial map[string]*snapshot
}

type device struct {
	root node
	// partition is the one that has its records.
	partition int32
	// unloaded is set if the tree has only what the device's events have brought.
	unloaded bool
	// unconfirmed is set from a resync of all devices until this one's snapshot.
	unconfirmed bool
}

type snapshot struct {
	device
	have, parts int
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
			t.partial[handle] = &snapshot{device: device{partition: record.Partition, unloaded: stream.Header(record, stream.StaleHeader) == stream.Unloaded}, parts: parts}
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
	return &Change{Handle: handle, Edits: applied}, err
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
	t.devices[handle] = &s.device
	return &Change{Handle: handle}, nil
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

// handles lists those devices with a tree for which want is true.
func (t *trees) handles(want func(*device) bool) (handles []string) {
	for handle, d := range t.devices {
		if want(d) {
			handles = append(handles, handle)
		}
	}
	return handles
}

func (t *trees) read(handle, at string) ([]byte, error) {
	steps, err := path.Parse(at)
	if err != nil {
		return nil, fmt.Errorf("the path is not valid: %w", err)
	}
	d := t.devices[handle]
	if d == nil {
		return nil, ErrNotFound
	}
	return d.root.read(steps)
}
