package inventory

import (
	"strings"
	"testing"
)

const searchResult = `[{"cmHandle":"ch-1","alternateId":"/A=1","moduleSetTag":"t1","cmHandleProperties":{"rack":"secret"},` +
	`"publicCmHandleProperties":[{"site":"w"}],"state":{"cmHandleState":"READY"}},{"cmHandle":"ch-2"}]`

func decodeAll(text string) (all []Found, err error) {
	err = DecodeSearch(strings.NewReader(text), func(f Found) error { all = append(all, f); return nil })
	return all, err
}

func TestASearchResultGivesTheFactsThatItHas(t *testing.T) {
	all, err := decodeAll(searchResult + "\r\n")
	if err != nil || len(all) != 2 {
		t.Fatal(all, err)
	}
	change := all[0].Change()
	change.Written = 1
	want := Facts{AlternateID: "/A=1", ModuleSetTag: "t1", Properties: "site\x00w\x00", Private: "rack\x00secret\x00"}
	if got := (Device{}).Apply(change).Facts; got != want || all[0].State.Name != "READY" || all[1].Change() != (Change{}) {
		t.Errorf("got %+v and %+v", got, all[1])
	}
}

func TestOnlyAWholeSearchResultPasses(t *testing.T) {
	bad := []string{`{}`, `null`, `["ch-1"]`, `[{}]`, `[] []`, `[]x`, `[{"cmHandle":"a"}}`, `[{"cmHandle":"a","cmHandleProperties":"secret"}]`,
		`[{"cmHandle":"` + strings.Repeat("a", 2*maxFoundBytes) + `"}]`}
	for size := range len(searchResult) {
		bad = append(bad, searchResult[:size])
	}
	for _, text := range bad {
		if _, err := decodeAll(text); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.80s: %v", text, err)
		}
	}
}
