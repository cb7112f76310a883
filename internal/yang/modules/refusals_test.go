package modules

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// chain repeats a format n times, with %[1]d as a number and %[2]d as the next.
func chain(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format+" ", i, i+1)
	}
	return text.String()
}

func one(body string) []string { return []string{mod("a", body)} }

func TestRefusals(t *testing.T) {
	var imports []string
	for i := range 200 {
		imports = append(imports, mod(fmt.Sprint("m", i), "", fmt.Sprint("m", i+1)))
	}
	doubling := func(n int, last string) string {
		return chain(n, "grouping g%[1]d { container p { uses g%[2]d; } container q { uses g%[2]d; } }") +
			fmt.Sprintf("grouping g%d { %s } uses g0;", n, last)
	}
	for _, c := range []struct {
		texts       []string
		place, want string
	}{
		{nil, "", "no YANG modules"},
		{[]string{"// nothing"}, "1.yang:1:", "has no module"},
		{[]string{"\x89PNG\n\x00"}, "1.yang:2:", "not text"},
		{[]string{"<html>"}, "1.yang:1:", `expected "module"`},
		{[]string{mod("a", "") + "}"}, "1.yang:3:", `found "}"`},
		{[]string{"module a {\nleaf"}, "1.yang:2:", "the file ends"},
		{[]string{"module a {}"}, "1.yang:1:", "has no prefix"},
		{one("container c {"), "1.yang:1:", "never closed"},
		{one(`description "open;`), "1.yang:2:", "never closed"},
		{one("/* open"), "1.yang:2:", "never closed"},
		{one("leaf l { type string }"), "1.yang:2:", `expected ";"`},
		{one(`description "a" + b;`), "1.yang:2:", `after "+"`},
		{one(";"), "1.yang:2:", "expected a keyword"},
		{one("lsit l;"), "1.yang:2:", "not a YANG keyword"},
		{one(`container "a/b";`), "1.yang:2:", "not valid"},
		{one("container c { config no; }"), "1.yang:2:", "not valid"},

		{one("import b { prefix b; }"), "1.yang:2:", `module "b" is not among the files`},
		{one("include s;"), "1.yang:2:", `submodule "s" is not among the files`},
		{[]string{submod("s", "a", "")}, "1.yang:1:", `belongs to module "a"`},
		{[]string{mod("a", "include b;"), mod("b", "")}, "1.yang:2:", "not a submodule"},
		{[]string{mod("a", "import b { prefix a; }"), mod("b", "")}, "1.yang:2:", "already stands for"},
		{[]string{mod("a", "revision 2020-01-01; anydata x;"), mod("a", "revision 2021-01-01;")}, "1.yang:1:", `"2021-01-01" at 2.yang:1`},
		{[]string{mod("a", "", "b"), submod("s", "z", ""), mod("b", "revision 2021-01-01; grouping g;"), mod("b", "revision 2020-01-01; grouping g { uses g; }"),
			mod("z", "import b { prefix b; revision-date 2020-01-01; } uses b:g;")}, "4.yang:2:", "cycle: g -> g"},
		{[]string{mod("a", ""), mod("a", "anydata x;")}, "2.yang:1:", "another copy at 1.yang:1"},
		{one("uses g;"), "1.yang:2:", `no grouping "g"`},
		{one("uses b:g;"), "1.yang:2:", "prefix that no import gives"},
		{one("grouping g; grouping g; uses g;"), "1.yang:2:", "also defined"},
		{one("leaf l { type t; }"), "1.yang:2:", `no typedef "t"`},
		{one("leaf l;"), "1.yang:2:", "has no type"},
		{one("leaf-list l { type identityref { base i; } }"), "1.yang:2:", `no identity "i"`},
		{one(`leaf-list l { type leafref { path "../../no"; } }`), "1.yang:2:", "leads to no leaf"},
		{one(`augment "/no" { anydata x; }`), "1.yang:2:", "has no target"},
		{one(`anydata x; augment "/x" { anydata y; }`), "1.yang:2:", "can't be inside"},
		{one(`deviation "/no" { deviate replace { type int8; } }`), "1.yang:2:", "has no target"},
		{one("case c;"), "1.yang:2:", "not inside a choice"},
		{one("anydata x; container x;"), "1.yang:2:", "sibling of the same name"},
		{one("list l { key k; }"), "1.yang:2:", "not a leaf"},
		{one("list l { key k; container k; }"), "1.yang:2:", "not a leaf"},
		{one(`list l { key "k k"; leaf k { type int8; } }`), "1.yang:2:", "twice"},
		{one("list l { key k; leaf k { type int8; } } deviation /l/k { deviate not-supported; }"), "1.yang:2:", "removes the key"},

		{one("grouping g { container c { uses h; } } grouping h { uses g; }"), "1.yang:2:", "cycle: g -> h -> g"},
		{one("grouping g { grouping h { uses g; } uses h; }"), "1.yang:2:", "cycle"},
		{one("grouping h { container c; } grouping g { uses h { augment c { uses g; } } }"), "1.yang:2:", "cycle"},
		{one("typedef t { type union { type t; } }"), "1.yang:2:", "cycle: t -> t"},
		{one("identity i { base j; } identity j { base i; }"), "1.yang:2:", "cycle"},
		{one(`leaf p { type leafref { path "../q"; } } leaf q { type leafref { path "../p"; } }`), "1.yang:2:", "cycle"},
		{[]string{mod("a", "", "b"), mod("b", "", "a")}, "2.yang:1:", "cycle: a -> b -> a"},
		{[]string{mod("a", "include s;"), submod("s", "a", "include t;"), submod("t", "a", "include s;")}, "3.yang:2:", "cycle"},

		{one(strings.Repeat("container c {", 1_000_000)), "1.yang:2:", "nested deeper"},
		{one(strings.Repeat("key k;", maxStatements)), "1.yang:2:", "statements"},
		{one("container " + strings.Repeat("c", 300) + ";"), "1.yang:2:", "too long"},
		{[]string{chain(maxFiles+1, "module m%[1]d { prefix p%[2]d; }")}, "1.yang:1:", "limit of 5000 modules"},
		{one(doubling(100, "")), "1.yang:2:", "limit of 1000000 nodes"},
		{one(chain(100, "grouping g%[1]d { uses g%[2]d; uses g%[2]d; }") + "grouping g100; uses g0;"), "1.yang:2:", "steps"},
		{one(doubling(12, chain(10_000, "typedef t%[1]d { type t%[2]d-not; }"))), "1.yang:2:", "steps"},
		{one(chain(100, "grouping g%[1]d { container p { container q { uses g%[2]d; } } }") + "grouping g100; uses g0;"), "1.yang:2:", "nested deeper"},
		{one(chain(1000, "grouping g%[1]d { uses g%[2]d; }")), "1.yang:2:", "longer than the limit"},
		{one(chain(1000, "typedef t%[2]d { type t%[1]d; }")), "1.yang:2:", "longer than the limit"},
		{one(chain(1000, "identity i%[1]d { base i%[2]d; }")), "1.yang:2:", "longer than the limit"},
		{one(chain(1000, "leaf l%[1]d { type leafref { path ../l%[2]d; } }")), "1.yang:2:", "longer than the limit"},
		{one(chain(20, "typedef t%[1]d {"+strings.Repeat("type union {", 100)+"type t%[2]d;"+strings.Repeat("}", 101)) + "leaf l { type t0; }"), "1.yang:2:", "nested deeper"},
		{append(imports, mod("m200", "")), "129.yang:1:", "longer than the limit"},
	} {
		if _, err := Parse(c.texts...); err == nil || !strings.HasPrefix(err.Error(), c.place) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.100q gives %v, want %s %s", c.texts, err, c.place, c.want)
		}
	}
}

func TestEveryMissingImportIsNamedAtOnce(t *testing.T) {
	_, err := Parse(mod("a", "include s;", "x", "y"), mod("b", "", "y", "z"))
	for _, name := range []string{`"s"`, `"x"`, `"y"`, `"z"`} {
		if strings.Count(fmt.Sprint(err), name) != 1 {
			t.Errorf("%s is not named once: %v", name, err)
		}
	}
}

func TestTwoRevisionsOfAModuleThatIsOnlyImported(t *testing.T) {
	const body = "revision %d-01-01; grouping g { leaf of%[1]d { type string; } } container top;"
	earlier, latest := mod("b", fmt.Sprintf(body, 2020)), mod("b", fmt.Sprintf(body, 2021))
	for date, want := range map[string]string{"": "of2021", "revision-date 2020-01-01;": "of2020"} {
		s, err := schema.New(mustParse(t, earlier, latest, mod("a", "import b { prefix b; "+date+" } uses b:g;")))
		if must(t, err); s.Root.Child("a", want) == nil {
			t.Errorf("an import with %q doesn't give %s", date, want)
		}
	}
	if _, err := Parse(earlier, latest, mod("a", "augment /b:top { anydata x; }", "b")); !strings.Contains(fmt.Sprint(err), "give only the one") {
		t.Errorf("two revisions of a module that is augmented give %v", err)
	}
}

func TestUnionsThatDoubleAreFollowedOnce(t *testing.T) {
	text := chain(100, "typedef t%[1]d { type union { type t%[2]d; type t%[2]d; } }") + "typedef t100 { type int8; } leaf-list l { type t0; }"
	if got := describe(mustParse(t, mod("a", text))); got != "/a:l leaf-list [integer]" {
		t.Error(got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`identity i; identity j { base i; } typedef t { type union { type identityref { base i; } type leafref { path "../k"; } } }
		grouping g { choice c { leaf-list v { type t; } case d { container e; } } } /* a */ // b
		list l { key "k"; leaf k { type int8; } uses g { refine c { config false; } augment "c/d/e" { anydata 'x' + "y"; } } action r; }
		augment /a:l/c { container z { description "\d"; } } deviation /l/c/d { deviate not-supported; }`)
	f.Fuzz(func(t *testing.T, body string) {
		outline, err := Parse(mod("a", body))
		if err == nil {
			if _, err := schema.New(outline); err != nil {
				t.Fatal(err)
			}
			return
		}
		var line int
		if _, scanErr := fmt.Sscanf(err.Error(), "1.yang:%d: ", &line); scanErr != nil || strings.Contains(err.Error(), "\n") ||
			!strings.HasPrefix(err.Error(), fmt.Sprintf("1.yang:%d: ", line)) {
			t.Fatalf("the error is not one line after a file and a line: %v", err)
		}
	})
}
