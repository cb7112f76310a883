package modules

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// mod writes a module whose prefix is its name, with the body on line 2.
func mod(name, body string, imports ...string) string {
	head := fmt.Sprintf("module %s { prefix %s;", name, name)
	for _, imported := range imports {
		head += fmt.Sprintf(" import %s { prefix %s; }", imported, imported)
	}
	return head + "\n" + body + "\n}"
}

func submod(name, parent, body string) string {
	return fmt.Sprintf("submodule %s { belongs-to %s { prefix own; }\n%s\n}", name, parent, body)
}

// describe writes an outline as one line for each node.
func describe(o schema.Outline) string {
	var lines []string
	var below func(path string, parent schema.OutlineNode)
	below = func(path string, parent schema.OutlineNode) {
		for _, i := range parent.Children {
			n := o.Nodes[i]
			at := path + "/" + o.Modules[n.Module].Name + ":" + n.Name
			words := append([]string{at, string(n.Kind)}, n.Keys...)
			if n.UserOrdered {
				words = append(words, "user")
			}
			if n.State {
				words = append(words, "state")
			}
			for _, c := range n.Cases {
				words = append(words, c.Choice+"="+c.Name)
			}
			if n.Type > 0 {
				words = append(append(words, fmt.Sprint(o.Types[n.Type-1].Forms)), o.Types[n.Type-1].Identities...)
			}
			lines = append(lines, strings.Join(words, " "))
			below(at, n)
		}
	}
	below("", o.Nodes[len(o.Nodes)-1])
	return strings.Join(lines, "\n")
}

func mustParse(t *testing.T, texts ...string) schema.Outline {
	t.Helper()
	outline, err := Parse(texts...)
	if err == nil {
		_, err = schema.New(outline)
	}
	if err != nil {
		t.Fatal(err)
	}
	return outline
}

func TestOutline(t *testing.T) {
	for _, c := range []struct {
		name  string
		texts []string
		want  string
	}{
		{"kinds, keys and order", []string{mod("a", `
			list l { key "z  a:y"; ordered-by user; leaf y { type int8; } leaf z { type string; } leaf n { type int8; } action go; }
			container s { config false; list log { leaf-list v { type string; ordered-by user; } } }
			anyxml x; anydata d; rpc r { input { leaf i { type string; } } } notification n { leaf i { type string; } }`)}, `
			/a:d anydata
			/a:l list z y user
			/a:l/a:n leaf [integer]
			/a:l/a:y leaf [integer]
			/a:l/a:z leaf
			/a:s container state
			/a:s/a:log list state
			/a:s/a:log/a:v leaf-list user state
			/a:x anydata`},
		{"a grouping's nodes are the user's, and its names are the author's", []string{
			mod("a", `typedef t { type int8; } grouping g { uses h; } grouping h { leaf-list v { type t; } }`),
			mod("b", `typedef t { type string; } grouping h { anydata wrong; }
				container c { uses a:g; grouping local { anydata x; } container d { uses b:local; } }`, "a")}, `
			/b:c container
			/b:c/b:d container
			/b:c/b:d/b:x anydata
			/b:c/b:v leaf-list [integer]`},
		{"augments in any order, with one name in two modules", []string{
			mod("a", `augment "/c:top/b:x" { anydata deep; }`, "b", "c"),
			mod("b", `augment "/c:top" { container x; } augment "/c:r/c:input" { anydata no; }`, "c"),
			mod("c", `container top { anydata x; } rpc r;`)}, `
			/c:top container
			/c:top/b:x container
			/c:top/b:x/a:deep anydata
			/c:top/c:x anydata`},
		{"refines and augments change one use only", []string{
			mod("a", `grouping g { container c; } grouping h { uses g { augment "a:c" { container in; } } }`),
			mod("b", `container one { uses a:h { refine "c/in" { config false; } augment "c/in" { anydata x; } } }
				container two { uses a:g; }`, "a")}, `
			/b:one container
			/b:one/b:c container
			/b:one/b:c/b:in container state
			/b:one/b:c/b:in/b:x anydata state
			/b:two container
			/b:two/b:c container`},
		{"choices", []string{
			mod("a", `container c { choice how { container short; case long { anydata p; choice in { config false; anydata q; } } } }`),
			mod("b", `augment "/a:c/a:how" { anydata long; } augment "/a:c/a:how/a:long" { anydata r; }
				augment "/a:c/a:how/a:short/a:short" { anydata s; } augment "/a:c" { choice how { anydata t; } }`, "a")}, `
			/a:c container
			/a:c/b:long anydata how=b:long
			/a:c/a:p anydata how=long
			/a:c/a:q anydata state how=long in=q
			/a:c/b:r anydata how=long
			/a:c/a:short container how=short
			/a:c/a:short/b:s anydata
			/a:c/b:t anydata b:how=t`},
		{"submodules, which in YANG 1.1 may include each other", []string{
			mod("a", `yang-version 1.1; include s1; container c { uses g; }`),
			submod("s1", "a", `include s2; augment "/own:c" { anydata x; }`),
			submod("s2", "a", `include s1; grouping g { anydata y; } anydata z;`),
			submod("unused", "a", `anydata no;`)}, `
			/a:c container
			/a:c/a:x anydata
			/a:c/a:y anydata
			/a:z anydata`},
		{"deviations", []string{
			mod("a", `container gone { leaf n { type int8; } } leaf-list v { type string; } leaf-list ref { type leafref { path "/v"; } }
				leaf-list old { type leafref { path "/gone/n"; } } container s; container w { config false; }`),
			mod("b", `typedef t { type decimal64; } deviation /a:gone { deviate not-supported; }
				deviation /a:v { deviate replace { type t; } } deviation /a:s { deviate add { config false; } }
				deviation /a:w { deviate replace { config true; } }`, "a")}, `
			/a:old leaf-list [integer]
			/a:ref leaf-list [decimal]
			/a:s container state
			/a:v leaf-list [decimal]
			/a:w container`},
		{"leafrefs in a grouping, through choices and predicates", []string{
			mod("a", `grouping g { list l { key k; leaf k { type leafref { path "../config/k"; } }
				container config { choice c { leaf k { type uint8; } } } } }`),
			mod("b", `uses a:g; leaf-list r { type leafref { path "/l[k = current()/../x]/b:k"; } }`, "a")}, `
			/b:l list k
			/b:l/b:config container
			/b:l/b:config/b:k leaf c=k [integer]
			/b:l/b:k leaf [integer]
			/b:r leaf-list [integer]`},
		{"harmless flaws", []string{mod("a", `description "C:\dir \d+ caf`+"\xe9"+`"; x:unknown { whatever; } // {
			grouping unused { uses missing; } typedef idle { type missing; } identity i { base missing; } /* } */
			leaf dangling { type leafref { path "/no"; } } anydata twice; anydata "tw" + 'ice';
			list keyless; deviation /no { deviate not-supported; } rpc r { input { uses missing; } }`)}, `
			/a:dangling leaf
			/a:keyless list
			/a:twice anydata`},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got, want := describe(mustParse(t, c.texts...)), strings.TrimSpace(strings.ReplaceAll(c.want, "\t", "")); got != want {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}
		})
	}
}

func TestForms(t *testing.T) {
	inet, err := os.ReadFile("testdata/inet-stand-in.yang")
	if err != nil {
		t.Fatal(err)
	}
	for typ, want := range map[string]string{
		`string;`:                            "",
		`enumeration { enum up; }`:           "",
		`uint64;`:                            "[integer]",
		`bits { bit up; }`:                   "[bits]",
		`address;`:                           "[ip-address]",
		`ietf-inet-types:ip-prefix;`:         "[ip-prefix]",
		`ietf-inet-types:ipv4-address;`:      "",
		`ietf-yang-types:uuid;`:              "[hex]",
		`openconfig-inet-types:ipv6-prefix;`: "[ip-address-and-prefix]",
		`uuid;`:                              "",
		`union { type int8; type int16; type address; }`:           "[integer ip-address]",
		`union { type int8; type uuid; type address; }`:            "[integer]",
		`union { type uuid { pattern "x.*"; } type decimal64; }`:   "[decimal]",
		`union { type leafref { path "../text"; } type int8; }`:    "",
		`leafref { path "deref(../text)/../v"; }`:                  "",
		`identityref { base x; }`:                                  "[identity] a:x1 a:xy b:x2",
		`identityref { base x; base y; }`:                          "[identity] a:xy",
		`union { type identityref { base x1; } type derived-y; } `: "[identity] a:xy b:x2",
	} {
		got := describe(mustParse(t, string(inet), mod("ietf-yang-types", `typedef uuid { type string; }`),
			mod("openconfig-inet-types", `typedef ipv6-prefix { type string; }`),
			mod("b", `identity x2 { base a:x1; }`, "a"),
			mod("a", `identity x; identity y; identity x1 { base x; } identity xy { base x; base y; }
				typedef derived-y { type identityref { base y; } } typedef uuid { type string; }
				typedef address { type ietf-inet-types:ip-address; } leaf text { type string; }
				leaf-list v { type `+typ+` }`, "ietf-inet-types", "ietf-yang-types", "openconfig-inet-types")))
		if _, got, _ = strings.Cut(got, "leaf-list"); strings.TrimSpace(got) != want {
			t.Errorf("type %s gives %q, want %q", typ, got, want)
		}
	}
}

func TestEqualSubtreesAndTypesAppearOnce(t *testing.T) {
	o := mustParse(t, mod("a", `
		container one { container in { leaf-list p { type int8; } leaf-list q { type uint32; } } }
		container two { container in { leaf-list q { type int16; } leaf-list p { type int32; } } }`))
	if len(o.Nodes) != 6 || len(o.Types) != 1 {
		t.Errorf("%d nodes and %d types", len(o.Nodes), len(o.Types))
	}
}
