package difference

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/difference/differencetest"
	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/modules"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

const (
	root    = "d/"
	noLimit = math.MaxInt
)

// device is a cached tree that counts the reads of its rows.
type device struct {
	rows     tree.Draft
	model    schema.Model
	reads    int
	searches Searches

	alternateID string
}

func (d *device) Get(key string) []byte {
	d.reads++
	return d.rows.Get(key)
}

func (d *device) Seek(from, prefix string) (string, []byte) {
	d.reads++
	return d.rows.Seek(from, prefix)
}

// draft applies the edits of one event, and returns the errors of those that it has set aside.
func (d *device) draft(t testing.TB, edits ...string) (after *tree.Draft, refused []error) {
	t.Helper()
	var event notification.Event
	if err := event.Scan([]byte(`{"push-change-update":{"datastore-changes":{"yang-patch":{"edit":[` + strings.Join(edits, ",") + `]}}}}`)); err != nil {
		t.Fatalf("%v: %s", err, edits)
	}
	after = tree.NewDraft(d, nil)
	var reader edit.Reader
	reader.Open(&event, edit.Device{Model: d.model, AlternateID: d.alternateID})
	for i := range event.Edits() {
		one := tree.NewDraft(after, nil)
		full, err := reader.ReadFull(i)
		if err == nil {
			_, err = tree.Apply(one, root, full, d.model)
		}
		if err != nil {
			refused = append(refused, err)
			continue
		}
		store(one, after)
	}
	return after, refused
}

func store(from, to *tree.Draft) {
	for row := range from.Changes() {
		to.Set(row.Key, row.Value)
	}
}

// change applies an event whose edits must all be good, and returns a part's edits.
func (d *device) change(t testing.TB, part *Part, edits ...string) []byte {
	t.Helper()
	after, refused := d.draft(t, edits...)
	if refused != nil {
		t.Fatal(refused)
	}
	d.reads = 0
	out, err := Between(d, after, root, d.model, &d.searches).Edits(part, true, noLimit)
	if err != nil {
		t.Fatal(err)
	}
	reads := d.reads
	store(after, &d.rows)
	d.reads = reads
	return out
}

func loaded(t testing.TB, model schema.Model, data string) *device {
	t.Helper()
	d := &device{model: model}
	d.change(t, newPart(t, nil, nil), editOf("replace", "/", data))
	return d
}

// synced returns a client that has applied a snapshot, and the snapshot.
func (d *device) synced(t testing.TB, part *Part, limit int) (*differencetest.Client, [][]byte) {
	t.Helper()
	records, err := Snapshot(d, root, d.model, part, limit)
	if err != nil {
		t.Fatal(err)
	}
	client := &differencetest.Client{Ordered: differencetest.OrderedBy(d.model.Schema), OldValues: true}
	for _, record := range records {
		if err := client.ApplyAll(record); err != nil {
			t.Fatalf("%v, in the snapshot %.3000s", err, records)
		}
	}
	return client, records
}

func editOf(operation, target, value string) string {
	if value == "" {
		return fmt.Sprintf(`{"operation":%q,"target":%q}`, operation, target)
	}
	return fmt.Sprintf(`{"operation":%q,"target":%q,"value":%s}`, operation, target, value)
}

func newPart(t testing.TB, scopes []Scope, grant []string) *Part {
	t.Helper()
	part, err := NewPart(match.NewCompiler(schema.Model{}.ListKeys), scopes, grant)
	if err != nil {
		t.Fatal(err)
	}
	return part
}

func filtered(t testing.TB, filters ...string) *Part {
	t.Helper()
	return newPart(t, []Scope{{Filters: filters}}, nil)
}

func readModel(t testing.TB, paths ...string) schema.Model {
	t.Helper()
	outline, err := modules.Read(paths...)
	if err != nil {
		t.Fatal(err)
	}
	s, err := schema.New(outline)
	if err != nil {
		t.Fatal(err)
	}
	return schema.Model{Schema: s}
}
