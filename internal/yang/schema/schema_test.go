package schema

import (
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// sample has two modules, which both define a leaf "mtu" in the container "site".
func sample() Outline {
	return Outline{
		Modules: []Module{{Name: "lab", Prefix: "l", Revision: "2024-01-01"}, {Name: "extra", Prefix: "x"}},
		Types:   []Type{{Forms: []Form{Integer, Identity}, Identities: []string{"lab:bgp"}}},
		Nodes: []OutlineNode{
			{Name: "index", Kind: Leaf, Type: 1},
			{Name: "index", Module: 1, Kind: Leaf},
			{Name: "area", Kind: Leaf},
			{Name: "cell", Kind: List, Keys: []string{"index", "area"}, UserOrdered: true, Children: []int{1, 0, 2}},
			{Name: "mtu", Kind: Leaf},
			{Name: "mtu", Module: 1, Kind: Leaf},
			{Name: "load", Module: 1, Kind: LeafList, State: true, Type: 1, Cases: []Case{{Choice: "extra:how", Name: "busy"}}},
			{Name: "site", Kind: Container, Children: []int{5, 4, 3, 6}},
			{Name: "site", Module: 1, Kind: Container, Children: []int{3}},
			{Kind: Container, Children: []int{7, 8}},
		},
	}
}

func mustNew(t *testing.T, outline Outline) *Schema {
	t.Helper()
	s, err := New(outline)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestChild(t *testing.T) {
	root := mustNew(t, sample()).Root
	site := root.Child("lab", "site")
	for _, c := range []struct {
		parent             *Node
		module, name, want string
	}{
		{root, "lab", "site", "lab"},
		{root, "x", "site", "extra"},
		{root, "", "site", ""},
		{site, "", "mtu", "lab"},
		{site, "l", "mtu", "lab"},
		{site, "extra", "mtu", "extra"},
		{site, "", "load", "extra"},
		{site, "lab", "load", ""},
		{site, "other", "mtu", ""},
		{site, "", "zone", ""},
	} {
		got := ""
		if n := c.parent.Child(c.module, c.name); n != nil {
			got = n.Module.Name
		}
		if got != c.want {
			t.Errorf("%s:%s below %q is in module %q, want %q", c.module, c.name, c.parent.Name, got, c.want)
		}
	}
}

func TestChildWhenPrefixesClash(t *testing.T) {
	outline := sample()
	outline.Modules[0].Prefix = "extra"
	if n := mustNew(t, outline).Root.Child("extra", "site"); n.Module.Name != "extra" {
		t.Errorf("a prefix won over a module's name: %s", n.Module.Name)
	}
	outline.Modules[0].Prefix = "x"
	if n := mustNew(t, outline).Root.Child("x", "site"); n != nil {
		t.Errorf("a prefix of two modules was taken for %s", n.Module.Name)
	}
}

func TestExcludes(t *testing.T) {
	a, b, other := Case{"outer", "a"}, Case{"outer", "b"}, Case{"other", "a"}
	x, y := Case{"inner", "x"}, Case{"inner", "y"}
	for _, c := range []struct {
		ours, theirs []Case
		want         bool
	}{
		{nil, nil, false},
		{[]Case{a}, nil, false},
		{[]Case{a}, []Case{a}, false},
		{[]Case{a}, []Case{b}, true},
		{[]Case{b}, []Case{other}, false},
		{[]Case{a, x}, []Case{a}, false},
		{[]Case{a, x}, []Case{a, y}, true},
		{[]Case{a, x}, []Case{b}, true},
		{[]Case{a, x}, []Case{a, other}, false},
	} {
		ours, theirs := &Node{Cases: c.ours}, &Node{Cases: c.theirs}
		if ours.Excludes(theirs) != c.want || theirs.Excludes(ours) != c.want {
			t.Errorf("%v and %v: want %v", c.ours, c.theirs, c.want)
		}
	}
}

func TestSizeCountsEveryPlace(t *testing.T) {
	if nodes, lists := mustNew(t, sample()).Root.Size(); nodes != 13 || lists != 2 {
		t.Errorf("%d nodes and %d lists", nodes, lists)
	}
}

func TestModelPrefersTheSchema(t *testing.T) {
	keys, err := path.ParseListKeys([]string{"cell=id"})
	if err != nil {
		t.Fatal(err)
	}
	m := Model{Schema: mustNew(t, sample()), ListKeys: keys}
	site := m.Root().Child("l", "site")
	cell, unknown := site.Child("", "cell"), site.Child("", "unknown")
	if cell.Module.Name != "lab" || !slices.Equal(m.Keys(cell, "", "cell"), []string{"index", "area"}) {
		t.Errorf("cell is %+v", cell)
	}
	if got := []string{cell.KeyLeaves[0].Canonical("04"), cell.KeyLeaves[1].Canonical("04")}; !slices.Equal(got, []string{"4", "04"}) {
		t.Errorf("the keys are %q", got)
	}
	if got := site.Child("", "load").Canonical("04"); got != "4" {
		t.Errorf("the leaf-list's value is %q", got)
	}
	if unknown != nil || !slices.Equal(m.Keys(unknown, "", "cell"), []string{"id"}) || unknown.Canonical("04") != "04" {
		t.Errorf("an unknown node is %+v", unknown)
	}
}

func TestNewRefusesADamagedOutline(t *testing.T) {
	for _, c := range []struct {
		damage func(*Outline)
		want   string
	}{
		{func(o *Outline) { o.Nodes = nil }, "no root"},
		{func(o *Outline) { o.Nodes = o.Nodes[:8] }, "no root"},
		{func(o *Outline) { o.Nodes[9].Type = 1 }, "no root"},
		{func(o *Outline) { o.Modules = nil }, "unknown module"},
		{func(o *Outline) { o.Nodes[0].Module = -1 }, "unknown module"},
		{func(o *Outline) { o.Nodes[0].Type = 2 }, "unknown module or type"},
		{func(o *Outline) { o.Nodes[2].Kind = "choice" }, "unknown kind"},
		{func(o *Outline) { o.Nodes[7].Children[0] = 7 }, "unknown child"},
		{func(o *Outline) { o.Nodes[7].Children[0] = -1 }, "unknown child"},
		{func(o *Outline) { o.Nodes[3].Keys[0] = "id" }, "lacks its key leaf"},
		{func(o *Outline) { o.Nodes[2].Kind = Container }, "lacks its key leaf"},
	} {
		outline := sample()
		c.damage(&outline)
		if _, err := New(outline); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
