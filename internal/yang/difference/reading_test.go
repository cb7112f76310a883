package difference

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/internal/yang/difference/differencetest"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// A reading is one edit of a tree, and the tree after it or the words of its refusal. All here are model-labelled.
type reading struct{ name, tree, edit, want string }

func checkReadings(t *testing.T, model schema.Model, readings []reading) {
	t.Helper()
	for _, r := range readings {
		d := loaded(t, model, r.tree)
		d.alternateID = "/Net=West/Node=1"
		live, _ := d.synced(t, filtered(t), noLimit)
		if _, refused := d.draft(t, r.edit); refused != nil || r.want[0] != '{' {
			if r.want[0] == '{' || !strings.Contains(fmt.Sprint(refused), r.want) {
				t.Errorf("%s: the faults are %v, want %s", r.name, refused, r.want)
			}
			continue
		}
		if out := d.change(t, filtered(t), r.edit); out != nil {
			if err := live.ApplyAll(out); err != nil {
				t.Fatal(err)
			}
		}
		if err := differencetest.Compare(live.JSON(), []byte(r.want), live.Ordered); err != nil {
			t.Errorf("%s: %v", r.name, err)
		}
	}
}

func patchOf(edits ...string) string {
	return `{"ietf-yang-patch:yang-patch":{"patch-id":"p","edit":[` + strings.Join(edits, ",") + `]}}`
}

func networkModel(t *testing.T) schema.Model {
	return readModel(t, "testdata/shelf", "../testdata/network")
}

func TestSpellingsThatNeedNoSchema(t *testing.T) {
	const before, after = `{"shelf:box":{"port":[{"name":"a","mtu":1}]}}`, `{"shelf:box":{"port":[{"name":"a","mtu":2}]}}`
	var readings []reading
	for _, box := range []string{
		"/Net=West/Node=1/box", "Node[@id='1']/box", "/n:Net[id=West]/n:Node=1/shelf:box", "Net=West,Node=1/box",
		"/{urn:example:shelf}box", "/urn:example:shelf:box", "openconfig:/box", "/openconfig:box", "/rfc7951:/shelf:box", "shelf:/box", "rfc7951:shelf:box",
	} {
		readings = append(readings, reading{box, before, editOf("merge", box+"/port=a/mtu", `{"mtu":2}`), after})
	}
	inner := editOf("replace", "mtu", `{"mtu":2}`)
	deep := editOf("merge", "/box/port=a/mtu", "2")
	for range 9 {
		deep = editOf("patch", "/", patchOf(deep))
	}
	const cell = `{"id":"4","attributes":{"pci":%d}}`
	node := func(pci int) string { return fmt.Sprintf(`{"net:Node":[{"id":"1","Cell":[`+cell+`]}]}`, pci) }
	net := func(pci int) string {
		return fmt.Sprintf(`{"net:Net":[{"id":"West","Node":[{"id":"1","Cell":[`+cell+`]}]}]}`, pci)
	}
	readings = append(readings, []reading{
		{"the device itself", before, editOf("merge", "/Net=West/Node=1", `{"Node":[{"id":"1",`+after[1:]+`]}`), after},
		{"data that starts with the element", node(1), editOf("merge", "/Net=West/Node=1/Cell=4#/attributes/pci", "2"), node(2)},
		{"data that starts with the network", net(1), editOf("merge", "/Node=1/Cell[id='4']#attributes", `{"pci":2}`), net(2)},
		{"attributes with their module", node(1), editOf("delete", "/Node=1/Cell=4#/net:attributes", ""), `{"net:Node":[{"id":"1","Cell":[{"id":"4"}]}]}`},
		{"a module's own root", before, editOf("delete", "/shelf:/", ""), "expected a name"},
		{"a patch whose name is escaped", before, editOf("patch", "/box/port=a", strings.Replace(fmt.Sprintf("%q", patchOf(inner)), "yang-", `y\u0061ng-`, 2)), after},
		{"a # in a key", before, editOf("delete", "/box/port=a#/mtu", ""), before},
		{"a namespace in a value", before, editOf("merge", "/", strings.Replace(after, "shelf:", "urn:example:shelf:", 1)), after},
		{"patches in patches", before, editOf("patch", "/Node=1/box/", fmt.Sprintf("%q", patchOf(editOf("patch", "/port=a", patchOf(inner))))), after},
		{"a patch in an array", before, editOf("update", "/box/port=a", "["+patchOf(inner)+"]"), after},
		{"an empty patch", before, editOf("replace", "/box", patchOf()), before},
		{"a broken patch", before, editOf("patch", "/box", patchOf(`{"operation":"merge"}`)), `no string "target"`},
		{"too many patches", before, deep, "limit of 8"},
		{"a named key's delete", before, editOf("remove", "/box/port[name='a']/shelf:name", ""), `{"shelf:box":{}}`},
		{"a positional key's delete", before, editOf("delete", "/box/port=a/name", ""), `{"shelf:box":{}}`},
		{"a leaf with its value", before, editOf("replace", "/box/port=a/mtu[.='2']", `{"mtu":2}`), after},
		{"a leaf with its old value", before, editOf("replace", "/box/port=a/mtu[.='1']", `{"mtu":2}`), after},
		{"a new leaf with its value", before, editOf("create", "/box/port=a/peer[.='u']", `{"peer":"u"}`), `{"shelf:box":{"port":[{"name":"a","mtu":1,"peer":"u"}]}}`},
		{"its delete", before, editOf("delete", "/box/port=a/mtu[.='1']", ""), `{"shelf:box":{"port":[{"name":"a"}]}}`},
	}...)
	checkReadings(t, networkModel(t), readings)
	checkReadings(t, schema.Model{}, append(readings, reading{"the device's delete", before, editOf("delete", "/Node=1", ""), `{}`}))
}

func TestReadingsByTheSchema(t *testing.T) {
	const (
		base  = `"base-if:ports":{"port":[{"name":"e0"}]}`
		open  = `"open-if:ports":{"port":[{"name":"e0"}]}`
		mtu   = `{"port":[{"name":"e0","config":{"mtu":2}}]}`
		rules = `{"shelf:box":{"rule":[{"name":"a"},{"name":"b"}]}}`
		moved = `{"shelf:box":{"rule":[{"name":"b"},{"name":"a"}]}}`
		vlans = `{"net:names":{"vlan":[{"tag":7},{"tag":"300"}]}}`
	)
	move := func(target, point string) string {
		return fmt.Sprintf(`{"operation":"move","target":%q,"where":"before","point":%q}`, target, point)
	}
	checkReadings(t, networkModel(t), []reading{
		{"the namesake that is cached", "{" + open + "}", editOf("delete", "/ports/port=e0", ""), `{"open-if:ports":{}}`},
		{"the one that fits the target", "{" + base + "," + open + "}", editOf("merge", "/ports/port=e0/config/mtu", "2"), "{" + base + `,"open-if:ports":` + mtu + "}"},
		{"the one that fits the value", "{}", editOf("merge", "/ports", mtu), `{"open-if:ports":` + mtu + "}"},
		{"a member that fits", "{}", editOf("replace", "/", `{"ports":`+mtu+"}"), `{"open-if:ports":` + mtu + "}"},
		{"a member that was cached", "{" + open + "}", editOf("replace", "/", `{"ports":{"port":[{"name":"e1"}]}}`), `{"open-if:ports":{"port":[{"name":"e1"}]}}`},
		{"either namesake", "{" + base + "," + open + "}", editOf("delete", "/ports/port=e0", ""), "several modules"},
		{"either, as a member", "{}", editOf("merge", "/", `{"ports":{"port":[{"name":"e1"}]}}`), "several modules"},
		{"a node that a load left apart", `{"ports":{"port":[{"name":"e0"}]}}`, editOf("merge", "/ports/port=e0/config/mtu", "2"), `{"ports":` + mtu + "}"},
		{"that node with a module", `{"ports":{"port":[{"name":"e0"}]}}`, editOf("merge", "/open-if:ports/port=e0/config/mtu", "2"), `{"ports":` + mtu + "}"},
		{"the one that fits further", "{}", editOf("merge", "/ports/port=e0/config/x", "2"), `{"open-if:ports":{"port":[{"name":"e0","config":{"x":2}}]}}`},
		{"an origin", "{" + base + "," + open + "}", editOf("delete", "base-if:/ports", ""), "{" + open + "}"},
		{"a first edit with the alternate id", "{}", editOf("create", "/Net=West/Node=1/box/port=a/peer[.='u']", ""), `{"shelf:box":{"port":[{"name":"a","peer":"u"}]}}`},
		{"an element beside other top nodes", rules, editOf("create", "/Node=1/Cell=4", ""), rules[:len(rules)-1] + `,"net:Node":[{"id":"1","Cell":[{"id":"4"}]}]}`},
		{"a node that no module has", rules, editOf("merge", "/Node=1/extra", "1"), rules[:len(rules)-1] + `,"extra":1}`},
		{"a mounted node", `{}`, editOf("merge", "/Net=East/names/vlan=07", `{"use":"x"}`), `{"net:Net":[{"id":"East","names":{"vlan":[{"tag":7,"use":"x"}]}}]}`},
		{"a patch that is a leaf's text", `{}`, editOf("merge", "/box/port=a/role", fmt.Sprintf("%q", patchOf())), fmt.Sprintf(`{"shelf:box":{"port":[{"name":"a","role":%q}]}}`, patchOf())},
		{"a point with the alternate id", rules, move("/Node=1/box/rule=b", `/Net=West/Node=1/box/rule[name="b"][name="a"]`), moved},
		{"a point in a patch", rules, editOf("patch", "/box", patchOf(move("/rule=b", "/rule=a"))), moved},
		{"a point with another's predicate", rules, move("/box/rule=b", `/box/rule[name="c"][name="a"]`), "not the target's"},
		{"a time", `{"shelf:box":{"job":[{"at":"2025-12-31T23:59:60.50Z"}]}}`, editOf("delete", "/box/job[at='2026-01-01T01:29:60.5+01:30']", ""), `{"shelf:box":{}}`},
		{"a domain name", `{"net:names":{"host":[{"name":"Example.ORG"}]}}`, editOf("delete", "/names/host=example.org", ""), `{"net:names":{}}`},
		{"a number within a union's range", vlans, editOf("delete", "/names/vlan=007", ""), `{"net:names":{"vlan":[{"tag":"300"}]}}`},
		{"one past it", vlans, editOf("delete", "/names/vlan=0300", ""), vlans},
		{"one in its gap", `{}`, editOf("create", "/names/vlan=50", ""), `{"net:names":{"vlan":[{"tag":"50"}]}}`},
	})
}

func TestWithoutASchemaNoGuessIsSilent(t *testing.T) {
	const coded, named, unclear = `{"l":[{"label":"x","code":"4"}]}`, `{"l":[{"code":"4","name":"x"}]}`, "unclear which entry"
	checkReadings(t, schema.Model{}, []reading{
		{"a changed entry", coded, editOf("merge", "/", `{"l":[{"label":"y","code":"4"}]}`), unclear},
		{"a key that isn't the first leaf", coded, editOf("merge", "/l=4/label", `"y"`), unclear},
		{"its delete", coded, editOf("delete", "/l=4", ""), unclear},
		{"a changed name", named, editOf("merge", "/", `{"l":[{"code":"4","name":"y"}]}`), unclear},
		{"a leaf that may be the key", named, editOf("delete", "/l=4/code", ""), unclear},
		{"a number among names", `{"l":[{"name":"x","index":4}]}`, editOf("merge", "/l=4/power", "2"), unclear},
		{"a name that is cached", `{"l":[{"name":"x","code":"k"}]}`, editOf("create", "/l=k", `{"l":[{"name":"x","code":"k","power":2}]}`), unclear},
		{"a name that another entry's leaf has", `{"l":[{"name":"x","peer":"y"}]}`, editOf("merge", "/l=y/peer", `"x"`), `{"l":[{"name":"x","peer":"y"},{"name":"y","peer":"x"}]}`},
		{"another entry", named, editOf("merge", "/", `{"l":[{"code":"5","name":"y"}]}`), `{"l":[{"code":"4","name":"x"},{"code":"5","name":"y"}]}`},
		{"a name that is no key", `{"l":[{"id":"4","name":"x"}]}`, editOf("delete", "/l=4/name", ""), `{"l":[{"id":"4"}]}`},
	})
}

func TestAValueIsNotAddedBesideTheEntryThatATargetMade(t *testing.T) {
	_, refused := new(device).draft(t, editOf("merge", "/l=a,b/power", "1"), editOf("merge", "/", `{"l":[{"name":"a","type":"b","power":2}]}`))
	if !strings.Contains(fmt.Sprint(refused), "unclear which entry") {
		t.Errorf("the faults are %v", refused)
	}
}

func TestASchemaThatComesLaterTellsNamesakesApart(t *testing.T) {
	const ports = `ports":{"port":[{"name":"e0","config":{"mtu":2}}]}}`
	d, model := loaded(t, schema.Model{}, `{"`+ports), networkModel(t)
	tree.Convert(&d.rows, root, "new/", model, nil)
	var got strings.Builder
	if _, err := tree.Read(&got, &d.rows, "new/", nil, tree.Window{}, model); got.String() != `{"open-if:`+ports {
		t.Errorf("the tree is %s, %v", &got, err)
	}
}
