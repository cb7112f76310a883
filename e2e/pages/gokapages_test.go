package pages

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"testing"

	"github.com/lovoo/goka"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestGokasPagesInABrowser(t *testing.T) {
	d, r, b := showroom(t)
	b.Open("/goka/")
	b.Await("body", "Monitor Query")
	b.Open("/goka/monitor/")
	b.Await("body", d.Group+"-requests .*-registry .*-routes .*-cache")
	inspect(t, b, "goka-monitor")

	b.Open("/goka/monitor/processor/0")
	b.Await("#inputStatistics", d.Source+` \d+/\d+/\d+ [1-9]`)
	b.Await("#outputStatistics", d.Topic("A")+` [1-9]`)
	b.Await("#joinStats", d.Group+`-routes-table 0 running`)
	inspect(t, b, "goka-forwarder")
	for number := 1; number <= 4; number++ {
		b.Open(fmt.Sprint("/goka/monitor/processor/", number))
		b.Await("#inputStatistics", d.Prefix)
	}
	withViews := harness.Browse(t, d.Start("--roles=subscriptions")) // It has no forwarder to look the tables up.
	withViews.Resize(harness.Phone)
	withViews.Open("/goka/monitor/view/0")
	withViews.Await("#viewStatistics", "0 running")
	withViews.Open("/")
	withViews.Await("#lag", "^unknown$")

	b.Open("/goka/query/")
	b.Submit("form", "#search", "device-1")
	b.Await("pre", `"client": "html".*`+regexp.QuoteMeta(markup)+`.*"dataSyncEnabled": true`)
	inspect(t, b, "goka-query")
	b.MustElement(".dropdown-toggle").MustClick()
	b.Await(".dropdown-menu", "routes subscriptions tree")
	b.Open("/goka/query/subscriptions/barred-1")
	b.Await("pre", "/p/c1")
	b.Open("/goka/query/tree/device-1")
	b.Await("pre", `"note": "`+regexp.QuoteMeta(markup))

	oddKeys := []string{"50%", "x?y#z", "a//b"}
	d.Subscribe("A-odd", oddKeys)
	b.Open("/goka/query/routes")
	for _, key := range oddKeys {
		b.Submit("form", "#search", key)
		b.Await(".panel", "^"+regexp.QuoteMeta(key)+" .*A-odd")
	}
	b.Follow("nav", "cmrelay")
	b.Await("#path", "forward")

	b.Open("/goka/monitor/processor/0")
	b.Troubled.Store(true)
	r.Kill()
	b.Await("#stale:not([hidden])", "does not answer")
	inspect(t, b, "goka-stale")
	awaitStaleBar(t, b)
}

func TestGokasFiguresAreTheTransports(t *testing.T) {
	d := suite.Deploy(t, "A", "B")
	proxy := d.Proxy()
	r := proxy.Start()
	tr := steps.NewTraffic(t, d)
	tr.Send(300)
	d.Drain()
	proxy.Intercept(steps.Holding(steps.EndOfBatch(d)))
	tr.Send(70)
	harness.Eventually(t, func() error {
		var stats goka.ProcessorStats
		_, body, err := r.Get(harness.Context(t), "/goka/monitor/data/processor/0")
		if err != nil || json.Unmarshal([]byte(body), &stats) != nil {
			return fmt.Errorf("%s: %w", body, err)
		}
		var in, out, lag int
		for _, p := range stats.Group {
			if p.Output[d.Common] != nil {
				in, lag, out = in+int(p.Input[d.Source].Count), lag+int(p.Input[d.Source].OffsetLag), out+int(p.Output[d.Common].Count)
			}
		}
		if in != 300 || out != 300 || lag != 70 {
			return fmt.Errorf("in %d, out %d, lag %d", in, out, lag)
		}
		return nil
	})
	// The brokers' trouble is no reason for the overview to hang.
	proxy.Intercept(steps.Holding(func(harness.Call) bool { return true }))
	steps.AwaitPage(t, r, "/", http.StatusOK, "figures are missing", "Subscriptions", `id="lag">unknown`)
}
