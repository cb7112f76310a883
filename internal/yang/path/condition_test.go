package path

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

// showCondition writes a condition in prefix form. A number has a "#".
func showCondition(c *Condition) string {
	if c == nil {
		return ""
	}
	if c.Operands == nil {
		return strings.TrimSpace(fmt.Sprintf("%s %s %s%s", show(c.Leaf), c.Operator, map[bool]string{true: "#"}[c.Number], c.Value))
	}
	var operands []string
	for _, operand := range c.Operands {
		operands = append(operands, showCondition(operand))
	}
	if c.Operator == And && len(operands) == 1 {
		return operands[0]
	}
	return fmt.Sprintf("%s(%s)", c.Operator, strings.Join(operands, "; "))
}

func TestConditions(t *testing.T) {
	for filter, want := range map[string][2]string{
		"l[a=1 and b='2'][c=x]":                  {"l<a:1><b:2><c:x>", ""},
		"l[a=1 or b='2' and c!=x]":               {"l", "or(a = #1; and(b = 2; c != x))"},
		"l[(a=1 or b=2)and not (c<-1.5)]":        {"l", "and(or(a = #1; b = #2); not(c < #-1.5))"},
		"l[k=1] [ m:c / @x >= 2 ][y<='it''s']":   {"l<k:1>", "and(m!c x >= #2; y <= it's)"},
		"l[a=1][a=2]":                            {"l<a:1>", "a = #2"},
		"//m:* [ a = 'x' ]":                      {"~m!*", "a = x"},
		"l[1<a or 2>=b or 'x'!=c]":               {"l", "or(a > #1; b <= #2; c != x)"},
		"l[a and not(c/b) and k=*]":              {"l", "and(a exists; not(c b exists); k exists)"},
		"l[not>1 or or=or and contains<2]":       {"l", "or(not > #1; and(or = or; contains < #2))"},
		"l[3gpp>1 or ip=10.0.0.1 or x=']|/[(']":  {"l", "or(3gpp > #1; ip = 10.0.0.1; x = ]|/[()"},
		"l[\n\tcontains (\r\na , \"b\"\n)\n]":    {"l", "a contains b"},
		"//books[@price>10 or @title=\"Dune\"]":  {"~books", "or(price > #10; title = Dune)"},
		"//books[@code=1][contains(@title,'D')]": {"~books<code:1>", "title contains D"},
	} {
		paths, err := ParseFilter(filter)
		if err != nil {
			t.Errorf("filter %q: %v", filter, err)
		} else if got := [2]string{show(paths...), showCondition(paths[0][0].Condition)}; got != want {
			t.Errorf("filter %q is %q, want %q", filter, got, want)
		}
		if _, err := Parse(filter); err == nil && want[1] != "" && !strings.Contains(filter, " or ") {
			t.Errorf("the target %q was read", filter)
		}
	}
}

func TestARefusedConditionHasTheCharacterAtFault(t *testing.T) {
	for filter, character := range map[string]int{
		"/l[a>]": 6, "/l[a>b]": 6, "/l[a==1]": 6, "/l[a=>1]": 6, "/l[a<>1]": 6, "/l[a!1]": 5, "/l[a>1e3]": 6, "/l[a!=*]": 7, "/l[a!=@b]": 7,
		"/l[a>1 or]": 10, "/l[a>1 xor b>1]": 8, "/l[a>1 AND b>1]": 8, "/l[a>1>2]": 7, "/l[1=1]x": 8, "/l[1<2]": 6, "/l['a']": 7,
		"/l[(a>1]": 8, "/l[a>1)]": 7, "/l[()]": 5, "/l[not a=1]": 8, "/l[not()]": 8, "/l[a>1": 7, "/l[a>'1]": 6, "/ü[é>1 ?]": 8,
		"/l[../a=1]": 4, "/l[/a=1]": 4, "/l[a//b=1]": 6, "/l[a/*=1]": 6, "/l[.>1]": 4, "/l[a[k=1]/b=1]": 5, "/l[a + 1>2]": 6,
		"/l[contains(a)]": 14, "/l[contains(a,b)]": 15, "/l[contains('a',b)]": 13, "/l[contains(a,'b']": 18,
		"/l[starts-with(a,'b')]": 4, "/l[text()='a']": 4,
	} {
		err := CheckFilter(filter)
		if err == nil || errors.Is(err, ErrTooLarge) || !strings.Contains(err.Error(), fmt.Sprintf("character %d,", character)) {
			t.Errorf("filter %q: got %v, want an error at character %d", filter, err, character)
		}
	}
}

func TestWhereTheFirstConditionStarts(t *testing.T) {
	if err := CheckNoCondition("/l[a=1]/k[b='x' and c=*] | /j=1", "why"); err != nil {
		t.Error(err)
	}
	if err := CheckNoCondition("/k | /l[a='1' or b='2']/j[c>1]", "why"); err == nil || !strings.HasSuffix(err.Error(), `character 15, at "or b='2']/j[c>1]": why`) {
		t.Errorf("got %v", err)
	}
}

// FuzzCondition checks that a condition is refused with a place or a limit, or else is within the limits and reads the
// same when its path is spelt anew.
func FuzzCondition(f *testing.F) {
	for _, seed := range []string{"a=1 or b='2' and c!=x", "not((m:c/@x >= -2.5))", "contains(@a,\"b\")][k=1][k=2", "1<a]/*[b", "a=* and b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, condition string) {
		paths, err := ParseFilter("/l[" + condition + "]")
		if err != nil {
			if !errors.Is(err, ErrTooLarge) && !strings.Contains(err.Error(), ", character ") || strings.ContainsAny(err.Error(), "\x00\x1b\r\n") {
				t.Fatalf("the message is %q", err)
			}
			return
		}
		tests := 0
		for _, path := range paths {
			for _, step := range path {
				for _, test := range step.Condition.Tests() {
					if tests++; len(test.Leaf) == 0 || tests > maxTests {
						t.Fatalf("test %d is %+v", tests, test)
					}
				}
			}
			again, err := ParseFilter(path.String())
			if !errors.Is(err, ErrTooLarge) && (err != nil || len(again) != 1 || !samePath(path, again[0])) {
				t.Fatalf("%q became %q, %v", path, again, err)
			}
			for i := 0; err == nil && i < len(path); i++ {
				if !reflect.DeepEqual(path[i].Condition, again[0][i].Condition) {
					t.Fatalf("%q became %q", showCondition(path[i].Condition), showCondition(again[0][i].Condition))
				}
			}
		}
	})
}
