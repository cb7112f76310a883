package match

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/modules"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// A reading is an event's edits, and those of a client's copy: whole, none or their text. All here are model-labelled.
type reading struct{ name, filter, edits, want string }

// checkReadings tries each filter as a subscription, and as the grant of a subscription to every path.
func checkReadings(t *testing.T, s *schema.Schema, readings []reading) {
	t.Helper()
	for _, r := range readings {
		want := map[string]string{whole: eventOf(r.edits), none: ""}
		if _, known := want[r.want]; !known {
			want[r.want] = eventOf(r.want)
		}
		c := compilerWith(t)
		for client, got := range copiesOf(t, s, eventOf(r.edits), c, entryOf(t, c, "plain", r.filter), as(Limited, entryOf(t, c, "tenant")), as(Granted, entryOf(t, c, "tenant", r.filter))) {
			if got != want[r.want] {
				t.Errorf("%s, %s, schema %t:\ngot  %s\nwant %s", r.name, client, s != nil, got, want[r.want])
			}
		}
	}
}

func as(role Role, entry Entry) Entry {
	entry.Role = role
	return entry
}

// copiesOf gives each client's copy, which must be the same on a merged trie.
func copiesOf(t *testing.T, s *schema.Schema, event string, c *Compiler, entries ...Entry) map[string]string {
	t.Helper()
	values := map[string]string{}
	for _, route := range []*Route{c.Route(entries), mergedRoute(t, c, entries...)} {
		copies, err := new(Matcher).Copies(Device{Named: route, Schema: s, AlternateID: "/Net=West/Node=1"}, new(notification.Event), []byte(event))
		if err != nil {
			t.Fatal(err)
		}
		for _, entry := range entries {
			got := byClient(copies)[entry.Client]
			if first, seen := values[entry.Client]; seen && first != got {
				t.Errorf("%s gets %s, and on a merged trie %s", entry.Client, first, got)
			}
			values[entry.Client] = got
		}
	}
	return values
}

func networkSchema(t *testing.T) *schema.Schema {
	t.Helper()
	outline, err := modules.Read("../difference/testdata/shelf", "../testdata/network")
	if err != nil {
		t.Fatal(err)
	}
	s, err := schema.New(outline)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func patchOf(edits ...string) string {
	return `{"ietf-restconf:yang-patch":{"edit":[` + strings.Join(edits, ",") + `]}}`
}

func TestReadingsThatNeedNoSchema(t *testing.T) {
	set := func(target string) string { return editOf("merge", target, "2") }
	port := func(leaves string) string { return editOf("merge", "/", `{"port":[{"name":"a",`+leaves+`}]}`) }
	nested := func(edits ...string) string {
		return editOf("patch", "/", quote(patchOf(editOf("patch", "box", quote(patchOf(edits...))))))
	}
	device := func(members string) string { return editOf("merge", "/Node=1", `{"Node":[{"id":"1",`+members+`}]}`) }
	readings := []reading{
		{"the alternate id", "/box/port/mtu", set("/Net=West/Node=1/box/port=a/mtu"), whole},
		{"as a distinguished name", "/box/port/mtu", set("Net=West,Node=1/box/port=a/mtu"), whole},
		{"a tail among other edits", "/box/port=a", set("/Node=1/box/port=b/mtu") + "," + set("/Node=1/box/port=a/mtu") + "," + set("/Node=1/box/rule=a/action"), set("/Node=1/box/port=a/mtu")},
		{"a part of it", "/Node/Cell=4", set("/Net=West/Node=1/Cell=4#/attributes/pci"), whole},
		{"another element", "/box", set("/Node=2/box/port=a/mtu"), none},
		{"a star stays at its depth", "/*/attributes", set("/Node=1/Cell=4/attributes/pci"), none},
		{"a namespace", "/shelf:box/port/mtu", set("/{urn:example:shelf}box/port=a/mtu"), whole},
		{"an origin", "/shelf:box/port/mtu", set("openconfig:/box/port[name=a]/mtu"), whole},
		{"a key's delete", "/box/port/mtu", editOf("delete", "/Node=1/box/port[name='a']/name", ""), whole},
		{"a positional key's delete", "/box/port/mtu", editOf("delete", "/box/port=a/name", ""), whole},
		{"an origin before a module", "/shelf:box/port/mtu", set("rfc7951:shelf:box/port=a/mtu"), whole},
		{"another entry's", "/box/port=b/mtu", editOf("delete", "/box/port[name='a']/name", ""), none},
		{"white space", " / box / port [ @ name = 'a' ] / mtu | // rule = r / action ", set("/box/port=a/mtu") + "," + set("/box/rule=r/action"), whole},
		{"the device itself", "/box/port/mtu", device(`"box":{"port":[{"name":"a","role":"r","mtu":1}]}`), device(`"box":{"port":[{"name":"a","mtu":1}]}`)},
		{"a patch", "/box/port/mtu", editOf("patch", "/box", patchOf(set("/port=a/role"), set("/port=a/mtu"))), editOf("patch", "/box", patchOf(set("/port=a/mtu")))},
		{"patches in strings", "/box/port/mtu", set("/x") + "," + nested(set("/port=a/role"), port(`"role":"é\"","mtu":2`), set("/rule=r/action")), nested(port(`"mtu":2`))},
		{"none of a patch", "/box/rule", nested(set("/port=a/role")) + "," + set("/box/rule=r/action"), set("/box/rule=r/action")},
		{"a broken patch", "/box/port", editOf("patch", "/box", patchOf(set("/port=a/mtu"), "7")), none},
		{"data beside a patch", "/box/port", editOf("patch", "/box", strings.TrimSuffix(patchOf(set("/port=a/mtu")), "}")+`,"secret":1}`), none},
	}
	checkReadings(t, networkSchema(t), readings)
	checkReadings(t, nil, readings)
}

func TestReadingsByTheSchema(t *testing.T) {
	const both = `{"ports":{"port":[{"name":"e0","config":{"mtu":2}}]}}`
	checkReadings(t, networkSchema(t), []reading{
		{"the namesake that fits", "/open-if:ports", editOf("merge", "/ports/port=e0/speed", "1") + "," + editOf("merge", "/ports/port=e0/config/mtu", "2"), editOf("merge", "/ports/port=e0/config/mtu", "2")},
		{"the one that the value doesn't fit", "/base-if:ports", editOf("merge", "/ports", both) + "," + editOf("merge", "/", both), none},
		{"the one that it fits", "/open-if:ports/port=e0/config", editOf("merge", "/ports", both) + "," + editOf("merge", "/", both), whole},
		{"a delete that fits both", "//mtu", editOf("delete", "/Node=1/ports/port=e0", ""), whole},
		{"a key's delete that fits both", "//mtu", editOf("delete", "/ports/port=e0/name", ""), whole},
		{"one that holds nothing in either", "//peer", editOf("delete", "/ports/port=e0", ""), none},
		{"a replace that fits both", "//mtu", editOf("replace", "/ports", `{"port":[{"name":"e1"}]}`), editOf("replace", "/ports", "{}")},
		{"another module's namespace", "/shelf:box", editOf("merge", "/{urn:example:other}box/port=a/mtu", "2"), none},
		{"a mount point", "//Cell", editOf("delete", "/Net=East", ""), whole},
		{"what no module has", "//Unknown", editOf("delete", "/Net=East", ""), whole},
		{"a mounted node", "//Cell", editOf("delete", "/Net=East/Node=2", ""), whole},
		{"a mounted entry that no module has", "//Cell", editOf("delete", "/Net=East/Rack=2/Slot=1", ""), whole},
		{"a leaf of it", "//Cell", editOf("delete", "/Net=East/Rack=2/label", ""), none},
		{"a mounted leaf", "//Cell/attributes/pci", editOf("delete", "/Net=East/Node=2/Cell=1/attributes/secret", ""), none},
		{"keys by value", "/names/host[name='Example.org']", editOf("delete", "/Node=1/names/host=EXAMPLE.ORG", ""), whole},
		{"a positional key's delete", "//mtu", editOf("delete", "/box/port=a/name", ""), whole},
	})
}

func TestACutCopyHasNoCommentAndNoHiddenPoint(t *testing.T) {
	const (
		head, tail = `{"push-change-update":{"datastore-changes":{"yang-patch":{`, `}}}}`
		insert     = `{"operation":"insert","target":"/box/rule=n"%s}`
		place      = `,"where":"after","point":"/box/rule[name='n'][name='r']"`
		other      = `{"operation":"delete","target":"/box/port=a"}`
	)
	placed, bare := fmt.Sprintf(insert, place), fmt.Sprintf(insert, "")
	alone := head + `"comment":"c","edit":[` + placed + `]` + tail
	mixed := head + `"edit":[` + other + "," + fmt.Sprintf(insert, place+`,"comment":"c"`) + `],"ietf-yang-patch:comment":"c"` + tail
	nested := head + `"edit":[` + editOf("patch", "/", quote(strings.Replace(patchOf(other, placed), `"edit"`, `"comment":"c","edit"`, 1))) + `]` + tail
	cut := func(edit string) string { return head + `"edit":[` + edit + `]` + tail }
	for _, r := range []struct{ event, filter, grant, want string }{
		{alone, "/box/rule=n", "", alone},
		{alone, "/box/rule=n", "/box/rule", alone},
		{alone, "/box", "/box/rule=n", cut(bare)},
		{alone, "/box/rule=r", "", ""},
		{mixed, "/box", "", mixed},
		{mixed, "/box/rule", "", cut(placed)},
		{mixed, "/box/rule=n | /box/rule=r/action", "", cut(placed)},
		{mixed, "/box/rule=n", "", cut(bare)},
		{mixed, "/box/rule", "/box/rule=n | /box/port", cut(bare)},
		{nested, "/box/rule=n", "", cut(editOf("patch", "/", quote(patchOf(bare))))},
	} {
		c := compilerWith(t)
		entries := []Entry{entryOf(t, c, "A", r.filter)}
		if r.grant != "" {
			entries = []Entry{as(Limited, entries[0]), as(Granted, entryOf(t, c, "A", r.grant))}
		}
		if got := copiesOf(t, networkSchema(t), r.event, c, entries...)["A"]; got != r.want {
			t.Errorf("%s under the grant %q:\ngot  %s\nwant %s", r.filter, r.grant, got, r.want)
		}
	}
}
