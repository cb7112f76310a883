package pages

import (
	"net/http"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestGokasQueryPageShowsModifiedAndLargeSubscriptionsUnderTheirCmHandle(t *testing.T) {
	d := suite.Deploy(t, "A", "B")
	r := d.Start("--roles=forward,subscriptions")
	d.Subscribe("A-modified", []string{"CH-1", "CH-2"}, "/old")
	steps.Accept(t, d, "A-modified", steps.ModifyType, harness.CreateBody("A-modified", []string{"CH-2", "CH-3"}, "/new"))
	// A registered client's subscription of this size is kept out of the records that others share.
	steps.MustRun(t, d, "client", "set", "B")
	d.Subscribe("B-large", steps.Numbered("CH-", 1001), "/large")

	steps.AwaitPage(t, r, "/goka/query/routes/CH-3", http.StatusOK, "A-modified", "/new", "B-large", "/large")
	if _, page, err := r.Get(harness.Context(t), "/goka/query/routes/CH-1"); err != nil || strings.Contains(page, "A-modified") || !strings.Contains(page, "B-large") {
		t.Errorf("the page of the cm-handle that the modify dropped: %v\n%s", err, page)
	}
	for handle, modified := range map[string]int{"CH-1": 0, "CH-2": 1, "CH-3": 1} {
		if entries := steps.RoutesEntries(t, d, handle); len(entries["A-modified"]) != modified || len(entries["B-large"]) != 1 {
			t.Errorf("the routes table has %q for %s", entries, handle)
		}
	}
}
