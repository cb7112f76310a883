package cache

import (
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/follow"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// maxEditsOnTop keeps a load's steps within what a row's position can number.
const maxEditsOnTop = 500_000

// Record is a record of the cache's input.
type Record struct {
	CacheInput
	Value []byte
	// OnTop has, for a load, the tree's events from Since on.
	OnTop []Record
}

// CacheInput names the embedded field of Record, which was released as part of tables.CacheRecord.
type CacheInput = Input //nolint:revive // the name is released

// Step is what comes of one edit. The fault must be recorded before the rows are written, in order.
type Step struct {
	Edit  int // from 1; 0 for tidying
	Fault error
	Rows  []tree.Change
}

// Batch applies records to the rows as they were when it began, plus its own changes.
type Batch struct {
	rows  *tree.Draft
	keys  path.ListKeys
	event notification.Event
}

// NewBatch begins a batch.
func NewBatch(rows tree.Rows, keys path.ListKeys) *Batch {
	return &Batch{rows: tree.NewDraft(rows), keys: keys}
}

// Apply takes the record at a position of the cache's input. epoch is the cm-handle's present one, or 0 if data sync is off.
func (b *Batch) Apply(record Record, at follow.Position, epoch int64) []Step {
	if record.Event == nil && !record.Load {
		return []Step{b.keep(b.tidy(record.CacheInput, epoch))}
	}
	progress, _ := versioned.Unmarshal[treeProgress](b.rows.Get(record.key())) // a new tree has none
	again := progress.Input.TopicID == at.TopicID && at.Offset <= progress.Input.Offset
	if record.Epoch != epoch || again && at != progress.Input || record.Event != nil && progress.has(*record.Event) {
		return nil
	}
	if !again {
		progress.Input, progress.Edit = at, 0
	}
	var steps []Step
	number := 0
	for edit, err := range b.edits(record) {
		if number++; number <= progress.Edit {
			continue
		}
		step := Step{Edit: number}
		if err == nil {
			step.Rows, err = tree.Apply(b.rows, record.root(), edit, b.keys)
		}
		if err != nil && (!record.Load || number == 1) { // an event on top was set aside in its own turn
			step.Fault = fmt.Errorf("edit %d: %w", number, err)
		}
		if progress.Edit = number; record.Event != nil && number >= len(b.event.Edits()) {
			progress.add(*record.Event)
		}
		row, _ := versioned.Marshal(progress) // of numbers and strings
		step.Rows = append(step.Rows, tree.Change{Key: record.key(), Value: row})
		steps = append(steps, b.keep(step))
	}
	return steps
}

func (b *Batch) keep(step Step) Step {
	for _, row := range step.Rows {
		b.rows.Set(row.Key, row.Value)
	}
	return step
}

// edits reads a record. An unreadable event counts as one edit that fails.
func (b *Batch) edits(record Record) iter.Seq2[tree.Edit, error] {
	return func(yield func(tree.Edit, error) bool) {
		events := []Record{record}
		if record.Load {
			var data jsontree.Tree
			var err error
			if events, err = b.distinct(record.OnTop); err == nil {
				err = data.Parse(jsontree.View(record.Value))
			}
			if !yield(tree.Edit{Operation: "replace", Tree: &data, Value: jsontree.Root}, err) {
				return
			}
		}
		for _, event := range events {
			if err := b.event.Scan(event.Value); err != nil && !yield(tree.Edit{}, err) {
				return
			}
			for i := range b.event.Edits() {
				if !yield(b.edit(i)) {
					return
				}
			}
		}
	}
}

// distinct leaves out the forwarder's repeats.
func (b *Batch) distinct(events []Record) (kept []Record, err error) {
	var seen treeProgress
	var edits int
	for _, event := range events {
		if !seen.has(*event.Event) && b.event.Scan(event.Value) == nil {
			seen.add(*event.Event)
			kept, edits = append(kept, event), edits+len(b.event.Edits())
		}
	}
	if edits > maxEditsOnTop {
		return nil, fmt.Errorf("more than %d edits would go on top: load newer data", maxEditsOnTop)
	}
	return kept, nil
}

// nesting is how a string starts that sets out to hold an object or an array.
var nesting = regexp.MustCompile(`^\s*(\{|\[\s*["{\[])`)

func (b *Batch) edit(i int) (tree.Edit, error) {
	written, body := &b.event.Edits()[i], b.event.Body()
	edit := tree.Edit{Operation: written.Operation, Target: written.Target, Value: jsontree.None}
	if written.Deletes() || written.ValueNode == jsontree.None || body.Text(written.ValueNode) == "null" {
		return edit, nil
	}
	var err error
	edit.Tree, edit.Value, err = b.event.Value(i)
	// Any other string is a leaf's value.
	if plain := edit.Value == jsontree.None || !edit.Tree.Nests(edit.Value); plain && !nesting.MatchString(body.Text(written.ValueNode)) {
		edit.Tree, edit.Value, err = body, written.ValueNode, nil
	}
	return edit, err
}

// tidy drops a tree whose epoch is over, or else writes some of its rows again.
func (b *Batch) tidy(input Input, epoch int64) Step {
	var step Step
	if input.Epoch != epoch {
		dropped := tree.NewDraft(b.rows)
		dropped.Drop(input.key())
		step.Rows = dropped.Changes()
	}
	for _, key := range input.Rewrite {
		if value := b.rows.Get(key); strings.HasPrefix(key, input.key()) && (input.Epoch == epoch || value == nil) {
			step.Rows = append(step.Rows, tree.Change{Key: key, Value: slices.Clone(value)})
		}
	}
	return step
}

// CheckLoad says why data can't be a device's whole tree.
func CheckLoad(data []byte, keys path.ListKeys) error {
	step := NewBatch(new(tree.Draft), keys).Apply(Record{CacheInput: Input{Load: true}, Value: data}, follow.Position{Offset: 1}, 0)[0]
	return errors.Unwrap(step.Fault)
}
