package match

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// oddModules have the shapes that the lab's lack. Two of them share a prefix.
var oddModules = []string{`module odd { yang-version 1.1; namespace "urn:odd"; prefix o;
	list net { key id; leaf id { type string; } leaf x { type string; }
		list net { key id; leaf id { type string; } leaf x { type string; } } }
	container box { leaf outer { type string; } container box { leaf inner { type string; } } }
	container old { list cell { key index; leaf index { type string; } leaf power { type string; } } }
	container misc { leaf-list vlan { type uint16; } leaf note { type string; }
		list flag { key on; leaf on { type empty; } leaf x { type string; } } } }`,
	`module one { namespace "urn:one"; prefix v; import lab { prefix l; }
	augment "/l:site" { leaf twin { type string; } leaf only { type string; } }
	augment "/l:site/l:unit/l:cell" { leaf index { type string; } } }`,
	`module two { namespace "urn:two"; prefix v; import lab { prefix l; } augment "/l:site" { leaf twin { type string; } } }`,
}

const anyDataModule = `module any { yang-version 1.1; namespace "urn:any"; prefix a; container store { anydata blob; } }`

func checkWithSchema(t *testing.T, s *schema.Schema, operation string, rules []rule) {
	for i := range rules {
		if rules[i].schema = s; rules[i].operation == "" {
			rules[i].operation = operation
		}
	}
	checkRules(t, rules)
}

func TestKeysWithASchema(t *testing.T) {
	wrong := []string{"cell=id", "route=name,kind"}
	checkWithSchema(t, labSchema(t, oddModules...), "merge", []rule{
		{name: "the schema names the filter's", filter: "/site/route=bgp,a", target: "/site/route[name=a][kind='l:bgp']", listKeys: wrong, want: whole},
		{name: "the schema names the target's", filter: "/site/route[name=a]", target: "/site/route=bgp,a", listKeys: wrong, want: whole},
		{name: "list keys keep no leaf", filter: "//pci", target: "/site/unit=u/cell", listKeys: wrong,
			value: `[{"index":1,"id":"x","pci":2}]`, want: `[{"index":1,"pci":2}]`},
		{name: "the first key", filter: "/site/route=bgp", target: "/site/route=lab:bgp,a", want: whole},
		{name: "too many keys", filter: "/site/unit[unitId=a][x=b]", target: "/site/unit=a,b", want: none, mismatches: 1},
		{name: "two spellings of one entry", filter: "//cell=04/pci | //cell=4/power | //cell=%2B4/id", target: "/site/unit=u",
			value: `{"cell":[{"index":"004","pci":1,"power":2,"id":"i","name":"n"},{"index":5,"pci":1}]}`,
			want:  `{"cell":[{"index":"004","pci":1,"power":2,"id":"i"}]}`},
		{name: "one step, two types", filter: "//cell=04/power", target: "/",
			value: `{"old":{"cell":[{"index":"4","power":1}]},"site":{"unit":[{"unitId":"u","cell":[{"index":4,"power":2}]}]}}`,
			want:  `{"site":{"unit":[{"unitId":"u","cell":[{"index":4,"power":2}]}]}}`},
		{name: "a key's namesake", filter: "//cell=1/pci", target: "/site/unit=u/cell",
			value: `[{"one:index":"1","pci":1},{"one:index":"2","lab:index":1,"pci":2}]`, want: `[{"lab:index":1,"pci":2}]`, mismatches: 1},
		{name: "a leaf that is no key", filter: "//cell[name=n]/pci", target: "/site/unit=u/cell",
			value: `[{"index":1,"name":"n","pci":1},{"index":2,"name":"m","pci":2}]`, want: `[{"index":1,"pci":1}]`},
		{name: "is never a positional key", filter: "//cell[id=1]", target: "/site/unit=u/cell=1", want: none, mismatches: 1},
		{name: "a list without keys keeps none", filter: "//fault", target: "/site/alarms", value: `{"active":[{"name":"n","fault":1}]}`, want: `{"active":[{"fault":1}]}`},
		{name: "and has none guessed", filter: "//active=n", target: "/site/alarms", value: `{"active":[{"name":"n"}]}`, want: none, mismatches: 1},
		{name: "an empty key", filter: "/misc/flag=/x", target: "/misc", value: `{"flag":[{"on":[null],"x":"1"}]}`, want: whole},
		{name: "a leaf-list's value", filter: "/misc/vlan=07", target: "/misc", value: `{"vlan":[6,7]}`, want: `{"vlan":[7]}`},
		{name: "a leaf-list's target", filter: "/misc/vlan=07", target: "/misc/vlan[.='7']", want: whole},
		{name: "a leaf-list goes", filter: "/misc/vlan=07", operation: "delete", target: "/misc/vlan", want: whole},
		{name: "the target has the other key", filter: "/site/route[name=a]", target: "/site/route[kind=bgp]",
			value: `[{"kind":"bgp","name":"a"},{"kind":"bgp","name":"b"}]`, want: `[{"kind":"bgp","name":"a"}]`},
		{name: "part of the keys is no entry", filter: "/site/route=bgp,a", operation: "replace", target: "/site/route[kind=bgp]",
			value: `[{"kind":"bgp","name":"secret"}]`, want: `[]`},
		{name: "any kind", filter: "/site/route[name=a][kind=*]", target: "/site/route=bgp,a", want: whole},
		{name: "any kind, another name", filter: "/site/route[name=a][kind=*]", target: "/site/route=a,b", want: none},
	})
}

func TestModulesWithASchema(t *testing.T) {
	const site = `{"mtu":1,"lab-extra:mtu":2,"one:twin":"3","two:twin":"4","only":"5"}`
	rules := []rule{
		{name: "no module is the parent's", filter: "/site/mtu", want: `{"mtu":1}`},
		{name: "at any depth too", filter: "//mtu", want: `{"mtu":1}`},
		{name: "a prefix", filter: "/l:site/x:mtu", want: `{"lab-extra:mtu":2}`},
		{name: "the only one of its name", filter: "/site/only", want: `{"only":"5"}`},
		{name: "the wrong module", filter: "/site/lab:only", want: none},
		{name: "an unclear name", filter: "/site/twin", want: `{"one:twin":"3","two:twin":"4"}`},
		{name: "an unclear prefix", filter: "/site/v:twin", want: `{"one:twin":"3","two:twin":"4"}`},
		{name: "one of two namesakes", filter: "/site/two:twin", want: `{"two:twin":"4"}`},
		{name: "a module's nodes", filter: "/site/one:*", want: `{"one:twin":"3","only":"5"}`},
		{name: "a prefix's nodes", filter: "/site/x:* | /site/l:*", want: `{"mtu":1,"lab-extra:mtu":2}`},
		{name: "an unclear prefix's nodes", filter: "/site/v:*", want: none},
	}
	for i := range rules {
		rules[i].target, rules[i].value = "/site", site
	}
	checkWithSchema(t, labSchema(t, oddModules...), "merge", rules)
}

func TestWrappersWithASchema(t *testing.T) {
	checkWithSchema(t, labSchema(t, oddModules...), "replace", []rule{
		{name: "a nested entry", filter: "/net=A/x", target: "/net=A", value: `{"odd:net":[{"id":"B","x":"1"}]}`, want: `{}`},
		{name: "is its subscriber's", filter: "/net=A/net=B", target: "/net=A", value: `{"odd:net":[{"id":"B","x":"1"}]}`, want: whole},
		{name: "the entry itself", filter: "/net=A/x", target: "/net=A", value: `{"net":[{"id":"A","x":"1"}]}`, want: whole},
		{name: "a nested container", filter: "/box/box/inner", target: "/box", value: `{"box":{"inner":"1"}}`, want: whole},
		{name: "the container itself", filter: "/box/box", target: "/box", value: `{"box":{"outer":"1"}}`, want: `{"box":{}}`},
		{name: "both", filter: "/box/box/inner", target: "/box", value: `{"box":{"box":{"inner":"1"}}}`, want: whole},
		{name: "a key with its list's name", filter: "/site/address/address", target: "/site/address=::1", value: `{"address":"::1"}`, want: whole},
		{name: "and its wrapper", filter: "/site/address/length", target: "/site/address=::1", value: `{"address":[{"address":"0::1","length":8}]}`, want: whole},
		{name: "another module's node is no wrapper", filter: "/site/owner", target: "/site", value: `{"shop:site":{"owner":"w"}}`, want: `{}`, unknown: 1},
		{name: "a container in an array is no entry", filter: "/box/outer", target: "/box", value: `[{"outer":"1","name":"n"}]`, want: `[{"outer":"1"}]`, unknown: 1},
	})
}

func TestWhoHearsOfADelete(t *testing.T) {
	checkWithSchema(t, labSchema(t, oddModules...), "delete", []rule{
		{name: "far above", filter: "//pci", target: "/site", want: whole},
		{name: "a namesake that lacks it", filter: "//cell/pci", target: "/old/cell=1", want: none},
		{name: "a star that lacks it", filter: "//*/pci", target: "/site/backup", want: none},
		{name: "before the //", filter: "/*//pci", target: "/old", want: none},
		{name: "another module", filter: "//x:*", target: "/site/unit=u", want: none},
		{name: "another entry", filter: "/site/unit=a//pci", target: "/site/unit=b/cell=1", want: none},
		{name: "every entry", filter: "/site/unit=a//pci", target: "/site/unit/cell", want: whole},
		{name: "a leaf holds nothing", filter: "//pci | /site/*/pci", target: "/site/owner", want: none},
		{name: "one side is enough", filter: "//pci | //interval", target: "/site/backup", want: whole},
		{name: "a replace", filter: "//pci", operation: "replace", target: "/site/unit=u", value: `{"unit":[{"unitId":"u"}]}`, want: whole},
		{name: "a replace elsewhere", filter: "//pci", operation: "replace", target: "/site/backup", value: `{"interval":1}`, want: none},
		{name: "a filter that the schema lacks", filter: "//cell/vendor", target: "/site/unit=u/cell=1", want: whole},
		{name: "hears no more than without one", filter: "//cell/vendor", target: "/site/unit=u", want: none},
		{name: "a target that the schema lacks", filter: "//pci", target: "/site/vendor", want: none, unknown: 1},
	})
	checkWithSchema(t, labSchema(t, anyDataModule), "delete", []rule{
		{name: "anydata can hold anything", filter: "//pci", target: "/store", want: whole},
		{name: "and nothing in it is unknown", filter: "//pci", operation: "merge", target: "/store/blob/a", value: `{"pci":1}`, want: whole},
	})
}

func TestNodesThatTheSchemaLacks(t *testing.T) {
	checkWithSchema(t, labSchema(t), "merge", []rule{
		{name: "in a target", filter: "/site", target: "/site/vendor/x", want: whole, unknown: 1},
		{name: "are guessed at", filter: "/site/port=1/x", target: "/site", value: `{"port":[{"id":1,"x":2,"y":3}]}`, want: `{"port":[{"id":1,"x":2}]}`, unknown: 1},
		{name: "take list keys", filter: "/site/port[b=2]", target: "/site/port=1,2", listKeys: []string{"port=a,b"}, want: whole, unknown: 1},
		{name: "a leaf's value is not withheld", filter: "//pci", target: "/site/owner", value: `"{"`, want: none},
		{name: "a container's is", filter: "//pci", target: "/site", value: `7`, want: none, withheld: 1},
	})
}

func TestCanMatch(t *testing.T) {
	model := schema.Model{Schema: labSchema(t, oddModules...)}
	for want, filters := range map[bool][]string{
		true: {"", "/", "/site", "//cell/pci", "/l:site/x:*", "/nothing | //pci", "//route=bgp", "//route[name=*]", "/misc/vlan=1", "/*/*/*/*", "//only", "/site/twin", "//cell[id=1]"},
		false: {"/cell", "//pic", "/site/pci", "/x:site", "//cell[pic=1]", "//route=a,b,c", "/site=1", "/site/owner/*",
			"/*/*/*/*/*", "/shop:*", "/site["},
	} {
		for _, filter := range filters {
			if CanMatch(filter, model) != want {
				t.Errorf("%q: want %v", filter, want)
			}
		}
	}
	if !CanMatch("/any", schema.Model{}) || !CanMatch("/store/blob/a/b", schema.Model{Schema: labSchema(t, anyDataModule)}) {
		t.Error("a filter is refused where nothing is known")
	}
}

// The schema has 2^100 places, so only a search that visits each node once can finish.
func TestSearchesAreNotExponential(t *testing.T) {
	outline := schema.Outline{Modules: []schema.Module{{Name: "m"}}}
	var children []int
	for level := range 100 {
		for _, name := range []string{"a", "b"} {
			outline.Nodes = append(outline.Nodes, schema.OutlineNode{Name: name, Kind: schema.Container, Children: children})
		}
		children = []int{2 * level, 2*level + 1}
	}
	outline.Nodes = append(outline.Nodes, schema.OutlineNode{Kind: schema.Container, Children: children})
	s, err := schema.New(outline)
	if err != nil {
		t.Fatal(err)
	}
	filter := strings.Repeat("//*//a", 30) + "//z"
	if CanMatch(filter, schema.Model{Schema: s}) {
		t.Error("the schema has no z")
	}
	rule{schema: s, operation: "delete", target: "/a", want: none}.check(t, "//b//z")
}

func TestSchemasShareARouteAndAreFreed(t *testing.T) {
	c := compilerWith(t)
	entry := entryOf(t, c, "A", "//l=04/x")
	small, large := c.Route([]Entry{entry}), mergedRoute(t, c, entry)
	event := eventOf(editOf("delete", "/p/l=4", ""), editOf("delete", "/p", ""))
	var (
		roots   []weak.Pointer[schema.Node]
		workers sync.WaitGroup
	)
	for keyType, want := range map[string]string{"uint8": event, "string": eventOf(editOf("delete", "/p", ""))} {
		s := schemaOf(t, fmt.Sprintf(`module m { namespace "urn:m"; prefix m;
			container p { list l { key k; leaf k { type %s; } leaf x { type string; } } } }`, keyType))
		roots = append(roots, weak.Make(s.Root))
		for _, route := range []*Route{small, small, large, large} {
			e := scanned(t, event)
			workers.Go(func() {
				if got := byClient(new(Matcher).match(e, Device{Named: route, Schema: s}))["A"]; got != want {
					t.Errorf("with a %s, got %s", keyType, got)
				}
			})
		}
	}
	workers.Wait()
	for deadline := time.Now().Add(time.Minute); roots[0].Value() != nil || roots[1].Value() != nil; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatal("the routes keep a schema alive")
		}
	}
	runtime.KeepAlive(small)
	runtime.KeepAlive(large)
}
