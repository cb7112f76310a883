package device

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/device/store"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

var seeds = flag.Uint64("seeds", 10, "how many series of edits each model test makes")

// shared is the store of all fixtures, because opening one takes longer than most tests do.
var shared struct {
	dir        string
	store      *store.Store
	partitions atomic.Int32
}

func TestMain(m *testing.M) {
	var err error
	if shared.dir, err = os.MkdirTemp("", "device-test"); err == nil {
		shared.store, err = store.Open(shared.dir, store.Table{Topic: "table", ID: "0b", Tombstones: time.Hour}, slog.New(slog.DiscardHandler))
	}
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(shared.dir)
	defer shared.store.Close()
	m.Run()
}

// fixture is one tree in its own partition of a real store, with the topics and the clients left out.
type fixture struct {
	t         testing.TB
	partition int32
	editor    editor
	model     schema.Model
	tree      Tree
	next      int64
}

// record is one of the cache's input. A load has the events that go on top of it.
type record struct {
	Input
	value []byte
	onTop []record
}

func newFixture(t testing.TB, listKeys ...string) *fixture {
	keys, err := path.ParseListKeys(listKeys)
	check(t, err)
	partition := shared.partitions.Add(1)
	if partition >= math.MaxUint16 {
		t.Fatal("the store has no more partitions: ask for fewer seeds")
	}
	return &fixture{t: t, partition: partition, model: schema.Model{ListKeys: keys}, tree: Tree{"CH/1", 7}}
}

func eventBody(edits ...string) []byte {
	return []byte(`{"push-change-update":{"datastore-changes":{"yang-patch":{"edit":[` + strings.Join(edits, ",") + `]}}}}`)
}

func edit(operation, target, value string) string {
	if value != "" {
		value = `,"value":` + value
	}
	return fmt.Sprintf(`{"operation":%q,"target":%q%s}`, operation, target, value)
}

// alarm appends to a list without keys, so it shows if it is applied twice.
func alarm(fault int) string {
	return edit("create", "/site/alarms", fmt.Sprintf(`{"active":[{"fault":%d}]}`, fault))
}

// alarms is a tree with nothing but that list.
func alarms(faults ...int) string {
	var entries []string
	for _, fault := range faults {
		entries = append(entries, fmt.Sprintf(`{"fault":%d}`, fault))
	}
	return `{"lab:site":{"alarms":{"active":[` + strings.Join(entries, ",") + `]}}}`
}

// event is at an offset of the source.
func (r *fixture) event(offset int64, edits ...string) record {
	return record{Input: Input{Tree: r.tree, Event: &stream.Origin{Topic: "source", Offset: offset}}, value: eventBody(edits...)}
}

func (r *fixture) load(data string, onTop ...record) record {
	return record{Input{Tree: r.tree, Load: true}, []byte(data), onTop}
}

func (one record) eventsOnTop(visit func(stream.Origin, []byte) bool) error {
	for _, event := range one.onTop {
		if !visit(*event.Event, event.value) {
			break
		}
	}
	return nil
}

// batch stores what work has changed, and returns those rows.
func (r *fixture) batch(work func(pending *tree.Draft, stored *store.Rows)) (changed []tree.Change) {
	stored := shared.store.Rows(r.partition)
	defer stored.Close()
	pending := stored.Draft(stored)
	defer pending.Close()
	work(pending, stored)
	for row := range pending.Changes() {
		changed = append(changed, row)
	}
	stored.Keep(pending, &kafka.Record{})
	check(r.t, stored.Err())
	return changed
}

// take applies a record at an offset of the input to a settled tree, as a partition does.
func (r *fixture) take(to target, one record, offset int64) (fault error) {
	at, p := follow.Position{TopicID: "0a", Offset: offset}, r.tree.progress(to.rows)
	if p.repeats(one.Input, at) {
		return nil
	}
	to.root, to.device.Model, to.progress = r.tree.root(r.model), r.model, &p
	result, err := r.editor.apply(to, one.Input, one.value, at, one.eventsOnTop)
	check(r.t, err)
	row, err := versioned.Marshal(p)
	check(r.t, err)
	to.rows.Set(r.tree.key(), row)
	return result.fault
}

// inMemory is a target on top of some rows, whose drafts never go to files.
func inMemory(rows tree.Rows) target {
	draft := func(below tree.Rows) *tree.Draft { return tree.NewDraft(below, nil) }
	return target{rows: draft(rows), draft: draft}
}

// apply is a batch of one record.
func (r *fixture) apply(one record, offset int64) (changed []tree.Change, fault error) {
	changed = r.batch(func(pending *tree.Draft, stored *store.Rows) {
		settle(pending, r.tree, -1, r.model)
		fault = r.take(target{rows: pending, draft: stored.Draft}, one, offset)
	})
	return changed, fault
}

// settle is a batch in which a sweep visits the device.
func (r *fixture) settle() []tree.Change {
	return r.batch(func(pending *tree.Draft, _ *store.Rows) { settle(pending, r.tree, -1, r.model) })
}

func (r *fixture) write(rows ...tree.Change) {
	r.batch(func(pending *tree.Draft, _ *store.Rows) {
		for _, row := range rows {
			pending.Set(row.Key, row.Value)
		}
	})
}

// send applies the next event.
func (r *fixture) send(edits ...string) error {
	r.next++
	_, fault := r.apply(r.event(r.next, edits...), r.next)
	return fault
}

func (r *fixture) query(q Query) ([]byte, error) {
	stored := shared.store.Rows(r.partition)
	defer stored.Close()
	draft := stored.Draft(stored)
	defer draft.Close()
	var node bytes.Buffer
	_, err := r.tree.read(&node, draft, q, r.model)
	return node.Bytes(), err
}

func (r *fixture) read(target string, descendants bool) string {
	node, err := r.query(Query{Path: target, Window: WindowOf(descendants)})
	if !errors.Is(err, tree.ErrNotFound) {
		check(r.t, err)
	}
	return string(node)
}

// rows lists all that are stored.
func (r *fixture) rows() (all []tree.Change) {
	stored := shared.store.Rows(r.partition)
	defer stored.Close()
	for key, value := stored.Seek("", ""); value != nil; key, value = stored.Seek(key+"\x00", "") {
		all = append(all, tree.Change{Key: key, Value: value})
	}
	return all
}

// loadNumber is 0 if the tree is not loaded.
func (r *fixture) loadNumber() int64 {
	stored := shared.store.Rows(r.partition)
	defer stored.Close()
	return r.tree.progress(stored).Load
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
