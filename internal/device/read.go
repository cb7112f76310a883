package device

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/cmrelay/cmrelay/internal/device/store"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// The errors of a request that is wrong, as opposed to a cache that is broken.
var (
	ErrOff     = errors.New("data sync is off for this cm-handle, or its device is deleted")
	ErrInvalid = errors.New("not valid")
)

// errStopped is for a read that outlasts its owner.
var errStopped = errors.New("the replica's cache has stopped")

const (
	// catchUpPatience is how long a read waits for the tables. Without an answer, old rows are better than none.
	catchUpPatience = 2 * time.Second
	// pieceBytes is how much of an answer is passed on at a time.
	pieceBytes = 512 << 10
	// conversionsAtOnce bounds the reads of trees that are yet to get their schema's layout, since each needs a draft.
	conversionsAtOnce = 4
)

// reads is what an owner's reads share.
type reads struct {
	converting chan struct{}
	// stopped is closed when the owner ends. Its store can't close before all reads have.
	stopped chan struct{}
	// Only the worker takes from looks.
	looks chan look
}

func newReads() reads {
	return reads{make(chan struct{}, conversionsAtOnce), make(chan struct{}), make(chan look, looksAtOnce)}
}

// Query says what to read of a device: the node at a path, or the nodes that a filter or a CPS path takes.
type Query struct {
	Handle string      `json:"handle"`
	Path   string      `json:"path,omitempty"`
	Window tree.Window `json:"window,omitzero"`
	// StateOnly asks for no node.
	StateOnly bool `json:"stateOnly,omitempty"`
	// Filter is for [Reader.Find], which reads the answer.
	Filter string `json:"filter,omitempty"`
	// CPSPath asks for NCMP's answer to a query. That has descendants unless there is a Window.
	CPSPath string `json:"cpsPath,omitempty"`
	// Level is for [Reader.ReadLevel], which reads the answer.
	Level string `json:"level,omitempty"`
}

// Reading is the answer to a Query, or a piece of it.
type Reading struct {
	// Node is in NCMP's shape. A piece may end anywhere in that.
	Node []byte
	Status
	// Rest is set in the last piece.
	Rest tree.Rest
}

// WindowOf is what NCMP's include-descendants asks for.
func WindowOf(descendants bool) tree.Window {
	if descendants {
		return tree.Window{}
	}
	return tree.Window{Depth: 1}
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

// readHere is a read by the owner's own replica. It has a goroutine of its own, so that a slow taker can't keep the
// store from closing.
func (o *Owner) readHere(ctx context.Context, rows *store.Rows, asked request, take func(Reading) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var last Reading
	var fault error
	pieces := make(chan Reading)
	go func() {
		defer close(pieces)
		last, fault = o.read(ctx, rows, asked, func(one Reading) error { return hand(ctx, o.reads.stopped, pieces, one) })
	}()
	for one := range pieces {
		if err := take(one); err != nil {
			return err
		}
	}
	return cmp.Or(take(last), fault)
}

// hand sends to a channel, unless the read or its owner ends first.
func hand[T any](ctx context.Context, stopped <-chan struct{}, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-stopped:
		return errStopped
	case <-ctx.Done():
		return ctx.Err()
	}
}

// read sends each piece but the last, which it returns. After an error, that has only the status.
func (o *Owner) read(ctx context.Context, rows *store.Rows, r request, send func(Reading) error) (Reading, error) {
	defer rows.Close()
	o.awaitTables(ctx, r)
	write, err := r.writer(o.Subscriptions.Compiler())
	if err != nil {
		return Reading{}, err
	}
	var at openTree
	out := pieceWriter{send: func(node []byte) error {
		if err := rows.Err(); err != nil { // Rows seem absent after a fault.
			return err
		}
		return send(Reading{Node: node, Status: at.status})
	}}
	var rest tree.Rest
	began := time.Now()
	for i, cached := range append([]Tree{{r.Handle, r.Epoch}}, r.Others...) {
		if i > 0 && (time.Since(began) > queryTurn || out.sent >= queryTurnPieces) {
			rest = tree.Rest{More: true, Next: cached.Handle}
			break
		}
		if at = o.openTree(rows, cached); rows.Err() != nil {
			return Reading{}, rows.Err()
		} else if r.StateOnly {
			break
		}
		rest, err = o.readTree(ctx, &out, rows, at, write)
		if err = cmp.Or(rows.Err(), out.err, err); err != nil {
			return Reading{Status: at.status}, err
		}
	}
	return Reading{out.pending, at.status, rest}, nil
}

// awaitTables is for an asker whose tables have a schema or a subscription that this replica has yet to read.
func (o *Owner) awaitTables(ctx context.Context, r request) {
	if r.Tables != nil {
		ctx, cancel := context.WithTimeout(ctx, catchUpPatience)
		defer cancel()
		_ = o.Subscriptions.Tables(o.Names).Await(ctx, r.Tables)
	}
}

// openTree is a tree as a read finds it.
type openTree struct {
	Tree
	device routing.Device
	status Status
	// unconverted is set if no sweep has given it its schema's layout yet.
	unconverted bool
	// written gives the time of a row.
	written func(key string) time.Time
}

func (o *Owner) openTree(rows *store.Rows, cached Tree) openTree {
	now, progress := o.streams.Device(cached.Handle), cached.progress(rows)
	_, source := cached.otherRoots(rows, now.Model)
	if source != "" {
		progress.converted(cached.hasSchema(source))
	}
	return openTree{cached, now, progress.status(lossIn(rows, PartitionOf(cached.Handle, o.Partitions)), now.Upgraded), source != "", rows.Written}
}

func (o *Owner) readTree(ctx context.Context, to io.Writer, rows *store.Rows, at openTree, write treeWriter) (tree.Rest, error) {
	if at.unconverted {
		if err := hand(ctx, o.reads.stopped, o.reads.converting, struct{}{}); err != nil {
			return tree.Rest{}, err
		}
		defer func() { <-o.reads.converting }()
	}
	draft := rows.Draft(rows)
	defer draft.Close()
	return write(to, draft, at)
}

// treeWriter writes what a Query asks of one tree.
type treeWriter func(to io.Writer, draft *tree.Draft, at openTree) (tree.Rest, error)

// writer fails with ErrInvalid if the query can't be read.
func (q Query) writer(compiler *match.Compiler) (treeWriter, error) {
	switch {
	case q.Filter != "":
		return filterWriter(compiler, q.Filter)
	case q.Level != "":
		return levelWriter(q.Level, q.Window), nil
	case q.CPSPath != "":
		return cpsPathWriter(compiler, q.CPSPath, q.Window == tree.Window{})
	}
	_, err := parse(q.Path)
	return func(to io.Writer, draft *tree.Draft, at openTree) (tree.Rest, error) {
		return at.read(to, draft, q, at.device.Model)
	}, err
}

// pieceWriter cuts what it is given into pieces. It sends each once a byte follows it, so the last stays pending.
type pieceWriter struct {
	send    func([]byte) error
	sent    int
	pending []byte
	err     error
}

func (w *pieceWriter) Write(text []byte) (int, error) {
	for rest := text; len(rest) > 0 && w.err == nil; {
		if len(w.pending) == pieceBytes {
			w.err, w.pending = w.send(w.pending), make([]byte, 0, pieceBytes)
			w.sent++
		}
		n := min(len(rest), pieceBytes-len(w.pending))
		w.pending, rest = append(w.pending, rest[:n]...), rest[n:]
	}
	return len(text), w.err
}

// settledRoot makes a draft hold the tree as it will be once it is settled. It converts only what a path leads through.
func (t Tree) settledRoot(draft *tree.Draft, model schema.Model, only path.Path) string {
	finishJournals(draft, t)
	root := t.root(model)
	if _, source := t.otherRoots(draft, model); source != "" {
		draft.Drop(root)
		tree.Convert(draft, source, root, model, only)
	}
	return root
}

// read writes the node at the query's path.
func (t Tree) read(to io.Writer, draft *tree.Draft, q Query, model schema.Model) (tree.Rest, error) {
	steps, err := parse(q.Path)
	if err != nil {
		return tree.Rest{}, err
	}
	rest, err := tree.Read(to, draft, t.settledRoot(draft, model, steps), steps, q.Window, model)
	if err != nil && !errors.Is(err, tree.ErrNotFound) {
		return rest, fmt.Errorf("the path is %w here: %w", ErrInvalid, err)
	}
	return rest, err
}

func parse(text string) (path.Path, error) {
	steps, err := path.Parse(text) // The model names positional keys.
	if err != nil {
		return nil, fmt.Errorf("the path is %w: %w", ErrInvalid, err)
	}
	return steps, nil
}
