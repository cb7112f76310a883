package mirror

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

func edit(operation, path, value string) string {
	return fmt.Sprintf(`{"operation":%q,"target":"/unused","path":%s,"value":%s}`, operation, path, value)
}

func body(edits ...string) []byte {
	return stream.EventBody("p", []byte("["+strings.Join(edits, ",")+"]"))
}

func mustRead(t testing.TB, edits ...string) []Edit {
	t.Helper()
	read, err := ReadEdits(body(edits...))
	if err != nil {
		t.Fatal(err)
	}
	return read
}

func (d *device) must(t testing.TB, edits ...string) {
	t.Helper()
	if _, err := d.apply(mustRead(t, edits...)); err != nil {
		t.Fatal(err)
	}
}

// gives checks reads, as paths and answers in turn. An empty answer stands for ErrNotFound.
func (d *device) gives(t *testing.T, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		steps, err := path.Parse(pairs[i])
		if err != nil {
			t.Fatal(err)
		}
		if got, err := d.root.read(steps); string(got) != pairs[i+1] || errors.Is(err, ErrNotFound) != (pairs[i+1] == "") {
			t.Errorf("%s gives %s (%v), want %s", pairs[i], got, err, pairs[i+1])
		}
	}
}

func TestEditsFollowTheirPaths(t *testing.T) {
	d := &device{root: node{text: `{"m:s":{"n":1.50,"l":[{"a":"x/y","b":1,"v":1},{"a":"x/y","b":2,"v":18446744073709551615}],"ll":[1]}}`}}
	first, second := `["m:s","l",{"a":"x\/y","b":1}`, `["m:s","l",{"a":"x/y","b":2}`
	d.must(t,
		edit("replace", first+`,"v"]`, `{"v":1e3}`), edit("create", first+`,"@v"]`, `{"@v":{"m:by":"é"}}`),
		edit("replace", `["m:s","ll"]`, `{"ll":[3,2]}`), edit("merge", `["m:s","ll"]`, `{"ll":[1]}`))
	d.gives(t, "/", `{"m:s":{"n":1.50,"l":[{"a":"x/y","b":1,"v":1e3,"@v":{"m:by":"é"}},{"a":"x/y","b":2,"v":18446744073709551615}],"ll":[3,2,1]}}`)

	d.must(t, edit("delete", first+`]`, `null`), edit("create", first+`]`, `{"l":[{"a":"x/y","b":1}]}`), edit("delete", second+`,"v"]`, `null`))
	d.gives(t, "/s/l", `{"m:l":[{"a":"x/y","b":2},{"a":"x/y","b":1}]}`)

	// A list ends with its last entry, and starts with its first.
	d.must(t, edit("delete", first+`]`, `null`), edit("delete", second+`]`, `null`), edit("delete", `["m:s","ll"]`, `null`))
	d.gives(t, "/", `{"m:s":{"n":1.50}}`)
	d.must(t, edit("create", first+`]`, `{"l":[{"a":"x/y","b":1}]}`), edit("delete", `["m:s","n"]`, `null`))
	d.gives(t, "/", `{"m:s":{"l":[{"a":"x/y","b":1}]}}`)
}

func TestAnEditThatDoesNotFitChangesNothing(t *testing.T) {
	const tree = `{"c":{"n":1},"l":[{"k":1}],"n":1}`
	for _, misfit := range []string{
		edit("create", `["n"]`, `{"n":2}`), edit("create", `["l",{"k":1}]`, `{"l":[{"k":1}]}`),
		edit("replace", `["x"]`, `{"x":2}`), edit("delete", `["x"]`, `null`), edit("delete", `["l",{"k":2}]`, `null`),
		edit("create", `["x","y"]`, `{"y":1}`), edit("create", `["n","y"]`, `{"y":1}`), edit("create", `["l","y"]`, `{"y":1}`),
		edit("create", `["c",{"n":1},"y"]`, `{"y":1}`), edit("create", `["c",{"n":2}]`, `{"c":[{"n":2}]}`),
		edit("create", `["x"]`, `{"y":1}`), edit("create", `["x"]`, `7`), edit("merge", `["n"]`, `{"n":[1]}`), edit("merge", `["l"]`, `{"l":1}`),
		edit("move", `["n"]`, `{"n":1}`), edit("delete", `[]`, `null`), edit("delete", `[{"k":1}]`, `null`), edit("delete", `["l",{}]`, `null`),
	} {
		d := &device{root: node{text: tree}}
		if _, err := d.apply(mustRead(t, misfit)); err == nil {
			t.Errorf("%s was applied", misfit)
		}
		d.gives(t, "/", tree)
	}
}

func TestAReadNeedsNoSchema(t *testing.T) {
	d := &device{root: node{text: `{"m:s":{"x:n":0,"n":1,"@n":{"m:by":"a"},"tags":["a","b"],"x:c":{"v":2},` +
		`"cell":[{"pci":2,"id":1},{"pci":1,"id":2}],"plmn":[{"mcc":"1","mnc":"a/b"},{"mcc":"1","mnc":"c"}],"port":[{"name":"a","index":7}]}}`}}
	d.gives(t,
		"/s/n", `{"m:n":1,"@m:n":{"m:by":"a"}}`, "/m:s/x:n", `{"x:n":0}`, "/s/c/v", `{"x:v":2}`, "/s/c[1]", `{"x:c":{"v":2}}`,
		"/s/tags=b", `{"m:tags":["b"]}`, "/s/tags[.='a']", `{"m:tags":["a"]}`,
		"/s/cell=1/pci", `{"m:pci":2}`, "/s/cell[@pci='1']/id", `{"m:id":2}`, "/s/cell[2]", `{"m:cell":[{"pci":1,"id":2}]}`,
		"/s/plmn=1,a%2Fb", `{"m:plmn":[{"mcc":"1","mnc":"a/b"}]}`, "/s/plmn[mcc=1]", `{"m:plmn":[{"mcc":"1","mnc":"a/b"},{"mcc":"1","mnc":"c"}]}`,
		"/s/port=a/index", `{"m:index":7}`,
		"/x:s", "", "/s/n/v", "", "/s/cell=3", "", "/s/cell[3]", "", "/s/cell/pci", "", "/s/cell=1,2,3", "", "/s/c=2", "", "/s/tags=c", "")

	// An edit shows a list's keys, and a leaf by which a read has picked an entry may change.
	d.must(t, edit("replace", `["m:s","port",{"index":7},"name"]`, `{"name":"b"}`))
	d.gives(t, "/s/port=7/name", `{"m:name":"b"}`, "/s/port=b", "", "/s/port[name=a]", "", "/s/port[name=b]/index", `{"m:index":7}`)
}

// BenchmarkEditsInALongList reports their cost in a list of 100,000 entries, as a ratio to that in a list of 100.
func BenchmarkEditsInALongList(b *testing.B) {
	round := func(length int) func() time.Duration {
		var entries []string
		for i := range length {
			entries = append(entries, fmt.Sprintf(`{"k":%d,"v":0}`, i))
		}
		d := &device{root: node{text: `{"l":[` + strings.Join(entries, ",") + `]}`}}
		edits := mustRead(b, edit("replace", `["l",{"k":50},"v"]`, `{"v":1}`), edit("delete", `["l",{"k":50}]`, `null`),
			edit("create", `["l",{"k":50}]`, `{"l":[{"k":50,"v":0}]}`))
		return func() time.Duration {
			start := time.Now()
			if _, err := d.apply(edits); err != nil {
				b.Fatal(err)
			}
			return time.Since(start)
		}
	}
	short, long := round(100), round(100_000)
	short() // The first edit of a list indexes it.
	long()
	var inShort, inLong time.Duration
	for b.Loop() {
		inShort, inLong = inShort+short(), inLong+long()
	}
	b.ReportMetric(float64(inLong)/float64(inShort), "long/short")
}
