package device

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/internal/device/store"
	"github.com/cmrelay/cmrelay/internal/yang/modules"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

func withSchema(t *testing.T, s *schema.Schema, listKeys ...string) *fixture {
	r := newFixture(t, listKeys...)
	r.model.Schema = s
	return r
}

func placed(edit, where, point string) string {
	return fmt.Sprintf(`{"where":%q,"point":%q,%s`, where, point, edit[1:])
}

// comparableJSON sorts members, and the elements of arrays unless their order counts.
func comparableJSON(value any, ordered bool) string {
	var parts []string
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			parts = append(parts, name+":"+comparableJSON(member, ordered))
		}
		slices.Sort(parts)
		return "{" + strings.Join(parts, ",") + "}"
	case []any:
		for _, element := range value {
			parts = append(parts, comparableJSON(element, ordered))
		}
		if !ordered {
			slices.Sort(parts)
		}
		return "[" + strings.Join(parts, ",") + "]"
	}
	return fmt.Sprintf("%#v", value)
}

func TestTheSharedCases(t *testing.T) {
	for file, s := range map[string]*schema.Schema{"with-schema.json": readSchema(t, labModules), "without-schema.json": nil} {
		var cases []struct {
			Name, Get string
			Edits     []json.RawMessage
			Expect    any
			Ordered   bool
		}
		check(t, json.Unmarshal(readFile(t, "../yang/testdata/"+file), &cases))
		for _, c := range cases {
			if c.Edits == nil {
				continue
			}
			t.Run(c.Name, func(t *testing.T) {
				r := withSchema(t, s)
				for _, one := range c.Edits {
					check(t, r.send(string(one)))
				}
				var got any
				check(t, json.Unmarshal([]byte(r.read(c.Get, true)), &got))
				if got, want := comparableJSON(got, c.Ordered), comparableJSON(c.Expect, c.Ordered); got != want {
					t.Errorf("got  %s\nwant %s", got, want)
				}
			})
		}
	}
}

type rule struct {
	edits      []string
	path, want string
}

func checkRules(t *testing.T, s *schema.Schema, rules map[string]rule) {
	for name, c := range rules {
		t.Run(name, func(t *testing.T) {
			r := withSchema(t, s, "cell=name")
			for _, one := range c.edits {
				check(t, r.send(one))
			}
			if got := r.read(c.path, true); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestCacheRulesWithASchema(t *testing.T) {
	routes := edit("merge", "/site", `{"route":[{"kind":"bgp","name":"d"},{"kind":"static","name":"d"},{"kind":"bgp","name":"e"}]}`)
	state := edit("merge", "/", `{"lab:site":{"alarms":{"active":[{"fault":1},{"fault":1}]}}}`)
	checkRules(t, readSchema(t, labModules, moreModule), map[string]rule{
		"keys from a path have their types": {edits: []string{
			edit("create", "/site/unit=1/cell=04", ""), edit("create", "/l:site/route=l%3Abgp,d", ""), edit("create", "/site/link/radio/beam=-01,true/port=07", ""),
		}, want: `{"lab:site":{"lab-more:link":{"radio":{"beam":[{"tilt":-1,"on":true,"port":[7]}]}},"route":[{"kind":"lab:bgp","name":"d"}],"unit":[{"unitId":"1","cell":[{"index":4}]}]}}`},
		"a read by some keys":            {[]string{routes}, "/site/route[name='d']", `{"lab:route":[{"kind":"bgp","name":"d"},{"kind":"static","name":"d"}]}`},
		"the value completes the keys":   {[]string{routes, edit("merge", "/site/route[name='d']", `{"kind":"static","tag":1}`)}, "/site/route=static,d/tag", `{"lab:tag":1}`},
		"a key with its list's name":     {[]string{edit("merge", "/site/net=a", `{"net":"a","size":1}`)}, "/site/m:net", `{"lab-more:net":[{"net":"a","size":1}]}`},
		"a child with its parent's name": {[]string{edit("create", "/site/area=1", `{"area":[{"id":"2"}]}`)}, "/site/area", `{"lab-more:area":[{"id":"1","area":[{"id":"2"}]}]}`},
		"an entry as an object":          {[]string{edit("merge", "/site", `{"unit":{"unitId":"u"}}`)}, "/site/unit", `{"lab:unit":[{"unitId":"u"}]}`},
		"a string that looks like JSON":  {[]string{edit("merge", "/site/owner", `"{\"a\":1}"`)}, "/site/owner", `{"lab:owner":"{\"a\":1}"}`},
		"anydata is whole": {[]string{edit("merge", "/site/vendor", `{"old":1}`), edit("merge", "/site", `{"m:vendor":{"l":[{"id":1},{"id":1},{}]}}`)},
			"/site/vendor", `{"lab-more:vendor":{"l":[{"id":1},{"id":1},{}]}}`},
		"what the schema lacks": {[]string{edit("merge", "/site", `{"mtu":1,"v:mtu":2,"l:new":[{"id":1}]}`), edit("merge", "/site/lab:new=1", `{"x":1}`)},
			"", `{"lab:site":{"mtu":1,"v:mtu":2,"new":[{"id":1,"x":1}]}}`},
		"a whole list takes a place": {[]string{
			edit("merge", "/site/filter/rule", `[{"name":"z"},{"name":"a"}]`), placed(edit("insert", "/site/filter/rule", `[{"name":"y"},{"name":"b"}]`), "before", "/rule=a"),
		}, "/site/filter/rule", `{"lab:rule":[{"name":"z"},{"name":"y"},{"name":"b"},{"name":"a"}]}`},
		"data that is sent again adds nothing": {[]string{state, state, edit("merge", "/site/alarms", `{"active":[{"fault":1}]}`)},
			"/site/alarms/active", `{"lab:active":[{"fault":1},{"fault":1},{"fault":1}]}`},
		"a read by position": {[]string{edit("merge", "/site/alarms", `{"active":[{"fault":2},{"fault":1}]}`)}, "/site/alarms/active[2]/fault", `{"lab:fault":1}`},
		"annotations move with their values": {[]string{
			edit("merge", "/site/filter", `{"@cipher":[null,{"o:n":1}],"cipher":["a","b","c"]}`), placed(edit("move", "/site/filter/cipher=b", ""), "last", ""),
		}, "/site/filter/cipher", `{"lab:cipher":["a","c","b"],"@lab:cipher":[null,null,{"o:n":1}]}`},
		"a namesake's annotation": {[]string{edit("merge", "/site", `{"mtu":1,"x:mtu":2,"@x:mtu":{"o:n":2},"@mtu":{"o:n":1}}`), edit("delete", "/site/mtu", "")},
			"/site", `{"lab:site":{"lab-extra:mtu":2,"@lab-extra:mtu":{"o:n":2}}}`},
	})
}

func TestAReadByAnUnclearNameFindsTheOnlyCachedNamesake(t *testing.T) {
	const module = `module %[1]s { namespace "urn:%[1]s"; prefix %[1]s;
		leaf up { type boolean; } container ports { list port { key n; leaf n { type uint8; } } } }`
	outline, err := modules.Parse(fmt.Sprintf(module, "a"), fmt.Sprintf(module, "b"))
	check(t, err)
	s, err := schema.New(outline)
	check(t, err)
	r := newFixture(t)
	check(t, r.send(edit("merge", "/", `{"b:up":true,"b:ports":{"port":[{"n":1}]}}`)))
	r.model.Schema = s
	for _, when := range []string{"before", "after"} {
		if got := r.read("/ports/port=01", true) + r.read("/up", true); got != `{"b:port":[{"n":1}]}{"b:up":true}` {
			t.Errorf("%s the conversion, reads give %s", when, got)
		}
		r.convert(r.read("", true))
	}
	check(t, r.send(edit("merge", "/a:up", `false`)))
	if _, err := r.query(Query{Path: "/up"}); !errors.Is(err, tree.ErrNotFound) {
		t.Errorf("with both cached, the error is %v", err)
	}
}

func TestAnnotationsAndTwinsWithoutASchema(t *testing.T) {
	twins := edit("merge", "/", `{"r":[{"kind":"a","name":"d"},{"kind":"b","name":"d"}]}`)
	checkRules(t, nil, map[string]rule{
		"a wrapper's annotation": {[]string{edit("merge", "/m:a/x", `{"@m:x":{"o:n":1},"m:x":1}`)}, "/a", `{"m:a":{"x":1,"@x":{"o:n":1}}}`},
		"only an annotation":     {[]string{edit("merge", "/x", `1`), edit("merge", "/x", `{"@x":{"o:n":1}}`)}, "/x", `{"x":1,"@x":{"o:n":1}}`},
		"a node's own":           {[]string{edit("merge", "/a", `{"@":{"o:n":1},"@type":"t","@gone":{"o:n":2}}`)}, "/a", `{"a":{"@type":"t","@":{"o:n":1}}}`},
		"a leaf-list's": {[]string{edit("merge", "/", `{"t":[1,2],"@t":[{"o:n":1}]}`), edit("merge", "/", `{"t":[3],"@t":[{"o:n":3}]}`), edit("delete", "/t=1", "")},
			"", `{"t":[2,3],"@t":[null,{"o:n":3}]}`},
		"equal entries":             {[]string{edit("merge", "/", `{"l":[{"a":1},{"a":1}]}`)}, "", `{"l":[{"a":1},{"a":1}]}`},
		"one of twins, by its keys": {[]string{edit("merge", "/", `{"r":[{"kind":"a","name":"d"}]}`), twins, twins, edit("delete", "/r=a,d", "")}, "", `{"r":[{"kind":"b","name":"d"}]}`},
		"an id that isn't the key":  {[]string{edit("create", "/c=5", `{"c":[{"index":5,"id":"north"}]}`)}, "", `{"c":[{"index":5,"id":"north"}]}`},
		"entries made by position":  {[]string{edit("create", "/l[1]", `{"l":[{"id":1}]}`), edit("create", "/l[2]", `{"l":[{"id":1}]}`)}, "", `{"l":[{"id":1},{"id":1}]}`},
	})
}

func TestWhatDoesNotFitIsSetAside(t *testing.T) {
	s := readSchema(t, labModules, moreModule)
	for _, c := range []struct {
		schema    *schema.Schema
		bad, want string
	}{
		{s, edit("merge", "/site", `{"unit":[{"unitId":"a"},{"unitId":"a"}]}`), "same keys"},
		{s, edit("merge", "/site", `{"unit":[{"id":"a"}]}`), "lacks its keys"},
		{s, edit("merge", "/site/unit=u/cell=1", `{"cell":[{"index":2}]}`), "other keys"},
		{s, edit("merge", "/site/route=bgp,d/name", `"e"`), "other keys"},
		{s, edit("delete", "/site/route[name='d']", ""), "several entries"},
		{s, edit("delete", "/site/route[1]", ""), "order"},
		{s, edit("merge", "/site/backup=1", `{}`), "as a container"},
		{s, edit("merge", "/site/mtu", `{"lab-extra:mtu":1}`), "doesn't fit"},
		{s, edit("merge", "/site/vendor/x", `1`), "kept whole"},
		{s, edit("merge", "/site/alarms/active[3]/fault", `1`), "position 3"},
		{s, placed(edit("insert", "/site/filter/rule=a", ""), "after", "/site/filter/rule=b"), "not cached"},
		{s, placed(edit("insert", "/site/filter/cipher=a", ""), "after", "/site/filter/rule=b"), "not an entry"},
		{nil, edit("delete", "/site/route[name='d']", ""), "2 entries"},
		{nil, edit("delete", "/site/route[1]", ""), "order"},
		{nil, edit("create", "/site/cell=5", `{"cell":[{"id":"north"}]}`), "other keys"},
		{nil, edit("merge", "/site/cell=5", `[{"a":1},{"a":2}]`), "several"},
		{nil, edit("merge", "/site", `[{"a":1},{"a":2}]`), "as a container"},
	} {
		r := withSchema(t, c.schema)
		check(t, r.send(edit("merge", "/site", `{"route":[{"kind":"bgp","name":"d"},{"kind":"static","name":"d"}]}`)))
		before := r.read("", true)
		if err := r.send(c.bad); err == nil || !strings.Contains(err.Error(), c.want) || r.read("", true) != before {
			t.Errorf("%s: the fault is %v, and the tree %s", c.bad, err, r.read("", true))
		}
	}
}

func TestAnEditWithABadPlaceIsSetAside(t *testing.T) {
	s := readSchema(t, labModules)
	for _, bad := range []string{
		edit("move", "/site/filter/rule=a", ""), edit("insert", "/site/filter/rule=c", ""), edit("insert", "/site/filter/rule", `[{"name":"c"}]`),
		edit("move", "/site/filter/cipher=a", ""), edit("insert", "/site/filter/cipher=c", ""),
	} {
		for _, c := range []struct{ where, point, want string }{
			{"middle", "", "is unknown"}, {"after", "", "not an entry"}, {"before", "/site/unit=u", "not an entry"}, {"after", "/rule[", "point"},
		} {
			r := withSchema(t, s)
			check(t, r.send(edit("merge", "/site/filter", `{"rule":[{"name":"b"},{"name":"a"}],"cipher":["b","a"]}`)))
			before, one := r.read("", true), placed(bad, c.where, c.point)
			if err := r.send(one); err == nil || !strings.Contains(err.Error(), c.want) || r.read("", true) != before {
				t.Errorf("%s: the fault is %v, and the tree %s", one, err, r.read("", true))
			}
		}
	}
}

// countedRows counts look-ups.
type countedRows struct {
	tree.Rows
	count *int
}

func (c countedRows) Get(key string) []byte { *c.count++; return c.Rows.Get(key) }

func (c countedRows) Seek(from, prefix string) (string, []byte) {
	*c.count++
	return c.Rows.Seek(from, prefix)
}

func TestAnEditCostsTheSameInALongOrderedList(t *testing.T) {
	s := readSchema(t, labModules)
	cost := func(entries int) (lookups, rows int) {
		var rules []string
		for i := range entries {
			rules = append(rules, fmt.Sprintf(`{"name":"r%d"}`, i))
		}
		r, array := withSchema(t, s), "["+strings.Join(rules, ",")+"]"
		check(t, r.send(edit("merge", "/site", `{"filter":{"rule":`+array+`},"alarms":{"active":`+array+`}}`)))
		event := r.event(9, placed(edit("move", "/site/filter/rule=r2", ""), "before", "/site/filter/rule=r7"), edit("delete", "/site/filter/rule=r4", ""), alarm(1))
		rows = len(r.batch(func(pending *tree.Draft, _ *store.Rows) {
			to := inMemory(countedRows{pending, &lookups})
			settle(to.rows, r.tree, -1, r.model)
			check(t, r.take(to, event, 9))
			to.rows.MergeInto(pending)
		}))
		if got := strings.Count(r.read("/site/alarms", true), "name"); got != entries {
			t.Errorf("%d of %d entries are cached", got, entries)
		}
		return lookups, rows
	}
	fewLookups, fewRows := cost(10)
	if lookups, rows := cost(2000); lookups != fewLookups || rows != fewRows {
		t.Errorf("%d look-ups and %d rows, against %d and %d in a short list", lookups, rows, fewLookups, fewRows)
	}
}
