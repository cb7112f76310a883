package device

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/device/store"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	yangedit "github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// maxEditsOnTop bounds how long a load may keep its partition.
const maxEditsOnTop = 500_000

var (
	errTooManyOnTop = fmt.Errorf("more than %d edits would go on top: load newer data", maxEditsOnTop)
	errIncomplete   = errors.New("an event on top says that it lacks changes")
)

// eventsOnTop visits the events that go on top of a load, until visit returns false. It is called twice.
type eventsOnTop func(visit func(origin stream.Origin, value []byte) bool) error

// editor applies the records of the input to trees. It reuses its memory.
type editor struct {
	event notification.Event
	edits yangedit.Reader
}

// target is a tree, and the draft that takes its changes.
type target struct {
	rows     *tree.Draft
	draft    func(below tree.Rows) *tree.Draft
	root     string
	device   yangedit.Device
	progress *progress
}

// outcome is what came of one record.
type outcome struct {
	applied, setAside int
	// fault is why the first edit was set aside.
	fault error
	// doubt is the first reason that it gives to doubt the tree, and loaded is set if it was a load whose data was good.
	doubt  stream.Reason
	loaded bool
}

// repeats reports whether the tree has had a record.
func (p *progress) repeats(input Input, at follow.Position) bool {
	return p.Input.TopicID == at.TopicID && at.Offset < p.Input.Offset || input.Event != nil && p.Events.Has(*input.Event)
}

// apply applies an event or a load that is no repeat. An error is not the record's fault, and ends the batch.
func (e *editor) apply(to target, input Input, value []byte, at follow.Position, onTop eventsOnTop) (result outcome, err error) {
	p := to.progress
	if p.Input.TopicID != at.TopicID || p.Input.Offset != at.Offset {
		p.Edit, p.Loading = 0, false
	}
	p.Input = at
	number, guessed := 0, false
	visit := func(edit yangedit.Full, fault error) {
		if number++; number <= p.Edit { // The input is read again, or an earlier release crashed within the record.
			return
		}
		var doubts tree.Doubts
		if fault == nil {
			doubts, fault = to.apply(edit)
		}
		if p.Edit = number; number == 1 {
			p.Loading = input.Load && fault == nil
		}
		guessed = guessed || doubts.Guessed
		if fault == nil || input.Load && number > 1 { // An event on top was set aside in its own turn.
			result.applied++
		} else if result.setAside++; result.fault == nil {
			result.fault = fmt.Errorf("edit %d: %w", number, fault)
		}
		if !input.Load || number > 1 {
			result.doubt = cmp.Or(result.doubt, p.reasonToDoubt(input, doubts, fault))
		}
	}
	if input.Load {
		err = e.eachOfLoad(to.device, value, onTop, func(edit yangedit.Full, fault error) bool {
			visit(edit, fault)
			return p.Loading
		})
	} else {
		e.eachOfEvent(to.device, value, visit)
	}
	if input.Event != nil {
		if p.Events = p.Events.With(*input.Event); result.doubt == "" && e.event.Incomplete() {
			result.doubt = stream.IncompleteUpdate
		}
	} else if result.loaded = p.Loading; p.Loading {
		p.Load, p.Loading = max(at.Offset, p.Load)+1, false // The input may have been made again, with lower offsets.
		p.Basis, p.Stale, p.Guessed, p.Failure = input.Basis, nil, false, ""
	}
	if result.doubt != "" {
		p.doubt(result.doubt)
	}
	p.Guessed, p.Unloaded = p.Load != 0 && (p.Guessed || guessed), p.Load == 0 && len(p.Events) == 0
	return result, err
}

// reasonToDoubt judges one edit of an event, which may be on top of a load.
func (p *progress) reasonToDoubt(input Input, doubts tree.Doubts, fault error) stream.Reason {
	switch {
	case input.Load && (fault != nil || doubts.Unrepeatable || doubts.KeptEntries):
		return stream.ChangedDuringLoad
	case doubts.Ambiguous:
		return stream.GuessedKeys
	case fault != nil:
		return stream.Unreadable
	case input.Load || p.Load == 0:
	case doubts.Unrepeatable && input.Event.Time < p.Basis.Until:
		return stream.ChangedDuringLoad
	case doubts.KeptEntries:
		return stream.PartialUpdate
	}
	return ""
}

// apply changes nothing unless the whole edit is good.
func (t target) apply(edit yangedit.Full) (tree.Doubts, error) {
	draft := t.draft(t.rows)
	defer draft.Close()
	doubts, fault := tree.Apply(draft, t.root, edit, t.device.Model)
	if fault == nil {
		draft.MergeInto(t.rows)
	}
	return doubts, fault
}

// eachOfEvent leaves the event in e.event. An unreadable one is like one edit with a fault.
func (e *editor) eachOfEvent(device yangedit.Device, value []byte, visit func(yangedit.Full, error)) {
	if fault := e.event.Scan(value); fault != nil {
		visit(yangedit.Full{}, fault)
		return
	}
	e.edits.Open(&e.event, device)
	for i := range e.event.Edits() {
		visit(e.edits.ReadFull(i))
	}
}

// eachOfLoad visits the load's data as a replace of the root and then, if visit returns true, the edits on top.
func (e *editor) eachOfLoad(device yangedit.Device, value []byte, onTop eventsOnTop, visit func(yangedit.Full, error) bool) error {
	// The edits are counted first, so that a load with too many changes nothing.
	var events, edits int
	err := eachDistinct(onTop, func(event []byte) bool {
		if events++; e.event.Scan(event) == nil {
			e.edits.Open(&e.event, device)
			edits += len(e.event.Edits())
		}
		return edits <= maxEditsOnTop
	})
	if edits > maxEditsOnTop {
		visit(yangedit.Full{}, errTooManyOnTop)
		return nil
	}
	if err != nil || !visit(yangedit.Load(value)) || events == 0 {
		return err
	}
	return eachDistinct(onTop, func(event []byte) bool {
		e.eachOfEvent(device, event, func(edit yangedit.Full, fault error) { visit(edit, fault) })
		if e.event.Scan(event) == nil && e.event.Incomplete() {
			visit(yangedit.Full{}, errIncomplete)
		}
		return true
	})
}

// eachDistinct leaves out the forwarder's repeats.
func eachDistinct(events eventsOnTop, visit func(value []byte) bool) error {
	var seen stream.Origins
	return events(func(origin stream.Origin, value []byte) bool {
		if seen.Has(origin) {
			return true
		}
		seen = seen.With(origin)
		return visit(value)
	})
}

// CheckLoad says why data can't be a whole tree, without a schema. Large data needs a temporary file. If there can be none,
// the data passes, and the cache has the last word.
func CheckLoad(data []byte, keys path.ListKeys) error {
	edit, err := yangedit.Load(data)
	if err != nil {
		return err
	}
	draft, filesFault := store.TemporaryDraft(os.TempDir())
	defer draft.Close()
	model := schema.Model{ListKeys: keys}
	if _, fault := tree.Apply(draft, Tree{}.root(model), edit, model); filesFault() == nil {
		return fault
	}
	return nil
}
