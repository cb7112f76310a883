package device

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
	"github.com/cmrelay/cmrelay/internal/yang/tree/naive"
)

func TestCacheAgreesWithANaiveTreeAcrossRepeats(t *testing.T) {
	for seed := range *seeds {
		r, device, random := newFixture(t, naive.ListKeys), naive.New(seed), rand.New(rand.NewPCG(seed, 1))
		var events, log []record
		for offset := range int64(40) {
			events = append(events, r.event(offset, device.Edit(), device.Edit()))
			next := len(log)
			log = append(log, events[offset])
			if random.IntN(4) == 0 { // The forwarder crashed, and repeats some.
				from := random.IntN(len(events))
				log = append(log, events[from:from+1+random.IntN(len(events)-from)]...)
			}
			if random.IntN(4) == 0 { // The cache's group was set back.
				next = max(0, next-random.IntN(4))
			}
			for ; next < len(log); next++ {
				if _, fault := r.apply(log[next], int64(next)); fault != nil {
					t.Fatalf("seed %d: %v in %s", seed, fault, log[next].value)
				}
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

func TestASourceThatWasMadeAgainIsNotARepeat(t *testing.T) {
	r := newFixture(t)
	for i, origin := range []stream.Origin{{Offset: 90, Time: 1}, {Offset: 0, Time: 2}} {
		_, fault := r.apply(record{Input: Input{Tree: r.tree, Event: &origin}, value: eventBody(edit("merge", "/x", fmt.Sprint(i)))}, int64(i))
		check(t, fault)
	}
	if got := r.read("", true); got != `{"x":1}` {
		t.Error(got)
	}
}

func TestEachEventGoesOnTopOfALoadOnce(t *testing.T) {
	r := withSchema(t, readSchema(t, labModules))
	first, second := r.event(1, alarm(1), edit("rename", "/site", "")), r.event(2, alarm(2))
	junk := record{Input: r.event(3).Input, value: []byte("{")}
	check(t, r.send(edit("merge", "/site/mtu", "1")))
	load := r.load(alarms(9), first, first, second, junk, first, second)
	if _, fault := r.apply(load, 5); fault != nil || r.read("", true) != alarms(9, 1, 2) {
		t.Errorf("the fault is %v, and the tree %s", fault, r.read("", true))
	}
	if again, _ := r.apply(load, 5); len(again) > 0 {
		t.Errorf("when it is read again, it writes %q", again)
	}
}

func TestALoadThatIsSetAsideLeavesTheTreeAsItWas(t *testing.T) {
	r := withSchema(t, readSchema(t, labModules))
	event := r.event(1, alarm(1))
	for offset, one := range []record{event, r.load(`[1]`, event), r.load(`{"c":`, event)} {
		if _, fault := r.apply(one, int64(offset)); (fault != nil) != one.Load || r.read("", true) != alarms(1) {
			t.Errorf("after %s the fault is %v, and the tree %s", one.value, fault, r.read("", true))
		}
	}
}

func TestALoadStopsReadingEventsAtItsLimit(t *testing.T) {
	const perEvent = 10_000
	body := eventBody(slices.Repeat([]string{edit("read", "/a", "")}, perEvent)...)
	var read int64
	endless := func(visit func(stream.Origin, []byte) bool) error {
		for read++; visit(stream.Origin{Offset: read}, body); {
			read++
		}
		return nil
	}
	to := inMemory(new(tree.Draft))
	to.progress = new(progress)
	result, err := new(editor).apply(to, Input{Load: true}, []byte(`{"a":1}`), follow.Position{Offset: 1}, endless)
	check(t, err)
	if _, row := to.rows.Seek("", ""); read != maxEditsOnTop/perEvent+1 || !errors.Is(result.fault, errTooManyOnTop) || row != nil || to.progress.Load != 0 {
		t.Errorf("after %d events it gives %+v, the row %s and %+v", read, result, row, to.progress)
	}
}

func TestEventsThatCannotBeFetchedAreNotTheLoadsFault(t *testing.T) {
	away, to := errors.New("no broker"), inMemory(new(tree.Draft))
	to.progress = new(progress)
	result, err := new(editor).apply(to, Input{Load: true}, []byte(`{"a":1}`), follow.Position{}, func(func(stream.Origin, []byte) bool) error { return away })
	if !errors.Is(err, away) || result != (outcome{}) {
		t.Errorf("it gives %+v, %v", result, err)
	}
}

func TestCheckLoad(t *testing.T) {
	for data, good := range map[string]bool{`{}`: true, `{"a":[{"id":1}]}`: true, `[1]`: false, `{"a":`: false} {
		if err := CheckLoad([]byte(data), path.ListKeys{}); (err == nil) != good {
			t.Errorf("%s gives %v", data, err)
		}
	}
}
