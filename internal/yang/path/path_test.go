package path

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// show writes paths in a form that hides nothing, and is no spelling of the grammar.
func show(paths ...Path) string {
	var sides []string
	for _, path := range paths {
		var steps []string
		for _, s := range path {
			text := s.Name
			if s.Module != "" {
				text = s.Module + "!" + text
			}
			if s.AnyDepth {
				text = "~" + text
			}
			if s.Position > 0 {
				text += fmt.Sprint("#", s.Position)
			}
			for _, key := range s.Keys {
				if key.Any {
					key.Value = "any"
				}
				text += fmt.Sprintf("<%s:%s>", key.Name, key.Value)
			}
			steps = append(steps, text)
		}
		sides = append(sides, strings.Join(steps, " "))
	}
	return strings.Join(sides, " ; ")
}

func mustListKeys(t *testing.T, specs ...string) ListKeys {
	t.Helper()
	keys, err := ParseListKeys(specs)
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

func TestSpellingsOfFiltersAndTargets(t *testing.T) {
	for text, want := range map[string]string{
		"":                                 "",
		"/":                                "",
		"//":                               "",
		" /a/b// ":                         "a b",
		"_3gpp-x.y:A/zelle-ü":              "_3gpp-x.y!A zelle-ü",
		`l[k='v'][@j="w"][m:i=7]`:          "l<k:v><j:w><i:7>",
		"l[ a = '1' and @b=2 and c=3 ]":    "l<a:1><b:2><c:3>",
		`l[k="a/b]|' and x=%41"]/c`:        "l<k:a/b]|' and x=%41> c",
		"l[k='it''s'][j=''][i='''']":       "l<k:it's><j:><i:'>",
		"l[k=1/1/1]/x":                     "l<k:1/1/1> x",
		"l[and=sand and android='x']":      "l<and:sand><android:x>",
		"l=a%2Cb,,c%2fd+e/x":               "l<:a,b><:><:c/d+e> x",
		"l=":                               "l<:>",
		"l=%2541":                          "l<:%41>",
		"m:l=fe80::1/n:k=A New=book/x":     "m!l<:fe80::1> n!k<:A New=book> x",
		"acl=a,b/acl=a/acl=a,b,c/x:acl=,b": "acl<:a><:b> acl<:a> acl<:a><:b><:c> x!acl<:><:b>",
	} {
		if path, err := Parse(text); err != nil || show(path) != want {
			t.Errorf("target %q is %q, %v; want %q", text, show(path), err, want)
		}
		if paths, err := ParseFilter(text); err != nil || show(paths...) != want {
			t.Errorf("filter %q is %q, %v; want %q", text, show(paths...), err, want)
		}
	}
}

func TestOnlyFiltersHaveWildcards(t *testing.T) {
	for text, want := range map[string]string{
		"/a/*/b":                      "a * b",
		"/m:*//n:*":                   "m!* ~n!*",
		"//l[a=*][b='*'][c=**]/k=*/*": "~l<a:any><b:*><c:**> k<:*> *",
		"a//b//*":                     "a ~b ~*",
		"/a | //c// |b/":              "a ; ~c ; b",
		"/k/ | /l=1 |m=2":             "k ; l<:1> ; m<:2>",
	} {
		if paths, err := ParseFilter(text); err != nil || show(paths...) != want {
			t.Errorf("filter %q is %q, %v; want %q", text, show(paths...), err, want)
		}
		if path, err := Parse(text); err == nil {
			t.Errorf("target %q was read as %q", text, show(path))
		}
	}
}

func TestTargetsAreReadMoreLeniently(t *testing.T) {
	for text, want := range map[string]string{
		"///a":                    "a",
		"l[2]/k[ 10 ]/j[3=4]":     "l#2 k#10 j<3:4>",
		"l=50%/x":                 "l<:50%> x",
		"l=a[0]":                  "l<:a[0]>",
		"l[k=A New book and j=2]": "l<k:A New book><j:2>",
		"l[.='v']":                "l<.:v>",
		"l=\xff":                  "l<:\xff>",
	} {
		if path, err := Parse(text); err != nil || show(path) != want {
			t.Errorf("target %q is %q, %v; want %q", text, show(path), err, want)
		}
		if CheckFilter(text) == nil {
			t.Errorf("filter %q was accepted", text)
		}
	}
}

func TestTheStepsBeforeAnUnreadableOne(t *testing.T) {
	for target, want := range map[string]string{
		"/a/l=1/k[on=/a/../b[n=x|y]]/c": "a l<:1>",
		"/a/l[0]":                       "a",
		"/a/l[1][k=2]":                  "a",
		"/a/l[k=2][1]":                  "a",
		"/a/l[99999999999999999999]":    "a",
		"/a/b c":                        "a",
		"/a//b":                         "a",
		"/a/?/l=fe80::1":                "a",
		"/a?/b":                         "",
		"/a/b/../../c":                  "",
		"/a/?/../../c":                  "",
		"/a/parent::x":                  "",
		"/a/b | /c":                     "",
	} {
		var p Parser
		_, _ = p.Parse("/a/l=1/x")
		if path, err := p.Parse(target); err == nil || show(path) != want {
			t.Errorf("target %q starts with %q, %v; want %q and an error", target, show(path), err, want)
		}
		if path, err := Parse(target); err == nil || path != nil {
			t.Errorf("target %q was read as %q", target, show(path))
		}
	}
}

func TestRefusalsPointAtThePlace(t *testing.T) {
	for filter, character := range map[string]int{
		"/a/../b": 4, "/a/./b": 4, "/a/@b": 4, "/a b": 4, "/a/text()": 8, "/a///b": 5, "/ü/?": 4,
		"child::a": 7, ":*": 1, "/a:": 4, "/a*": 3, "/*=1": 3, "/**": 3, "/a\x00": 3, "/a?depth=1": 3,
		"/l[1]": 5, "/l[]": 4, "/l[k=]": 6, "/l[k='1'": 9, "/l[k='1]": 6,
		"/l[k=current()]": 13, "/l[a=1 and ]": 12, "/l[k='1']x": 10, "/l[k='1']=2": 10, "/l=%zz": 4,
		"|/a": 1, "/a|": 4, "/a | | /b": 6,
	} {
		err := CheckFilter(filter)
		if err == nil || errors.Is(err, ErrTooLarge) || !strings.Contains(err.Error(), fmt.Sprintf("character %d,", character)) {
			t.Errorf("filter %q: got %v, want an error at character %d", filter, err, character)
		}
	}
}

func TestLimits(t *testing.T) {
	namedKeys := func(n int) string {
		text := "l"
		for i := range n {
			text += fmt.Sprintf("[k%d=1]", i)
		}
		return text
	}
	for _, c := range []struct {
		limit int
		path  func(n int) string
	}{
		{maxFilterBytes, func(n int) string { return strings.Repeat("a", n) }},
		{maxSteps, func(n int) string { return strings.Repeat("//a", n) }},
		{MaxKeys, func(n int) string { return "l=" + strings.Repeat(",", n-1) }},
		{MaxKeys, namedKeys},
		{maxTests, func(n int) string { return "l[a>1]/k[a>1" + strings.Repeat(" or a>1", n-2) + "]" }},
		{maxNesting, func(n int) string { return "l[" + strings.Repeat("not(", n) + "a" + strings.Repeat(")", n) + "]" }},
		{maxSteps, func(n int) string { return "l[" + strings.Repeat("a/", n-1) + "a]" }},
	} {
		if err := CheckFilter(c.path(c.limit)); err != nil {
			t.Errorf("at the limit: %v", err)
		}
		if err := CheckFilter(c.path(c.limit + 1)); !errors.Is(err, ErrTooLarge) || len(err.Error()) > 200 {
			t.Errorf("past the limit of %d: %v", c.limit, err)
		}
	}
	if _, err := Parse(strings.Repeat("a", maxTargetBytes+1)); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a long target: %v", err)
	}
}

func TestListKeys(t *testing.T) {
	keys := mustListKeys(t, "l=a", "m:l=b", " m:only = x, m:y ", "l=a", "m:two=p", "n:two=q")
	for _, c := range [][3]string{
		{"", "l", "a"}, {"m", "l", "b"}, {"n", "l", "a"},
		{"", "only", "x,y"}, {"n", "only", ""}, {"", "two", ""}, {"", "unknown", ""},
	} {
		if got := strings.Join(keys.Of(c[0], c[1]), ","); got != c[2] {
			t.Errorf("keys of %s:%s are %q, want %q", c[0], c[1], got, c[2])
		}
	}
	for _, specs := range [][]string{{""}, {"l"}, {"l="}, {"=a"}, {"l=a,"}, {"l=a,a"}, {"/p/l=a"}, {"l=a b"}, {"l=a", "l=b"}} {
		if _, err := ParseListKeys(specs); err == nil {
			t.Errorf("%q was accepted", specs)
		}
	}
}

// spell writes a path in one spelling of the grammar.
func spell(path Path) string {
	var text strings.Builder
	for _, s := range path {
		text.WriteString("/")
		if s.AnyDepth {
			text.WriteString("/")
		}
		if s.Module != "" {
			text.WriteString(s.Module + ":")
		}
		text.WriteString(s.Name)
		if s.Position > 0 {
			fmt.Fprintf(&text, "[%d]", s.Position)
		}
		separator := "="
		for _, key := range s.Keys {
			if key.Name == "" {
				text.WriteString(separator + url.PathEscape(key.Value))
				separator = ","
			} else if key.Any {
				fmt.Fprintf(&text, "[%s=*]", key.Name)
			} else {
				fmt.Fprintf(&text, "[%s='%s']", key.Name, strings.ReplaceAll(key.Value, "'", "''"))
			}
		}
	}
	return text.String()
}

func samePath(a, b Path) bool {
	return slices.EqualFunc(a, b, func(x, y Step) bool {
		return x.Module == y.Module && x.Name == y.Name && x.AnyDepth == y.AnyDepth && x.Position == y.Position &&
			slices.EqualFunc(x.Keys, y.Keys, func(k, l Key) bool { return k.Name == l.Name && k.Value == l.Value && k.Any == l.Any })
	})
}

// checkAfter checks that a parser reads each target as if it had seen none before.
func checkAfter(t *testing.T, targets ...string) (shared []int) {
	t.Helper()
	var (
		p    Parser
		last Path
	)
	for _, target := range targets {
		got, err := p.Parse(target)
		want, wantErr := new(Parser).Parse(target)
		if fmt.Sprint(err) != fmt.Sprint(wantErr) || !samePath(got, want) || !samePath(got[:p.Shared()], last[:p.Shared()]) {
			t.Fatalf("among %q, %q is %q, %v; alone it is %q, %v", targets, target, show(got), err, show(want), wantErr)
		}
		last, shared = got, append(shared, p.Shared())
	}
	return shared
}

func TestTargetsThatStartAlike(t *testing.T) {
	got := checkAfter(t, "/a/l=1/x", "/a/l=1/y", "/a/l=12/y", "/a/l=12/y/z", "/a/l=12/?", "/a/l=12", "/a/l[k='/']", "/b/l")
	if want := []int{0, 2, 1, 3, 2, 0, 1, 0}; !slices.Equal(got, want) {
		t.Errorf("shared steps are %v, want %v", got, want)
	}
}

// FuzzParse checks that whatever is read reads the same when spelt anew,
// and that a filter without wildcards or white space means the same as a target.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"/m:a/l[@k='v' and j=\"w\"][i=1]/x", "a/l=1%2F1,,b/", "//a/*|b[k='it''s']", "l[.=a b]", "l=%", "m:*/l[k=*]", "l[2]/x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		target, targetErr := Parse(text)
		if targetErr == nil {
			again, err := Parse(spell(target))
			if !errors.Is(err, ErrTooLarge) && (err != nil || !samePath(target, again)) {
				t.Fatalf("target %q became %q, %v", show(target), show(again), err)
			}
		}
		checkAfter(t, text, text[:len(text)/2], text, text[:len(text)*3/4]+"/x", text+"/y=1", text)
		paths, err := ParseFilter(text)
		if err != nil {
			if message := err.Error(); strings.ContainsAny(message, "\x00\x1b\r\n") {
				t.Fatalf("the message %q has control characters", message)
			}
			return
		}
		for _, path := range paths {
			again, err := ParseFilter(spell(path))
			if !errors.Is(err, ErrTooLarge) && (err != nil || len(again) != 1 || !samePath(path, again[0])) {
				t.Fatalf("filter %q became %q, %v", show(path), show(again...), err)
			}
		}
		plain := !paths[0].HasCondition() && !strings.ContainsAny(text, "*|"+spaces) && !strings.Contains(text, "//")
		if plain && (targetErr != nil || !samePath(target, paths[0])) {
			t.Fatalf("as a filter it is %q, as a target %q, %v", show(paths...), show(target), targetErr)
		}
	})
}

// A second slash at the start means nothing, but makes usualSteps leave the whole target to step.
func TestUsualStepsReadAsAnyOther(t *testing.T) {
	pieces := []string{
		"/a", "/a", "/m:b", "/urn:c", "[@k='1']", "[k='x/y']", "[k='']", "=1", "=", "/", ":", ".", "[", "]", "@", "'", "']", "='", "[2]",
		"[.='v']", "[m:k='1']", `[k="1"]`, " ", ",", "%41", "#", "#attributes", "é", "|", strings.Repeat("/a", maxSteps-2),
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 20_000 {
		text := "/top/a"
		for range random.IntN(6) {
			text += pieces[random.IntN(len(pieces))]
		}
		got, gotErr := new(Parser).Parse(text)
		want, wantErr := new(Parser).Parse("/" + text)
		if !reflect.DeepEqual(got, want) || (gotErr == nil) != (wantErr == nil) {
			t.Fatalf("%q is %q, %v; want %q, %v", text, show(got), gotErr, show(want), wantErr)
		}
	}
}
