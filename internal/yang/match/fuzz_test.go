package match

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// FuzzScanAndMatch holds the scanner against encoding/json, and checks what must be true of any copy.
// The input is tried as a whole record, and as the value of an edit, both as it is and inside a string,
// with a schema and without.
func FuzzScanAndMatch(f *testing.F) {
	const value = `{"m:p":{"l":[{"id":4,"x":"\u00e9\n"} , {"id":"5","name":"é","y":[null,-1.5e3]}],"c":{}}}`
	event := eventOf(editOf("replace", "/p", value), editOf("delete", "p/l=4", `"junk"`), editOf("merge", "/p", quote(value)))
	f.Add(event, "/p/l[id=4]/x", "")
	f.Add(`{"data_base64":"`+base64.StdEncoding.EncodeToString([]byte(event))+`"}`, "//y | /p/*/x", "")
	f.Add(`{"ietf-yp-notification:envelope":{"contents":`+event+`}}`, "/p/l=5", "")
	f.Add(value, "/p/l=5/y", "m:p")
	f.Add(`[{"l":{"a":1,"b":true,"x":{}}}]`, "/l[a=1][b=true]/x", "l[a='1']")
	f.Add(`{"l:site":{"@mtu":{},"x:mtu":1,"unit":[{"unitId":"u","cell":{"index":"04","pci":1}}],"route":[{"kind":"bgp"}]}}`, "//cell=4/pci|/*/x:*", "/site")
	f.Add(`{"net":[{"id":"B","x":"1"}],"@net":[{}]}`, "//net[id=*]/x", "/net[2]")
	f.Add(`{"vlan":[1,"02"],"@vlan":[null,{}]}`, "/misc/vlan=2|//store//x", "/misc/vlan")

	lab := labSchema(f, append(oddModules, anyDataModule)...)
	c := compilerWith(f, "k=a,b")
	everything, bystanders := entryOf(f, c, "all"), mergedRoute(f, c)
	var (
		e, again notification.Event
		m        Matcher
	)
	check := func(t *testing.T, record string, entry Entry, s *schema.Schema) {
		value := []byte(record)
		err := e.Scan(value)
		if valid := json.Valid(value); !valid && err == nil || valid && err != nil && strings.HasPrefix(err.Error(), "the value is not valid JSON") {
			t.Fatalf("encoding/json says valid=%v, Scan says %v", valid, err)
		}
		if err != nil {
			return
		}
		got := byClient(m.match(&e, Device{Named: c.Route([]Entry{entry, everything}), Any: bystanders, Schema: s}))
		m.Release()
		if string(value) != record || len(e.Edits()) > 0 && got["all"] != record {
			t.Fatalf("the event was changed, or a subscriber to every path got %q", got["all"])
		}
		if merged := byClient(m.match(&e, Device{Named: mergedRoute(t, c, entry), Schema: s})); merged["A"] != got["A"] {
			t.Fatalf("a merged index gives %q, the scope's own %q", merged["A"], got["A"])
		}
		if got["A"] == "" {
			return
		}
		if err := again.Scan([]byte(got["A"])); err != nil || !json.Valid([]byte(got["A"])) || len(again.Edits()) == 0 {
			t.Fatalf("the copy %q is unreadable or empty: %v", got["A"], err)
		}
		if !isSubsequence(again.Body().Raw(0), e.Body().Raw(0)) {
			t.Fatalf("the copy %q has something that the event lacks", got["A"])
		}
		if unreadableValues(&again) > unreadableValues(&e) {
			t.Fatalf("the cut broke a string's JSON in %q", got["A"])
		}
	}
	f.Fuzz(func(t *testing.T, input, filter, target string) {
		scope, err := c.Scope([]string{filter})
		if err != nil {
			scope = entryOf(t, c, "A", "//x", "/p/l=4").Scope
		}
		entry := Entry{Client: "A", Scope: scope}
		CanMatch(filter, schema.Model{Schema: lab})
		for _, s := range []*schema.Schema{nil, lab} {
			check(t, input, entry, s)
			check(t, eventOf(editOf("replace", target, input), editOf("merge", target, quote(input)), editOf("remove", target+"/x", "")), entry, s)
			check(t, eventOf(editOf("delete", target, `"`+input+`"`)), entry, s)
		}
	})
}

func isSubsequence(part, all string) bool {
	for i := 0; i < len(all) && part != ""; i++ {
		if all[i] == part[0] {
			part = part[1:]
		}
	}
	return part == ""
}

func unreadableValues(e *notification.Event) (count int) {
	for i := range e.Edits() {
		if _, _, err := e.Value(i); err != nil {
			count++
		}
	}
	return count
}
