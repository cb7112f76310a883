package device

import (
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// convert checks that reads are right before and after the tree is settled, and that only its model's rows are left.
func (r *fixture) convert(want string) {
	r.t.Helper()
	before := r.read("", true)
	r.settle()
	if after := r.read("", true); before != want || after != want {
		r.t.Fatalf("before %.2000s\nafter  %.2000s\nwant   %.2000s", before, after, want)
	}
	for _, row := range r.rows() {
		if row.Key != r.tree.key() && !strings.HasPrefix(row.Key, r.tree.root(r.model)) {
			r.t.Fatalf("the row %.200s is left", row.Key)
		}
	}
}

func TestATreeIsConvertedWithNothingLost(t *testing.T) {
	r := newFixture(t)
	check(t, r.send(
		edit("merge", "/l:site/unit=u/cell[index='04']", `{"pci":7}`),
		edit("merge", "/site/route=bgp,d", `{"metric":1}`),
		edit("merge", "/site", `{"address":{"address":"::1"},"filter":{"rule":[{"name":"z"},{"name":"a"}]},"backup":[{"interval":1,"daily":[null]}]}`),
		edit("merge", "/site", `{"mtu":1,"@mtu":{"o:n":1},"x:mtu":2,"net":[{"size":1}],"owner":{"odd":1},"vendor":{"l":[{"id":1}]},"new":[{"id":1}]}`),
		edit("merge", "/site/alarms", `{"active":[{"fault":2},{"fault":1},{"fault":2}]}`),
		edit("create", "/site/filter/cipher=c", ""),
	))
	const rest = `"backup":{"interval":1,"daily":[null]},"filter":{"cipher":["c"],"rule":[{"name":"z"},{"name":"a"}]},"lab-more:net":[{"size":1}],"new":[{"id":1}],"owner":{"odd":1},` +
		`"route":[{"kind":"bgp","name":"d","metric":1}],"unit":[{"unitId":"u","cell":[{"index":4,"pci":7}]}]}}`
	const want = `{"lab:site":{"mtu":1,"@mtu":{"o:n":1},"lab-extra:mtu":2,"lab-more:vendor":{"l":[{"id":1}]},"address":[{"address":"::1"}],` +
		`"alarms":{"active":[{"fault":2},{"fault":1},{"fault":2}]},` + rest
	s := readSchema(t, labModules, moreModule)
	r.model.Schema = s
	if got := r.read("/site/unit=u/cell=4/pci", true); got != `{"lab:pci":7}` {
		t.Errorf("before the conversion, a read gives %s", got)
	}
	r.convert(want)

	r.model.Schema = nil
	r.convert(r.read("", true))
	check(t, r.send(edit("merge", "/site/unit=u", `{"cell":[{"index":4,"pci":7}]}`), edit("merge", "/site/vendor/l=1", `{}`)))
	for _, row := range r.rows() {
		if !strings.HasPrefix(string(row.Value), `{"format":1,`) {
			t.Errorf("without a schema, the first release can't read %s %s", row.Key, row.Value)
		}
	}
	r.model.Schema = s
	r.convert(want)
}

func TestTheFirstReleasesAnnotationsEndWithTheirLeaves(t *testing.T) {
	for _, s := range []*schema.Schema{nil, readSchema(t, labModules)} {
		r := withSchema(t, s)
		for key, data := range map[string]string{"": `{}`, "site/": `{"module":"lab","leaves":{"mtu":1}}`, "site/%40mtu/": `{"leaves":{"o:n":1}}`} {
			r.write(tree.Change{Key: r.tree.key() + "data/" + key, Value: []byte(`{"format":1,"data":` + data + `}`)})
		}
		r.convert(`{"lab:site":{"mtu":1,"@mtu":{"o:n":1}}}`)
		check(t, r.send(edit("delete", "/site/mtu", "")))
		r.convert(`{"lab:site":{}}`)
	}
}

func TestANewEpochStartsEmptyAndTheOldIsDropped(t *testing.T) {
	r := newFixture(t)
	kept := []tree.Change{{Key: sentKey(r.tree.Handle), Value: []byte("sent")}, {Key: Tree{"CH/10", 7}.key(), Value: []byte("another device")}}
	r.write(kept...)
	check(t, r.send(edit("merge", "/a", `{"x":1}`)))
	if r.tree.Epoch = 70; r.read("", true) != "" {
		t.Errorf("the old epoch lives on: %s", r.read("", true))
	}
	check(t, r.send(edit("merge", "/b", `{}`)))
	if got := r.read("", true); got != `{"b":{}}` {
		t.Errorf("the new epoch has %s", got)
	}
	r.tree.Epoch = 0
	if r.settle(); len(r.rows()) != len(kept) {
		t.Errorf("with data sync off, the rows are %q", r.rows())
	}
}

func TestTheEarlyTreeBecomesThePresentOneOnce(t *testing.T) {
	r := withSchema(t, readSchema(t, labModules))
	r.tree.Epoch = -1
	check(t, r.send(alarm(1)))
	early := r.rows()
	r.tree.Epoch = 7
	_, fault := r.apply(r.event(r.next, alarm(1)), r.next+1) // The forwarder repeats it.
	check(t, fault)
	r.convert(alarms(1))

	check(t, r.send(alarm(2)))
	r.write(early...)
	r.convert(alarms(1, 2))
}
