package cache

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/internal/follow"
	"github.com/cmrelay/cmrelay/internal/follow/golden"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
	"github.com/cmrelay/cmrelay/internal/yang/tree/naive"
)

// fixture is one tree on a real store, with the topic left out.
type fixture struct {
	t     testing.TB
	store *Store
	model schema.Model
	tree  Tree
	next  int64
}

func newFixture(t testing.TB, listKeys ...string) *fixture {
	keys, err := path.ParseListKeys(listKeys)
	check(t, err)
	r := &fixture{t: t, store: NewStore(t.TempDir(), "", 1), model: schema.Model{ListKeys: keys}, tree: Tree{"CH/1", 7}}
	t.Cleanup(r.store.Close)
	return r
}

func (r *fixture) models([]byte) schema.Model { return r.model }

func eventBody(edits ...string) []byte {
	return []byte(`{"push-change-update":{"datastore-changes":{"yang-patch":{"edit":[` + strings.Join(edits, ",") + `]}}}}`)
}

func edit(operation, target, value string) string {
	if value != "" {
		value = `,"value":` + value
	}
	return fmt.Sprintf(`{"operation":%q,"target":%q%s}`, operation, target, value)
}

// apply returns the rows that a record leads to, and its faults.
func (r *fixture) apply(input Input, value []byte, offset int64) (rows []tree.Change, faults error) {
	check(r.t, r.store.View(func(stored tree.Rows) error {
		batch := NewBatch(stored, r.model.ListKeys)
		batch.models = r.models
		for _, step := range batch.Apply(Record{CacheInput: input, Value: value}, follow.Position{TopicID: "0a", Offset: offset}, r.tree.Epoch) {
			rows, faults = append(rows, step.Rows...), errors.Join(faults, step.Fault)
		}
		return nil
	}))
	return rows, faults
}

func (r *fixture) write(rows []tree.Change) {
	for _, row := range rows {
		check(r.t, storeRows{r.store}.Set(row.Key, row.Value))
	}
}

// send applies an event twice, the first time with a crash before its last row.
func (r *fixture) send(edits ...string) error {
	r.next++
	input := Input{Tree: r.tree, Event: &Origin{Topic: "source", Offset: r.next}}
	rows, faults := r.apply(input, eventBody(edits...), r.next)
	r.write(rows[:len(rows)-1])
	rows, _ = r.apply(input, eventBody(edits...), r.next)
	r.write(rows)
	return faults
}

func (r *fixture) read(target string, descendants bool) string {
	node, err := r.store.Read(Query{r.tree.Handle, target, descendants}, r.tree.Epoch, r.model)
	if !errors.Is(err, tree.ErrNotFound) {
		check(r.t, err)
	}
	return string(node)
}

func TestCacheAgreesWithANaiveTreeAcrossCrashesAndRepeats(t *testing.T) {
	type record struct {
		input Input
		value []byte
	}
	for seed := range uint64(60) {
		r, device, random := newFixture(t, naive.ListKeys), naive.New(seed), rand.New(rand.NewPCG(seed, 1))
		var events, log []record
		for offset := range int64(40) {
			events = append(events, record{Input{Tree: r.tree, Event: &Origin{Offset: offset, Time: offset}}, eventBody(device.Edit(), device.Edit())})
			committed := len(log)
			log = append(log, events[len(events)-1])
			if random.IntN(4) == 0 { // the forwarder crashed, and repeats some
				from := random.IntN(len(events))
				log = append(log, events[from:from+1+random.IntN(len(events)-from)]...)
			}
			for at := committed; at < len(log); at++ {
				rows, faults := r.apply(log[at].input, log[at].value, int64(at))
				if faults != nil {
					t.Fatalf("seed %d: %v in %s", seed, faults, log[at].value)
				}
				if len(rows) > 0 && random.IntN(2) == 0 { // the cache crashed, and goes back to an earlier commit
					rows, at = rows[:random.IntN(len(rows)+1)], max(0, at-random.IntN(4))-1
				}
				r.write(rows)
			}
			if err := device.Check([]byte(r.read("", true))); err != nil {
				t.Fatalf("seed %d: %v\nafter %s", seed, err, events[offset].value)
			}
		}
	}
}

func TestCacheRules(t *testing.T) {
	asString := func(value string) string { return fmt.Sprintf("%q", value) }
	books := edit("create", "stores:bookstore", asString(`{"categories":[{"code":"01","name":"SciFi","books":[{"title":"A b","price":1}]},{"code":"02","name":"Kids"}]}`))
	for name, c := range map[string]struct {
		edits      []string
		path, want string
		shallow    bool
	}{
		"a create that targets the parent": {edits: []string{books}, path: "/bookstore/categories[@code='02']",
			want: `{"stores:categories":[{"code":"02","name":"Kids"}]}`},
		"an update keeps the siblings": {edits: []string{books, edit("update", "stores:bookstore/categories=01", asString(`{"categories":[{"code":"01","name":"New"}]}`))},
			want: `{"stores:bookstore":{"categories":[{"code":"02","name":"Kids"},{"code":"01","name":"New"}]}}`},
		"a patch reaches nested data": {
			edits: []string{books, edit("patch", "stores:bookstore", asString(`{"bookstore":{"categories":[{"code":"02","name":"Kids","age":5}]}}`))},
			path:  "bookstore/categories=02/age", want: `{"stores:age":5}`},
		"a delete by an encoded key": {edits: []string{books, edit("delete", "/stores:bookstore/stores:categories=01/books=A%20b", "")},
			path: "bookstore/categories=01", want: `{"stores:categories":[{"code":"01","name":"SciFi"}]}`},
		"a predicate names the keys from then on": {
			edits: []string{books, edit("merge", "/bookstore/categories[@code='02']", `{"age":5}`), edit("merge", "/bookstore", `{"categories":[{"code":"02","name":"Teens"}]}`)},
			path:  "bookstore/categories=02", want: `{"stores:categories":[{"code":"02","name":"Teens","age":5}]}`},
		"without descendants": {edits: []string{books}, path: "/bookstore/categories[code=01]", shallow: true,
			want: `{"stores:categories":[{"code":"01","name":"SciFi"}]}`},
		"a delete of the root": {edits: []string{books, edit("delete", "", "")}},
		"read and move":        {edits: []string{edit("read", "/a", `{"x":1}`), edit("move", "/a", "")}},
		"ancestors get their keys": {edits: []string{edit("merge", "/ManagedElement=7/cell[@id='4']", `[{"attributes":{"pci":1.50}}]`)},
			want: `{"ManagedElement":[{"id":"7","cell":[{"id":"4","attributes":{"pci":1.50}}]}]}`},
		"a replaced entry keeps its key": {edits: []string{edit("merge", "/", `{"cell":[{"id":4,"x":1}]}`), edit("replace", "/cell=4", `{"y":2}`)},
			want: `{"cell":[{"id":4,"y":2}]}`},
		"a whole list is replaced": {edits: []string{edit("merge", "/", `{"cell":[{"id":4},{"id":5}]}`), edit("replace", "/cell", `[{"id":6}]`)},
			path: "cell", want: `{"cell":[{"id":6}]}`},
		"a child with its parent's name": {edits: []string{edit("create", "/SubNetwork=1", ""), edit("create", "/SubNetwork=1", `{"SubNetwork":[{"id":"2"}]}`)},
			want: `{"SubNetwork":[{"id":"1","SubNetwork":[{"id":"2"}]}]}`},
		"two modules, one name": {edits: []string{edit("merge", "/a:top", `{"x":1}`), edit("merge", "/b:top", `{"x":2}`), edit("merge", "/a:top/a:in", `{}`)},
			want: `{"a:top":{"x":1,"in":{}},"b:top":{"x":2}}`},
		"bare leaves": {edits: []string{edit("merge", "/a/state", `"up"`), edit("replace", "/a/n", `5`), edit("replace", "/a/n", `6`)},
			want: `{"a":{"state":"up","n":6}}`},
		"strings stay strings": {edits: []string{
			edit("merge", "/a", `{"d":"x"}`), edit("replace", "/a/d", `""`), edit("replace", "/a/v", `"1.10"`), edit("replace", "/a/w", `"[lab] x"`), edit("create", "/b", `""`),
		}, want: `{"a":{"d":"","v":"1.10","w":"[lab] x"},"b":{}}`},
		"nothing merged drops nothing": {edits: []string{edit("merge", "/", `{"l":[{"id":1}],"c":{"x":1}}`), edit("patch", "/", `{"l":null,"c":[]}`)},
			want: `{"c":{"x":1},"l":[{"id":1}]}`},
		"a container in an array": {edits: []string{edit("merge", "/", `{"attributes":{"a":1,"b":2}}`), edit("merge", "/", `{"attributes":[{"a":5}]}`)},
			want: `{"attributes":{"a":5,"b":2}}`},
		"another module's namesakes": {edits: []string{edit("replace", "/", `{"a:top":{"mtu":1,"v:mtu":2,"in":{"x":1},"v:in":{"x":2}}}`)},
			want: `{"a:top":{"mtu":1,"v:mtu":2,"in":{"x":1},"v:in":{"x":2}}}`},
		"an id is no name": {edits: []string{edit("merge", "/", `{"l":[{"id":"1"}]}`), edit("delete", "/l[@name='1']", "")}, want: `{"l":[{"id":"1"}]}`},
		"one entry by two keys": {edits: []string{edit("create", "/if=eth0", `{"if":[{"name":"eth0","id":7}]}`), edit("merge", "/", `{"if":[{"name":"eth0","id":7,"x":1}]}`)},
			want: `{"if":[{"name":"eth0","id":7,"x":1}]}`},
		"entries without keys": {edits: []string{edit("merge", "/", `{"l":[{"a": 1, "b": 2}]}`), edit("merge", "/", `{"l":[{"b":2,"a":1}]}`)}, want: `{"l":[{"a":1,"b":2}]}`},
		"null is no key": {edits: []string{edit("merge", "/", `{"l":[{"id":null,"name":"a"},{"id":null,"name":"b"}]}`)},
			want: `{"l":[{"id":null,"name":"a"},{"id":null,"name":"b"}]}`},
		"leaf-lists": {edits: []string{
			edit("merge", "/a", `{"tags":["p","q"],"old":[1]}`), edit("merge", "/a", `{"tags":["q","r"]}`), edit("delete", "/a/tags=p", ""),
			edit("create", "/a/tags=s", `{"tags":["s"]}`), edit("replace", "/a/old", `{"old":[2]}`),
		}, want: `{"a":{"tags":["q","r","s"],"old":[2]}}`},
		"a leaf becomes a container, and back": {edits: []string{edit("merge", "/", `{"a":1,"b":{"c":{}}}`), edit("merge", "/", `{"a":{"x":1},"b":2}`)},
			want: `{"b":2,"a":{"x":1}}`},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t)
			for _, one := range c.edits {
				check(t, r.send(one))
			}
			if got := r.read(c.path, !c.shallow); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestAnEditThatCannotBeAppliedChangesNothing(t *testing.T) {
	for bad, want := range map[string]string{
		edit("merge", "/new/cell[@id='4'", `{}`):                          "character",
		edit("merge", "/new", `"{\"x\":"`):                                "not valid JSON",
		edit("merge", "/cell/new", `{"x":1}`):                             "which entry",
		edit("replace", "/cell=4", ""):                                    "no value",
		edit("replace", "/cell=4", `{"id":5}`):                            "other keys",
		edit("replace", "/", `7`):                                         "not an object",
		edit("merge", "/cell", `"junk"`):                                  "not an object",
		edit("merge", "/new", `{"c":{"id":1},"c":[{"id":2}]}`):            "as a container",
		edit("rename", "/new", `{}`):                                      "unknown",
		edit("merge", "/new", `{"x":1,"pair":[{"a":1}]}`):                 "lacks its keys",
		edit("merge", "/new", `{"x":"`+strings.Repeat("x", 4<<20+1)+`"}`): "limit",
	} {
		r := newFixture(t, naive.ListKeys)
		err := r.send(edit("merge", "/cell=4", `{"id":4}`), bad, edit("merge", "/cell=4", `{"x":1}`))
		if got := r.read("", true); err == nil || !strings.Contains(err.Error(), want) || got != `{"cell":[{"id":4,"x":1}]}` {
			t.Errorf("%.80s: the fault is %v, and the tree %.80s", bad, err, got)
		}
	}
}

func TestANewEpochStartsEmptyAndTheOldIsDropped(t *testing.T) {
	r := newFixture(t)
	check(t, r.send(edit("merge", "/a", `{"x":1}`)))
	old := r.tree
	r.tree.Epoch = 70
	if rows, _ := r.apply(Input{Tree: old, Load: true}, []byte(`{"late":1}`), 50); len(rows) > 0 || r.read("", true) != "" {
		t.Errorf("the old epoch lives on: %q", rows)
	}
	check(t, r.send(edit("merge", "/b", `{}`)))
	for _, cached := range []Tree{old, r.tree} {
		rows, _ := r.apply(Input{Tree: cached}, nil, 51)
		r.write(rows)
	}
	check(t, r.store.View(func(rows tree.Rows) error {
		if trees := Trees(rows); len(trees) != 1 || trees[0] != r.tree {
			t.Errorf("the trees are %v", trees)
		}
		return nil
	}))
}

func TestASourceThatWasMadeAgainIsNotARepeat(t *testing.T) {
	r := newFixture(t)
	for i, origin := range []Origin{{Offset: 90, Time: 1}, {Offset: 0, Time: 2}} {
		rows, _ := r.apply(Input{Tree: r.tree, Event: &origin}, eventBody(edit("merge", "/x", fmt.Sprint(i))), int64(i))
		r.write(rows)
	}
	if got := r.read("", true); got != `{"x":1}` {
		t.Error(got)
	}
}

func TestStoredCacheFormats(t *testing.T) {
	input := Input{Tree: Tree{"CH/1", 7}, Event: &Origin{Topic: "dmi-cm-events", Partition: 2, Offset: 40, Time: 1767603600000}}
	golden.Check(t, "cache-input.v1.json", input)

	const want = `{"m:site":{"tags":["a"],"cell":[{"id":"4","pci":17}],"unit":[{"id":"u 1","on":true}]}}`
	written, stored := newFixture(t), newFixture(t)
	rows, err := written.apply(input, eventBody(
		edit("merge", "/m:site/cell[@id='4']", `{"pci":17}`), edit("merge", "/site/unit=u%201", `{"on":true}`), edit("merge", "/site", `{"tags":["a"]}`)), 3)
	check(t, err)
	var lines []string
	for _, row := range rows {
		lines = append(lines, row.Key+" "+string(row.Value))
	}
	text := string(golden.Read(t, "cache-rows.v1.txt"))
	if got := strings.Join(lines, "\n"); got != text {
		t.Errorf("the rows are now written as\n%s", got)
	}
	for line := range strings.SplitSeq(text, "\n") {
		key, value, _ := strings.Cut(line, " ")
		stored.write([]tree.Change{{Key: key, Value: []byte(value)}})
	}
	if again, _ := stored.apply(input, eventBody(edit("delete", "/", "")), 4); stored.read("", true) != want || len(again) > 0 {
		t.Errorf("the stored rows read as %s, and a repeat writes %q", stored.read("", true), again)
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
