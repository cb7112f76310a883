package tables

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/datatree"
	"github.com/cmrelay/cmrelay/internal/jsontree"
	"github.com/cmrelay/cmrelay/internal/yangpath"
)

// Tree names one cm-handle's cached data. Each time that data sync is turned on starts a new epoch,
// with rows of its own, so that dropping the old ones is never urgent and can't race with new edits.
type Tree struct {
	Handle string `json:"handle"`
	Epoch  int64  `json:"epoch"`
}

func handlePrefix(handle string) string { return url.QueryEscape(handle) + "/" }

// key is that of the tree's progress row. Its nodes' keys start with root.
func (t Tree) key() string  { return handlePrefix(t.Handle) + strconv.FormatInt(t.Epoch, 10) + "/" }
func (t Tree) root() string { return t.key() + "data/" }

// TreeOf names the tree that a row of the cache table belongs to.
func TreeOf(key string) (Tree, bool) {
	escaped, rest, _ := strings.Cut(key, "/")
	digits, _, _ := strings.Cut(rest, "/")
	handle, _ := url.QueryUnescape(escaped)
	epoch, _ := strconv.ParseInt(digits, 10, 64)
	tree := Tree{handle, epoch}
	return tree, strings.HasPrefix(key, tree.key())
}

// Trees lists the trees that have rows.
func Trees(rows datatree.Rows) []Tree {
	var trees []Tree
	for handle := range datatree.Children(rows, "") {
		for key := range datatree.Children(rows, handle) {
			if tree, ok := TreeOf(key); ok {
				trees = append(trees, tree)
			}
		}
	}
	return trees
}

// Read gives a node of the tree, as datatree.Read does.
func (t Tree) Read(rows datatree.Rows, path yangpath.Path, descendants bool, keys yangpath.ListKeys) ([]byte, error) {
	return datatree.Read(rows, t.root(), path, descendants, keys)
}

// CacheInput says what a record for the cache is: an event, a device's whole data or, with neither, a call to tidy.
type CacheInput struct {
	Tree
	Event *Origin `json:"event,omitempty"`
	Load  bool    `json:"load,omitempty"`
	// Rewrite has rows that a stale replica wrote over.
	Rewrite []string `json:"rewrite,omitempty"`
}

// Origin is an event's place in the source.
type Origin struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	// Time, in Unix milliseconds, keeps the offsets of a source that was made again from looking old.
	Time int64 `json:"time"`
}

// treeProgress is the row that follows each edit's rows. It makes edits apply once.
type treeProgress struct {
	// Input and Edit name the last edit that is whole, for when the cache reads its input again.
	Input Position `json:"input"`
	Edit  int      `json:"edit"`
	// Events has the last from each source partition, for when the forwarder repeats them.
	Events []Origin `json:"events,omitempty"`
}

func (p *treeProgress) from(event Origin) int {
	return slices.IndexFunc(p.Events, func(o Origin) bool { return o.Topic == event.Topic && o.Partition == event.Partition })
}

func (p *treeProgress) has(event Origin) bool {
	i := p.from(event)
	return i >= 0 && event.Offset <= p.Events[i].Offset && event.Time <= p.Events[i].Time
}

func (p *treeProgress) add(event Origin) {
	if i := p.from(event); i < 0 {
		p.Events = append(p.Events, event)
	} else {
		event.Time = max(event.Time, p.Events[i].Time)
		p.Events[i] = event
	}
}

// CacheStep is what comes of one edit. The fault must be recorded before the rows are written, in order.
type CacheStep struct {
	Edit  int // from 1; 0 for tidying
	Fault error
	Rows  []datatree.Change
}

// CacheBatch applies records to the rows as they were when it began, plus its own changes.
type CacheBatch struct {
	rows  *datatree.Draft
	keys  yangpath.ListKeys
	event notification.Event
}

// NewCacheBatch begins a batch.
func NewCacheBatch(rows datatree.Rows, keys yangpath.ListKeys) *CacheBatch {
	return &CacheBatch{rows: datatree.NewDraft(rows), keys: keys}
}

// Apply takes the record at a position of the cache's input. epoch is the cm-handle's present one, or 0 if data sync is off.
func (b *CacheBatch) Apply(input CacheInput, value []byte, at Position, epoch int64) []CacheStep {
	if input.Event == nil && !input.Load {
		return []CacheStep{b.keep(b.tidy(input, epoch))}
	}
	progress, _ := versioned.Unmarshal[treeProgress](b.rows.Get(input.key())) // a new tree has none
	again := progress.Input.TopicID == at.TopicID && at.Offset <= progress.Input.Offset
	if input.Epoch != epoch || again && at != progress.Input || input.Event != nil && progress.has(*input.Event) {
		return nil
	}
	if !again {
		progress.Input, progress.Edit = at, 0
	}
	edits, count := b.edits(input, value)
	var steps []CacheStep
	for progress.Edit < count {
		edit, err := edits(progress.Edit)
		progress.Edit++
		step := CacheStep{Edit: progress.Edit}
		if err == nil {
			step.Rows, err = datatree.Apply(b.rows, input.root(), edit, b.keys)
		}
		if err != nil {
			step.Fault = fmt.Errorf("edit %d: %w", step.Edit, err)
		}
		if progress.Edit == count && input.Event != nil {
			progress.add(*input.Event)
		}
		row, _ := versioned.Marshal(progress) // of numbers and strings
		step.Rows = append(step.Rows, datatree.Change{Key: input.key(), Value: row})
		steps = append(steps, b.keep(step))
	}
	return steps
}

func (b *CacheBatch) keep(step CacheStep) CacheStep {
	for _, row := range step.Rows {
		b.rows.Set(row.Key, row.Value)
	}
	return step
}

// edits reads a record. One that is unreadable counts as one edit that fails.
func (b *CacheBatch) edits(input CacheInput, value []byte) (edit func(int) (datatree.Edit, error), count int) {
	if input.Load {
		return func(int) (datatree.Edit, error) {
			var data jsontree.Tree
			return datatree.Edit{Operation: "replace", Tree: &data, Value: jsontree.Root}, data.Parse(jsontree.View(value))
		}, 1
	}
	if err := b.event.Scan(value); err != nil {
		return func(int) (datatree.Edit, error) { return datatree.Edit{}, err }, 1
	}
	return b.edit, len(b.event.Edits())
}

func (b *CacheBatch) edit(i int) (datatree.Edit, error) {
	written := &b.event.Edits()[i]
	edit := datatree.Edit{Operation: written.Operation, Target: written.Target, Value: jsontree.None}
	if written.Deletes() {
		return edit, nil
	}
	var err error
	if edit.Tree, edit.Value, err = b.event.Value(i); err != nil {
		// A string that doesn't set out to be JSON is a leaf's value.
		if text := strings.TrimSpace(b.event.Body().Text(written.ValueNode)); !strings.HasPrefix(text, "{") && !strings.HasPrefix(text, "[") {
			edit.Tree, edit.Value, err = b.event.Body(), written.ValueNode, nil
		}
	}
	return edit, err
}

// tidy drops a tree whose epoch is over, or else writes some of its rows again.
func (b *CacheBatch) tidy(input CacheInput, epoch int64) CacheStep {
	var step CacheStep
	if input.Epoch != epoch {
		dropped := datatree.NewDraft(b.rows)
		dropped.Drop(input.key())
		step.Rows = dropped.Changes()
	}
	for _, key := range input.Rewrite {
		if value := b.rows.Get(key); strings.HasPrefix(key, input.key()) && (input.Epoch == epoch || value == nil) {
			step.Rows = append(step.Rows, datatree.Change{Key: key, Value: slices.Clone(value)})
		}
	}
	return step
}

// CheckLoad says why data can't be a device's whole tree.
func CheckLoad(data []byte, keys yangpath.ListKeys) error {
	step := NewCacheBatch(new(datatree.Draft), keys).Apply(CacheInput{Load: true}, data, Position{Offset: 1}, 0)[0]
	return errors.Unwrap(step.Fault)
}
