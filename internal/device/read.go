package device

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cmrelay/cmrelay/internal/device/store"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// The errors of a request that is wrong, as opposed to a cache that is broken.
var (
	ErrOff     = errors.New("data sync is off for this cm-handle, or its device is deleted")
	ErrInvalid = errors.New("not valid")
)

// catchUpPatience is how long a read waits for the tables. Without an answer, old rows are better than none.
const catchUpPatience = 2 * time.Second

// Query names a cached node.
type Query struct {
	Handle      string `json:"handle"`
	Path        string `json:"path,omitempty"`
	Descendants bool   `json:"descendants,omitempty"`
	// StateOnly asks for no node.
	StateOnly bool `json:"stateOnly,omitempty"`
}

// Reading is the answer to a Query.
type Reading struct {
	// Node is in NCMP's shape.
	Node []byte
	Status
}

// rowsAfter gives a device's partition as it is now, if the owner has that and has committed up to an offset of the input.
func (o *Owner) rowsAfter(handle string, offset int64) *store.Rows {
	o.mu.RLock()
	defer o.mu.RUnlock()
	if p := o.partitions[PartitionOf(handle, o.Partitions)]; p != nil && max(0, p.position) >= offset {
		return o.Store.Rows(p.number)
	}
	return nil
}

func (o *Owner) read(ctx context.Context, rows *store.Rows, r request) (reading Reading, err error) {
	defer rows.Close()
	if r.Tables != nil { // The asker's tables may have a schema that this replica has yet to read.
		ctx, cancel := context.WithTimeout(ctx, catchUpPatience)
		defer cancel()
		_ = o.Subscriptions.Tables(o.Names).Await(ctx, r.Tables)
	}
	cached := Tree{r.Handle, r.Epoch}
	now, progress := o.streams.Device(r.Handle), cached.progress(rows)
	if _, source := cached.otherRoots(rows, now.Model); source != "" { // No sweep has come to it yet.
		progress.converted(cached.hasSchema(source))
	}
	if reading.Status = progress.status(lossIn(rows, PartitionOf(r.Handle, o.Partitions)), now.Upgraded); !r.StateOnly {
		draft := rows.Draft(rows)
		defer draft.Close()
		reading.Node, err = cached.read(draft, r.Query, now.Model)
	}
	if fault := rows.Err(); fault != nil {
		return Reading{}, fault
	}
	return reading, err
}

// read gives a node as it will be once the tree is settled. It converts only what the path leads through.
func (t Tree) read(draft *tree.Draft, q Query, model schema.Model) ([]byte, error) {
	steps, err := parse(q.Path)
	if err != nil {
		return nil, err
	}
	finishJournals(draft, t)
	root := t.root(model)
	if _, source := t.otherRoots(draft, model); source != "" {
		draft.Drop(root)
		tree.Convert(draft, source, root, model, steps)
	}
	node, err := tree.Read(draft, root, steps, q.Descendants, model)
	if err != nil && !errors.Is(err, tree.ErrNotFound) {
		return nil, fmt.Errorf("the path is %w here: %w", ErrInvalid, err)
	}
	return node, err
}

func parse(text string) (path.Path, error) {
	steps, err := path.Parse(text) // The model names positional keys.
	if err != nil {
		return nil, fmt.Errorf("the path is %w: %w", ErrInvalid, err)
	}
	return steps, nil
}
