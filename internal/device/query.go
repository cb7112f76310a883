package device

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/internal/onap/cpspath"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/yang/difference"
	"github.com/cmrelay/cmrelay/internal/yang/fdn"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// A query is a series of reads, each of some devices of one partition. The asker sends the next once it has taken the
// last. So an owner works only while somebody wants its answers, holds no old rows for long, and may change meanwhile.
//
// The answer has a line of JSON for each device. After that, each of its nodes has a line with its target, then its
// value, then valueEnd.

const (
	// After so much time, or so many pieces, an owner begins no further device of a request.
	queryTurn       = 250 * time.Millisecond
	queryTurnPieces = 4
	// A request names at most so many devices, and few more bytes of cm-handles than these.
	devicesPerRequest     = 1000
	handleBytesPerRequest = 64 << 10
	// valueEnd is a character that no JSON has.
	valueEnd = "\x1e"
)

// Queried is a device that has been asked.
type Queried struct {
	Handle      string `json:"cmHandle"`
	AlternateID string `json:"alternateId,omitempty"`
	Status      Status `json:"status"`
}

// Findings takes the answer to a query. An error ends the query.
type Findings interface {
	// Device comes before a device's nodes, even if it has none.
	Device(Queried) error
	// Node has a target and a value as an edit does. It need not read all of the value.
	Node(target string, value io.Reader) error
}

// Find asks cached devices for the nodes that a filter's last step takes. Each device's answer is of one instant, and has
// every edit that was applied before the call. Without an error, all have answered. Its own errors are ErrInvalid and
// ErrNoOwner.
func (r Reader) Find(ctx context.Context, filter string, handles []string, to Findings) error {
	q := Query{Filter: cmp.Or(filter, "/")}
	if _, err := q.writer(r.Subscriptions.Compiler()); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	answer, pieces := io.Pipe()
	asked := make(chan error)
	go func() {
		err := r.askAll(ctx, q, handles, pieces)
		pieces.CloseWithError(err)
		asked <- err
	}()
	err := readFindings(bufio.NewReaderSize(answer, 64<<10), to)
	cancel()
	answer.CloseWithError(err)
	return cmp.Or(err, <-asked) // A broken connection may look like the answer's end.
}

func (r Reader) askAll(ctx context.Context, q Query, handles []string, to io.Writer) error {
	partitions, err := Partitions(ctx, r.Cluster, r.Names, 0)
	if err != nil {
		return err
	}
	byPartition := make([][]Tree, partitions)
	for _, handle := range slices.Compact(slices.Sorted(slices.Values(handles))) {
		if epoch := r.Subscriptions.DataSync([]byte(handle)); epoch != 0 {
			number := PartitionOf(handle, partitions)
			byPartition[number] = append(byPartition[number], Tree{handle, epoch})
		}
	}
	for number, trees := range byPartition {
		for len(trees) > 0 {
			answered, err := r.askSome(ctx, q, trees[:fitting(trees)], to)
			if err != nil {
				return fmt.Errorf("cm-handle %.100q, in partition %d of the cache: %w", trees[0].Handle, number, err)
			}
			trees = trees[answered:]
		}
	}
	return nil
}

// fitting counts the first trees that one request may name.
func fitting(trees []Tree) (count int) {
	for size := 0; count < min(len(trees), devicesPerRequest) && size < handleBytesPerRequest; count++ {
		size += len(trees[count].Handle)
	}
	return count
}

// askSome counts the trees that the owner had time for.
func (r Reader) askSome(ctx context.Context, q Query, trees []Tree, to io.Writer) (answered int, err error) {
	var rest tree.Rest
	q.Handle = trees[0].Handle
	err = r.stream(ctx, request{Query: q, Epoch: trees[0].Epoch, Others: trees[1:]}, func(piece Reading) error {
		rest = piece.Rest
		_, err := to.Write(piece.Node)
		return err
	})
	if err != nil || !rest.More {
		return len(trees), err
	}
	if answered = slices.IndexFunc(trees, func(t Tree) bool { return t.Handle == rest.Next }); answered < 1 {
		return 0, fmt.Errorf("its owner would go on with %.100q, which it wasn't asked to", rest.Next)
	}
	return answered, nil
}

func readFindings(answer *bufio.Reader, to Findings) error {
	for {
		line, err := answer.ReadString('\n')
		switch {
		case errors.Is(err, io.EOF) && line == "":
			return nil
		case err != nil:
		case line[0] == '/':
			value := &valueReader{from: answer}
			if err = to.Node(strings.TrimSuffix(line, "\n"), value); err == nil {
				_, err = io.Copy(io.Discard, value)
			}
		default:
			var next Queried
			if err = json.Unmarshal([]byte(line), &next); err == nil {
				err = to.Device(next)
			}
		}
		if err != nil {
			return err
		}
	}
}

// valueReader reads up to the next valueEnd.
type valueReader struct {
	from    *bufio.Reader
	pending []byte
	ended   bool
}

func (v *valueReader) Read(into []byte) (n int, err error) {
	if len(v.pending) == 0 {
		if v.ended {
			return 0, io.EOF
		}
		if v.pending, err = v.from.ReadSlice(valueEnd[0]); errors.Is(err, io.EOF) {
			return 0, io.ErrUnexpectedEOF
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return 0, err
		}
		v.pending, v.ended = bytes.CutSuffix(v.pending, []byte(valueEnd))
	}
	n = copy(into, v.pending)
	v.pending = v.pending[n:]
	return n, nil
}

func filterWriter(compiler *match.Compiler, filter string) (treeWriter, error) {
	paths, err := path.ParseFilter(filter)
	if err != nil {
		return nil, fmt.Errorf("the filter is %w: %w", ErrInvalid, err)
	}
	// The last device's query mostly serves the next.
	var query *difference.Query
	var compiled []string
	return func(to io.Writer, draft *tree.Draft, at openTree) (_ tree.Rest, err error) {
		model := at.device.Model
		root := at.settledRoot(draft, model, nil)
		has := func(name string) bool { return tree.Open(draft, root, model).Members(name, true) != nil }
		if filters := append(networkFilters(paths, at.device.AlternateID, has), filter); !slices.Equal(filters, compiled) {
			if query, err = difference.NewQuery(compiler, filters...); err != nil {
				return tree.Rest{}, err
			}
			compiled = filters
		}
		if err := json.NewEncoder(to).Encode(Queried{at.Handle, at.device.AlternateID, at.status}); err != nil {
			return tree.Rest{}, err
		}
		return tree.Rest{}, query.Each(draft, root, model, func(found difference.Found) error {
			_, before := io.WriteString(to, found.Target()+"\n")
			err := found.WriteValue(to)
			_, after := io.WriteString(to, valueEnd)
			return cmp.Or(before, err, after)
		})
	}, nil
}

// networkFilters gives what the paths in the network take of one device. A path that ends within its alternate id takes
// the root, unless the tree has the path's first node at its top, and so has the node that is meant.
func networkFilters(paths []path.Path, alternateID string, has func(name string) bool) (filters []string) {
	steps := fdn.Parse(alternateID)
	for _, one := range paths {
		if more := routing.NetworkFilters(one, steps); !slices.Contains(more, "/") || !has(one[0].Name) {
			filters = append(filters, more...)
		}
	}
	return filters
}

func cpsPathWriter(compiler *match.Compiler, text string, descendants bool) (treeWriter, error) {
	query, err := cpspath.Parse(compiler, text)
	if err != nil {
		return nil, fmt.Errorf("the query is %w: %w", ErrInvalid, err)
	}
	return func(to io.Writer, draft *tree.Draft, at openTree) (tree.Rest, error) {
		model := at.device.Model
		return tree.Rest{}, query.Answer(to, cpspath.Device{Handle: at.Handle, Rows: draft, Root: at.settledRoot(draft, model, nil), Model: model}, descendants)
	}, nil
}
