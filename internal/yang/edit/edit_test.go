package edit

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/modules"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// namesakes has nodes with a child of their own name, and one name that two modules have.
func namesakes(t *testing.T) schema.Model {
	t.Helper()
	const id, x = `key id; leaf id { type uint8; }`, `leaf x { type string; }`
	outline, err := modules.Parse(`module m { namespace "urn:m"; prefix p; container twin { `+x+` }
		list net { `+id+x+` list net { `+id+x+` } }
		container box { `+x+` container box { leaf y { type string; } } }
		container ports { `+x+` list ports { `+id+x+` } }
		list slot { `+id+x+` container slot { `+x+` } } }`,
		`module n { namespace "urn:n"; prefix q; container twin { `+x+` } }`)
	if err != nil {
		t.Fatal(err)
	}
	s, err := schema.New(outline)
	if err != nil {
		t.Fatal(err)
	}
	return schema.Model{Schema: s}
}

func read(t *testing.T, model schema.Model, operation, target, value string) Full {
	t.Helper()
	var event notification.Event
	const text = `{"push-change-update":{"datastore-changes":{"yang-patch":{"edit":[{"operation":%q,"target":%q,"value":%s}]}}}}`
	if err := event.Scan(fmt.Appendf(nil, text, operation, target, value)); err != nil {
		t.Fatal(err)
	}
	var reader Reader
	reader.Open(&event, Device{Model: model})
	e, err := reader.ReadFull(0)
	if err != nil || e.TargetErr != nil {
		t.Fatal(err, e.TargetErr)
	}
	return e
}

func TestOperations(t *testing.T) {
	for name, want := range map[string]Operation{
		"Insert": Create, "PATCH": Merge, "update": Replace, "remove": Delete, "move": Move, "read": Read, "": Unknown, "replaced": Unknown,
	} {
		if got := OperationOf(name); got != want {
			t.Errorf("%q is %d, want %d", name, got, want)
		}
	}
}

func TestWrappers(t *testing.T) {
	none, known := schema.Model{}, namesakes(t)
	for _, c := range []struct {
		name                     string
		model                    schema.Model
		operation, target, value string
		wrapped, otherKeys       bool
	}{
		{"pieces", none, "merge", "/p", `[{"p":{"a":1}},{"m:p":{"b":1}}]`, true, false},
		{"a bare piece", none, "merge", "/p", `[{"p":{"a":1}},{"b":1}]`, false, false},
		{"only the annotation", none, "merge", "/p", `{"@p":{"o:n":1}}`, true, false},
		{"another id", none, "merge", "/l=5", `{"l":[{"id":"a","n":4}]}`, false, true},
		{"another leaf has the key", none, "merge", "/l=5", `{"l":[{"id":"a","n":5}]}`, true, false},
		{"RFC 7951's form", none, "merge", "/l=5", `{"m:l":[{"id":"a"}]}`, true, true},
		{"one entry is the target", none, "merge", "/l=5", `{"l":[{"id":4},{"id":5}]}`, true, true},
		{"a replace is no POST", none, "replace", "/l=5", `{"l":[{"id":4}]}`, true, false},
		{"keys compare by value", known, "merge", "/net=1", `{"p:net":[{"id":"01"}]}`, true, false},
		{"children, one with the target's key", known, "create", "/net=1", `{"net":[{"id":1},{"id":2}]}`, false, true},
		{"a leaf that is no key", known, "merge", "/net[x='a']", `{"net":[{"x":"b"}]}`, true, false},
		{"another module", known, "merge", "/net=1", `{"z:net":[{"id":1}]}`, false, false},
		{"the target's leaves", known, "merge", "/box", `{"box":{"x":"a"}}`, true, false},
		{"the child's leaves", known, "merge", "/box", `{"box":{"y":"a"}}`, false, false},
		{"an array is the list", known, "merge", "/ports", `{"ports":[{"x":"a"}]}`, false, false},
		{"an object without keys is the container", known, "merge", "/slot=1", `{"slot":{"x":"a"}}`, false, false},
	} {
		e := read(t, c.model, c.operation, c.target, c.value)
		keys := e.LastStep().Keys
		if list := e.Node().Node; list != nil {
			NameKeys(keys, list.Keys)
		}
		var got Content
		if e.Unwrap(&got, e.Tree, e.Value, keys); got.Wrapped != c.wrapped || got.OtherKeys != c.otherKeys {
			t.Errorf("%s: got %+v", c.name, got)
		}
	}
}

func TestPositionalKeysAreNamedIfThereAreEnoughNames(t *testing.T) {
	for count, want := range map[int]string{1: "name", 2: "name,type", 3: ",,"} {
		if got := strings.Join(path.KeyNames(NameKeys(make([]path.Key, count), []string{"name", "type"})), ","); got != want {
			t.Errorf("%d keys are named %q, want %q", count, got, want)
		}
	}
}

func TestAWrapperSaysWhichNamesakeIsMeant(t *testing.T) {
	model := namesakes(t)
	if e := read(t, model, "merge", "/twin", `{"q:twin":{"x":"a"}}`); e.Node().Node != model.Schema.Root.Child("n", "twin") {
		t.Errorf("the target is %+v", e.Node())
	}
	if e := read(t, model, "merge", "/twin", `{"x":"a"}`); !e.Node().Unknown() {
		t.Errorf("without a wrapper, the target is %+v", e.Node())
	}
}
