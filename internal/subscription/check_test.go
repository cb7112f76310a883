package subscription

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
)

func TestWhoMayHaveConditions(t *testing.T) {
	tests := func(n int) (filters []string) {
		for i := range n {
			filters = append(filters, fmt.Sprintf("/l[a>%d]", i))
		}
		return filters
	}
	for _, c := range []struct {
		kind    Kind
		synced  bool
		filters []string
		reason  Reason
		detail  string
	}{
		{Create, false, []string{"/l[a=1]"}, "", ""},
		{Create, false, []string{"/k", "/l[a>1]"}, InvalidFilter, "syncOnStart"},
		{Modify, false, []string{"/*[a=1]"}, InvalidFilter, "syncOnStart"},
		{Create, true, []string{"/l[a>]"}, InvalidFilter, "character 6"},
		{Modify, true, tests(maxTests), "", ""},
		{Create, true, tests(maxTests + 1), TooLarge, "1001 tests"},
	} {
		request := Request{Kind: c.kind, ID: "A-1", Terms: Terms{{Targets: []string{"1"}, Filters: c.filters}}, Options: Options{SyncOnStart: c.synced}}
		if refusal := cmp.Or(request.Check(), &Refusal{}); refusal.Reason != c.reason || !strings.Contains(refusal.Detail, c.detail) {
			t.Errorf("%s gives %+v", c.filters[0], refusal)
		}
	}
}
