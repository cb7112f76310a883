package match

import (
	"cmp"
	"testing"
)

func checkRules(t *testing.T, rules []rule) {
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) { r.check(t, r.filter) })
	}
}

func TestTargetsAgainstFilters(t *testing.T) {
	acl := []string{"acl=name,type"}
	rules := []rule{
		{name: "the root is every path", filter: "/", target: "a/b", want: whole},
		{name: "case matters in names", filter: "/P", target: "/p", want: none},
		{name: "modules agree", filter: "/m:p/n:c", target: "m:p/c", want: whole},
		{name: "a later module differs", filter: "/m:p/n:c", target: "m:p/m:c", want: none},
		{name: "a key's module is ignored", filter: "/l[k=1]", target: "/l[m:k='1']", want: whole},
		{name: "keys are text", filter: "/l[k=1]", target: "/l=01", want: none},
		{name: "a quoted key is not percent-decoded", filter: "/l[k='a%20b']", target: "/l=a%20b", want: none},
		{name: "empty keys", filter: "/l[a=''][b='2']", target: "/l=,2", want: whole},
		{name: "keys don't run together", filter: "/l=a,bc", target: "/l=ab,c", want: none},
		{name: "written order", filter: "/l[b=2][a=1]", target: "/l=1,2", want: none},
		{name: "positional filter, written order", filter: "/l=2,1", target: "/l[b=2][a=1]", want: whole},
		{name: "too few to compare", filter: "/acl[type=v4]", target: "/acl=x,v4", want: none, mismatches: 1},
		{name: "list keys name the target's", filter: "/acl[type=v4]", target: "/acl=x,v4", listKeys: acl, want: whole},
		{name: "list keys name the filter's", filter: "/acl=x,v4", target: "/acl[type=v4][name=x]", listKeys: acl, want: whole},
		{name: "list keys beat written order", filter: "/acl[type=x][name=v4]", target: "/acl=x,v4", listKeys: acl, want: none},
		{name: "the first of the list keys", filter: "/acl=x", target: "/acl=x,v4", listKeys: acl, want: whole},
		{name: "another key's name", filter: "/l[a=1]", target: "/l[b=1]", want: none, mismatches: 1},
		{name: "a leaf-list's entry", filter: "/ll=a", target: "/ll[.='a']", want: whole},
		{name: "a star is one step", filter: "/a/*/c", target: "/a/b/b/c", want: none},
		{name: "a star needs its step", filter: "/*/c", target: "/c/d", want: none},
		{name: "any depth may be none", filter: "/a//b", target: "/a/b", want: whole},
		{name: "any depth starts again", filter: "//a/b", target: "/a/a/b", want: whole},
		{name: "any depth keeps order", filter: "//a//b", target: "/b/a", want: none},
		{name: "junk reaches every path", filter: "/x | /", target: "?? [", want: whole},
		{name: "junk reaches no filter", filter: "//*", target: "?? [", want: none, withheld: 1},
		{name: "junk after a subscribed start", filter: "/p/c1", target: "/p/c1/../c2", want: none, withheld: 1},
		{name: "a target is no filter", filter: "/p/c", target: "/p/*", want: none, withheld: 1},
	}
	for i := range rules {
		rules[i].operation, rules[i].value = "merge", `{"x":1}`
	}
	checkRules(t, rules)
}

func TestEditsAboveWithoutABranch(t *testing.T) {
	var rules []rule
	for operation, clears := range map[string]bool{
		"delete": true, "REMOVE": true, "Replace": true, "update": true,
		"create": false, "insert": false, "patch": false, "merge": false, "move": false, "read": false, "": false,
	} {
		bare := rule{name: operation + " without a value", filter: "/p/c1", operation: operation, target: "/p", want: none}
		other := rule{name: operation + " of others", filter: "/p/c1", operation: operation, target: "/p", value: `{"c2":2}`, want: none}
		if clears {
			bare.want, other.want = whole, `{}`
		}
		rules = append(rules, bare, other)
	}
	checkRules(t, append(rules, []rule{
		{name: "a null value", filter: "/p/c1", operation: "delete", target: "/p", value: `null`, want: whole},
		{name: "an empty string", filter: "/p/c1", operation: "delete", target: "/p", value: `""`, want: whole},
		{name: "before the //", filter: "/a/b//c", operation: "delete", target: "/a", want: whole},
		{name: "at the //", filter: "/a/b//c", operation: "delete", target: "/a/b", want: whole},
		{name: "within the //", filter: "/a/b//c", operation: "delete", target: "/a/b/x", want: none},
		{name: "past a matched step", filter: "//du/cell", operation: "delete", target: "/du/x", want: none},
		{name: "one side has no //", filter: "//z | /a/b", operation: "delete", target: "/a", want: whole},
		{name: "the root is replaced", filter: "//z", operation: "replace", target: "/", value: `{"a":{"b":1}}`, want: `{}`},
		{name: "some of the keys", filter: "/l[a=1][b=2]", operation: "delete", target: "/l[a=1]", want: whole},
		{name: "some of the keys differ", filter: "/l[a=1][b=2]", operation: "delete", target: "/l[a=3]", want: none},
		{name: "a leaf of every entry", filter: "/l[k=1]/x", operation: "delete", target: "/l/x", want: whole},
		{name: "another leaf of every entry", filter: "/l[k=1]/x", operation: "delete", target: "/l/y", want: none},
		{name: "the target keeps its keys", filter: "/l/x", operation: "replace", target: "/l[k=1]",
			value: `{"l":[{"k":1,"y":2}]}`, want: `{"l":[{"k":1}]}`},
		{name: "the list is emptied", filter: "/l[id=4]", operation: "replace", target: "/l", value: `{"l":[{"id":5}]}`, want: `{"l":[]}`},
		{name: "another entry, as an object", filter: "/l[id=4]", operation: "replace", target: "/l", value: `{"l":{"id":5}}`, want: `{"l":{}}`},
		{name: "the target is a leaf", filter: "/p/*", operation: "replace", target: "/p", value: `{"p":5}`, want: `{}`},
	}...))
}

func TestValuesThatCannotBeRead(t *testing.T) {
	checkRules(t, []rule{
		{name: "XML", filter: "/p/c1", operation: "merge", target: "/p", value: `"<c1/>"`, want: none, withheld: 1},
		{name: "cut off", filter: "/p/c1", operation: "replace", target: "/p", value: `"{\"c1\":1,"`, want: none, withheld: 1},
		{name: "a number", filter: "/p/c1", operation: "update", target: "/p", value: `7`, want: none, withheld: 1},
		{name: "quoted twice", filter: "/p/c1", operation: "update", target: "/p", value: quote(quote(`{"c2":1}`)), want: none, withheld: 1},
		{name: "a delete still arrives", filter: "/p/c1", operation: "delete", target: "/p", value: `"<c2/>"`, want: noValue, withheld: 1},
		{name: "below a filter it isn't read", filter: "/p", operation: "merge", target: "/p", value: `"<c1/>"`, want: whole},
		{name: "of an unknown entry", filter: "/l[k=1]/x", operation: "update", target: "/l/x", value: `{"x":2}`, want: none, withheld: 1},
		{name: "below an unknown entry", filter: "/l[k=1]", operation: "remove", target: "/l/x/y", value: `{"y":2}`, want: noValue, withheld: 1},
	})
}

func TestValuesAreCut(t *testing.T) {
	rules := []rule{
		{name: "nothing to cut", filter: "/p/a", value: `{"p":{"a":1}}`, want: whole},
		{name: "numbers, escapes and order", filter: "/p/z|/p/a", value: `{"z":1.50E+3,"b":0,"a":"\u00e9\/"}`, want: `{"z":1.50E+3,"a":"\u00e9\/"}`},
		{name: "white space", filter: "/p/b", value: "{ \"a\" : [ ] ,\n \"b\" : { } ,\n \"c\" : 3\n}", want: "{ \"b\" : { }\n}"},
		{name: "a string's own escapes", filter: "/p/b", value: `"{\"a\":\"é\ud83d\ude00\ud800\",\n\u0022b\":\"\u00e9\/\\n\"\u002c\"c\":1}"`,
			want: `"{\u0022b\":\"\u00e9\/\\n\"}"`},
		{name: "bytes that aren't UTF-8", filter: "/p/b", value: `"{\"a\":\"` + "\xff\xc3" + `\",\"b\":\"` + "\xe9" + `\"}"`, want: `"{\"b\":\"` + "\xe9" + `\"}"`},
		{name: "escaped names", filter: "/p/c1", value: `{"\u0070":{"c\u0031":1,"c\u0032":2}}`, want: `{"\u0070":{"c\u0031":1}}`},
		{name: "members twice", filter: "/p/a/x", value: `{"p":{"a":{"x":1,"y":2}},"p":{"a":{"y":3},"a":{"x":4}}}`, want: `{"p":{"a":{"x":1}},"p":{"a":{"x":4}}}`},
		{name: "members' modules", filter: "/p/m:a", value: `{"m:a":1,"n:a":2,"a":3}`, want: `{"m:a":1,"a":3}`},
		{name: "the wrapper's module", filter: "/m:p/a", value: `{"n:p":{"a":1}}`, want: none},
		{name: "a child with the target's name", filter: "/p/a", value: `{"p":{"a":1},"a":2}`, want: `{"a":2}`},
		{name: "an array of bare values", filter: "/p/a", value: `[{"a":1,"b":2},{"b":3}]`, want: `[{"a":1}]`},
		{name: "an array of wrapped values", filter: "/p/a", value: `[{"p":{"a":1,"b":2}}]`, want: `[{"p":{"a":1}}]`},
		{name: "the root", filter: "/p/a", target: "/", value: `[{"name":"n","p":{"a":1,"b":2}}]`, want: `[{"p":{"a":1}}]`},
		{name: "a container has no keys", filter: "/p/c/x", value: `{"name":"n","c":{"id":1,"x":2}}`, want: `{"c":{"x":2}}`},
		{name: "an empty list and an empty leaf", filter: "/p/l|/p/e", value: `{"l":[],"e":[null],"z":1}`, want: `{"l":[],"e":[null]}`},
		{name: "a leaf's string is not opened", filter: "//x", value: `{"a":"{\"x\":1}"}`, want: none},
		{name: "numbers and booleans as keys", filter: "/p/l[k='4'][on='true']/x",
			value: `{"l":[{"k":4,"on":true,"x":1,"y":2},{"k":4,"on":false,"x":3},{"k":40,"on":true,"x":4}]}`, want: `{"l":[{"k":4,"on":true,"x":1}]}`},
		{name: "an entry as an object", filter: "/p/l[k=1]/x", value: `{"l":{"y":0,"x":1,"name":"n","k":"\u0031"}}`, want: `{"l":{"x":1,"name":"n","k":"\u0031"}}`},
		{name: "an entry without the key", filter: "/p/l[k=1]", value: `{"l":[{"x":1}]}`, want: none, mismatches: 1},
		{name: "a key with two values", filter: "/p/l[k=1]", value: `{"l":[{"k":1,"k":2}]}`, want: none, mismatches: 1},
		{name: "another module's id", filter: "/p/l=1/x", value: `{"l":[{"v:id":1,"id":2,"x":0},{"v:id":3,"id":1,"x":1}]}`, want: `{"l":[{"id":1,"x":1}]}`},
		{name: "a key is a leaf", filter: "/p/l/x", value: `{"l":[{"id":{"secret":1},"x":1}]}`, want: `{"l":[{"x":1}]}`},
		{name: "positional is id, else name", filter: "/p/l=a", value: `{"l":[{"id":"b","name":"a"},{"name":"a"}]}`, want: `{"l":[{"name":"a"}]}`},
		{name: "two positional keys need names", filter: "/p/l=1,2", value: `{"l":[{"a":1,"b":2}]}`, want: none, mismatches: 1},
		{name: "list keys pick the entry", filter: "/p/l=1,2/x", listKeys: []string{"l=a,b"},
			value: `{"l":[{"b":1,"a":2,"x":0},{"b":2,"a":1,"x":1,"y":2}]}`, want: `{"l":[{"b":2,"a":1,"x":1}]}`},
		{name: "list keys stay", filter: "//x", listKeys: []string{"l=a"}, value: `{"l":[{"a":1,"b":2,"x":3}]}`, want: `{"l":[{"a":1,"x":3}]}`},
		{name: "a leaf-list", filter: "/p/ll=b", value: `{"ll":["a","b",3]}`, want: `{"ll":["b"]}`},
		{name: "the whole list, bare", filter: "/l[k=2]", target: "/l", value: `[{"k":1},{"k":2,"x":0}]`, want: `[{"k":2,"x":0}]`},
		{name: "the whole list, one entry", filter: "/l[k=2]", target: "/l", value: `{"k":2,"x":0}`, want: whole},
		{name: "the value has the other key", filter: "/l[a=1][b=2]", target: "/l[a=1]", value: `[{"b":1},{"b":2}]`, want: `[{"b":2}]`},
		{name: "the target has the key", filter: "/l[k=1]/x", target: "/l=1", value: `{"x":1,"y":2}`, want: `{"x":1}`},
		{name: "name isn't always the key", filter: "/l=01/x", target: "/l=01", value: `{"l":[{"code":"01","name":"n","x":1}]}`, want: `{"l":[{"name":"n","x":1}]}`},
		{name: "entries beside the target's", filter: "/l=4/x", target: "/l=4", value: `{"l":[{"id":4,"x":1},{"id":5,"x":2}]}`, want: `{"l":[{"id":4,"x":1}]}`},
		{name: "not the target's entry", filter: "/l[k=4]/x", target: "/l=4", value: `{"l":[{"k":5,"x":2}]}`, want: none},
	}
	for i := range rules {
		if rules[i].operation = "merge"; rules[i].target == "" {
			rules[i].target = "/p"
		}
	}
	checkRules(t, rules)
}

func TestWrappersAsDevicesWriteThem(t *testing.T) {
	nested := `{"net":[{"id":"B","x":1}]}`
	checkRules(t, []rule{
		{name: "a prefix in the path, a module in the value", filter: "/p/c1", operation: "merge", target: "/if:p",
			value: `{"ietf-if:p":{"c1":1,"c2":2}}`, want: `{"ietf-if:p":{"c1":1}}`},
		{name: "an annotation beside it", filter: "/p/c1", operation: "merge", target: "/p",
			value: `{"p":{"c1":1},"@p":{"c1":"secret"}}`, want: `{"p":{"c1":1}}`},
		{name: "a child with its parent's name is its subscriber's", filter: "/net=A/net=B", operation: "create", target: "/net=A", value: nested, want: whole},
		{name: "and not its parent's", filter: "/net=A/x", operation: "create", target: "/net=A", value: nested, want: none},
		{name: "an identity with and without its module", filter: "/acl[type='V4']/x", operation: "merge", target: "/acl[type='V4']",
			value: `{"acl":[{"type":"oc:V4","x":1,"y":2}]}`, want: `{"acl":[{"type":"oc:V4","x":1}]}`},
		{name: "a wrong guess at a key is counted", filter: "/p/l=01", operation: "merge", target: "/p",
			value: `{"l":[{"code":"01","name":"SciFi"}]}`, want: none, mismatches: 1},
	})
}

func TestPositionsWildcardsAndUnreadableSteps(t *testing.T) {
	rules := []rule{
		{name: "a position is no key", filter: "/l=2", target: "/l[2]/x", value: `1`, want: none, mismatches: 1},
		{name: "nor in a delete", filter: "/l=2", operation: "delete", target: "/l[2]", want: none, mismatches: 1},
		{name: "its value has the key", filter: "/l[k=1]/x", target: "/l[2]", value: `{"l":[{"k":1,"x":1,"y":2}]}`, want: `{"l":[{"k":1,"x":1}]}`},
		{name: "its replace", filter: "/l[k=1]/x", operation: "replace", target: "/l[2]", value: `{"k":1,"y":2}`, want: `{"k":1}`},
		{name: "another's replace", filter: "/l[k=1]/x", operation: "replace", target: "/l[2]", value: `{"k":2,"x":2}`, want: none},
		{name: "any entry at a position", filter: "/l[k=*]/x", target: "/l[2]/x", want: whole},
		{name: "any entry keeps its key", filter: "/p/l[k=*]/x", target: "/p", value: `{"l":[{"k":1,"x":1,"y":2},{"x":3}]}`, want: `{"l":[{"k":1,"x":1},{"x":3}]}`},
		{name: "any entry, whatever its keys", filter: "/l[k=*]", target: "/l=1,2", want: whole},
		{name: "a star keeps its place", filter: "/l[a=*][b=2]", target: "/l=1,2", want: whole},
		{name: "and frees no other key", filter: "/l[a=*][b=2]", target: "/l=2,1", want: none},
		{name: "a star in a target is text", filter: "/l[k=1]", target: "/l[k=*]", want: none},
		{name: "a module is inherited", filter: "/p/m:*", target: "/m:p", value: `{"a":1,"n:b":2}`, want: `{"a":1}`},
		{name: "and is no other", filter: "/p/n:*", target: "/m:p/a", want: none},
		{name: "an unknown module is none", filter: "/m:*", target: "/p/a", want: none},
		{name: "the wrapper has the module", filter: "/m:*", target: "/p", value: `{"m:p":{"a":1}}`, want: whole},
		{name: "any depth before junk", filter: "//l=1", target: "/p/l=1/?", want: whole},
		{name: "a filter that ends in junk", filter: "/p/l", target: "/p/l[?]", value: `{"l":1}`, want: none, withheld: 1},
		{name: "junk clears nothing", filter: "/p/c", operation: "delete", target: "/p/?", want: none, withheld: 1},
		{name: "some entry before junk", filter: "/l=1", target: "/l/?", value: `{"id":1}`, want: none, withheld: 1},
		{name: "a leaf's value under //", filter: "//x | //*/y | /p/a//z", target: "/p/a", value: `"text"`, want: none},
		{name: "broken JSON under //", filter: "//x", target: "/p/a", value: `"{\"x\":"`, want: none, withheld: 1},
		{name: "another leaf has the key", filter: "/l/x", target: "/l=5", value: `{"l":[{"n":5,"id":"a","x":1}]}`, want: `{"l":[{"id":"a","x":1}]}`},
	}
	for i := range rules {
		rules[i].operation = cmp.Or(rules[i].operation, "merge")
	}
	checkRules(t, rules)
}

func TestAnnotations(t *testing.T) {
	rules := []rule{
		{name: "before its leaf", filter: "//m:a", value: `{"@m:a":{"o":1},"m:a":1,"@n:a":{"o":2},"n:a":2}`, want: `{"@m:a":{"o":1},"m:a":1}`},
		{name: "without its leaf", filter: "/p/a", value: `{"@a":{"o":1},"@b":{"o":2}}`, want: `{"@a":{"o":1}}`},
		{name: "is not searched", filter: "//o", value: `{"a":1,"@a":{"o":1},"@":{"o":2}}`, want: none},
		{name: "of the parent", filter: "/p/*", value: `{"@":{"o":1},"a":1}`, want: `{"a":1}`},
		{name: "of a key", filter: "/p/l/x", value: `{"l":[{"id":1,"\u0040id":{"o":1},"x":2}]}`, want: whole},
		{name: "is no key", filter: "/p/l=1", value: `{"l":[{"@m:id":1,"name":2}]}`, want: none, mismatches: 1},
		{name: "of a leaf-list", filter: "/p/ll=b|/p/ll=c", value: `{"ll":["a","b","c"],"@ll":[{"o":1},null,{"o":3}]}`, want: `{"ll":["b","c"],"@ll":[null,{"o":3}]}`},
	}
	for i := range rules {
		rules[i].operation, rules[i].target = "merge", "/p"
	}
	checkRules(t, rules)
}
