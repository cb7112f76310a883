package mirror

import (
	"bytes"
	"encoding/json"
	"errors"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
)

// foldBytes is how large a device's stored changes may grow, however small its tree is.
const foldBytes = 4 << 10

// positionRow says how far a partition's stored devices have got.
type positionRow struct {
	Next int64          `json:"next"`
	Last kafka.Bookmark `json:"last,omitzero"`
	// Unfinished has the first offset of each snapshot of which only some records had come. They are read again.
	Unfinished map[string]int64 `json:"unfinished,omitempty"`
	Round      int              `json:"round,omitempty"`
	// Reloading is set while the snapshots of all its devices are awaited, and Unasked until cmrelay has accepted that request.
	Reloading bool      `json:"reloading,omitempty"`
	Unasked   bool      `json:"unasked,omitempty"`
	AsOf      time.Time `json:"asOf,omitzero"`
}

// treeRow is a device's tree as it once was. A changeRow follows for each change since.
type treeRow struct {
	AlternateID string          `json:"alternateId,omitempty"`
	Time        int64           `json:"time"`
	Unloaded    bool            `json:"unloaded,omitempty"`
	Round       int             `json:"round,omitempty"`
	Tree        json.RawMessage `json:"tree"`
}

type changeRow struct {
	AlternateID string       `json:"alternateId,omitempty"`
	Time        int64        `json:"time"`
	Edits       []storedEdit `json:"edits"`
}

type storedEdit struct {
	Operation string          `json:"operation"`
	Path      []Step          `json:"path"`
	Value     json.RawMessage `json:"value,omitempty"`
}

// partitionRows is what the store has of a partition, or what it lacks.
type partitionRows struct {
	number   int32
	position []byte
	devices  map[string]*deviceRows
}

type deviceRows struct {
	// marks is nil if it has none. A tree takes the place of the stored one and its changes, and removed deletes both.
	marks, tree []byte
	removed     bool
	changes     [][]byte
}

// touch notes that a device differs from the store.
func (p *partition) touch(handle string) {
	if _, known := p.unsaved[handle]; !known && p.unsaved != nil {
		p.unsaved[handle] = nil
	}
}

// keep notes a change for the store. Once a tree's changes outweigh it, it is stored anew in their place. So a change
// costs at most about twice its own size, however large the tree is.
func (p *partition) keep(change Change) {
	if p.unsaved == nil {
		return
	}
	handle, d := change.Handle, p.devices[change.Handle]
	if d.storedBytes > 0 {
		row := changeRow{AlternateID: change.AlternateID, Time: change.Time.UnixMilli()}
		for _, edit := range change.Edits {
			row.Edits = append(row.Edits, storedEdit{edit.Operation, edit.Path, edit.Value})
		}
		encoded, err := versioned.Marshal(row)
		if d.changeBytes += len(encoded); err == nil && d.changeBytes <= max(d.storedBytes, foldBytes) {
			p.unsaved[handle] = append(p.unsaved[handle], encoded)
			return
		}
	}
	d.storedBytes, p.unsaved[handle] = 0, nil
}

// takeUnsaved gives the rows that the store lacks, or nil.
func (p *partition) takeUnsaved() (_ *partitionRows, err error) {
	if p.unproven { // A restart would take it to be whole.
		return nil, nil
	}
	position := positionRow{
		Next: max(p.next, p.applied), Last: p.last, Unfinished: map[string]int64{}, Round: p.round,
		Reloading: p.reloading, Unasked: p.askingAll || p.resyncs.wanted(everything), AsOf: p.asOf,
	}
	for handle, s := range p.partial {
		position.Unfinished[handle] = s.first
	}
	rows := &partitionRows{number: p.number, devices: map[string]*deviceRows{}}
	if rows.position, err = versioned.Marshal(position); err != nil || len(p.unsaved) == 0 && bytes.Equal(rows.position, p.savedPosition) {
		return nil, err
	}
	for handle, changes := range p.unsaved {
		d := p.devices[handle]
		one := &deviceRows{removed: d == nil}
		var marksErr, treeErr error
		if m, marked := p.marks[handle]; marked {
			one.marks, marksErr = versioned.Marshal(m)
		}
		if d != nil && d.storedBytes == 0 {
			one.tree, treeErr = versioned.Marshal(treeRow{d.alternateID, d.changed.UnixMilli(), d.unloaded, d.round, d.root.appendJSON(nil)})
			d.storedBytes, d.changeBytes = len(one.tree), 0
		} else if d != nil {
			one.changes = changes
		}
		rows.devices[handle], err = one, errors.Join(err, marksErr, treeErr)
	}
	p.unsaved, p.savedPosition = map[string][][]byte{}, rows.position
	return rows, err
}

// restore fills a new partition from the store.
func (p *partition) restore(rows partitionRows) error {
	position, err := versioned.Unmarshal[positionRow](rows.position)
	if err != nil {
		return err
	}
	p.next, p.applied, p.savedPosition = position.Next, position.Next, bytes.Clone(rows.position)
	p.last, p.round, p.reloading, p.asOf = position.Last, position.Round, position.Reloading, position.AsOf
	for handle, first := range position.Unfinished {
		p.partial[handle], p.next = &snapshot{first: first}, min(p.next, first)
	}
	if position.Unasked {
		p.resyncs.want(everything)
	}
	for handle, one := range rows.devices {
		if one.tree != nil {
			if p.devices[handle], err = restoredDevice(one); err != nil {
				return err
			}
		}
		if one.marks != nil {
			if p.marks[handle], err = versioned.Unmarshal[marks](one.marks); err != nil {
				return err
			}
		}
		if m := p.marks[handle]; m.Stale && !m.Plain {
			p.resyncs.want(handle)
		}
	}
	return nil
}

func restoredDevice(rows *deviceRows) (*device, error) {
	base, err := versioned.Unmarshal[treeRow](rows.tree)
	if err != nil {
		return nil, err
	}
	d := &device{
		root: node{text: string(base.Tree)}, alternateID: base.AlternateID, changed: time.UnixMilli(base.Time).UTC(),
		unloaded: base.Unloaded, round: base.Round, storedBytes: len(rows.tree),
	}
	for _, encoded := range rows.changes {
		change, err := versioned.Unmarshal[changeRow](encoded)
		if err != nil {
			return nil, err
		}
		for _, edit := range change.Edits {
			if err := d.root.apply(Edit{Operation: edit.Operation, Path: edit.Path, Value: edit.Value}); err != nil {
				return nil, err
			}
		}
		d.alternateID, d.changed, d.changeBytes = change.AlternateID, time.UnixMilli(change.Time).UTC(), d.changeBytes+len(encoded)
	}
	return d, nil
}
