package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/lovoo/goka"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

const markup = `<img src=x onerror=alert(1)><b>bold</b>`

// showroom has traffic, a suspended client, a cached device, a dead letter, and markup wherever a user can put it.
func showroom(t *testing.T) (*harness.Deployment, *harness.Browser) {
	d := deploy(t, "A", "B", "gone", "html")
	r := d.Start()
	b := harness.Browse(t, r)
	tr := newTraffic(t, d)
	d.Subscribe("gone-1", []string{"*"}, "/p/c1")
	d.Subscribe("html-"+markup, []string{"device-1", markup}, "/p/cell[@name='"+markup+"']")
	setDataSync(t, r, "device-1", true)
	breakTopic(t, d, "deleted", d.Topic("gone"))
	d.Publish(harness.Event("device-1", 0, harness.Edit("merge", "/p/c1", fmt.Sprintf(`{"note":%q}`, markup))),
		&kgo.Record{Key: []byte(markup), Value: []byte(markup)})
	drainCache(t, d)
	t.Cleanup(tr.flow())
	return d, b
}

func TestTheOverviewInABrowser(t *testing.T) {
	d, b := showroom(t)
	literal := regexp.QuoteMeta(markup)
	noMarkup := func() {
		t.Helper()
		if b.MustHas("main img") {
			t.Error("a user's text became markup")
		}
	}
	b.Open("/")
	b.Await("#rate-in", `^[1-9]`)
	chart := func() string {
		return b.MustEval(`() => document.querySelector("polyline").getAttribute("points")`).Str()
	}
	before := chart()
	harness.EventuallyTrue(t, "the chart moves", func() bool { return chart() != before })
	b.Await("#path", `forward this replica [1-9][\d,]*/s · partitions 3 cluster lag [\d,]+ · workers 2`)
	b.Await("#clients", `gone \S+ suspended topic-missing .* Create the topic. 1 0 [1-9].* A \S+ active 1 [1-9]`)
	b.Await("#dead-letters", "unreadable "+literal+" "+d.Source)
	b.Await("#subscriptions", `html-`+literal+` html /p/cell\[@name='`+literal)
	noMarkup()
	b.Shoot("overview")

	b.Submit("#subscriptions form", "[name=q]", "device-1")
	b.Await("#subscriptions", `^Subscriptions 1 .* html-`)
	b.Await("#clients", `^Clients 2 .* gone .* html `)
	b.Submit("#cm-handle form", "[name=handle]", "device-1")
	b.Await("#cm-handle", `html-`+literal+`.* gone-1 by \* /p/c1 .* "note": "`+literal)
	noMarkup()
	b.Shoot("cm-handle")

	b.Submit("#explain form", "[name=handle]", "device-1", "[name=event]", harness.Body(harness.Edit("merge", "/p", `{"c1":1,"other":2}`), harness.Change(markup)))
	b.Await("#verdicts", `gone 1\. merge /p cut the target is above a filter.* html 1\. merge /p none the edit holds no subscribed branch`)
	noMarkup()
	b.Shoot("explain")
	b.Submit("#explain form", "[name=event]", "{")
	b.Await("#explain", "it is unreadable.* not valid JSON")
}

func TestGokasPagesInABrowser(t *testing.T) {
	d, b := showroom(t)
	b.Open("/goka/")
	b.Await("body", "Monitor Query")
	b.Open("/goka/monitor/")
	b.Await("body", d.Group+"-requests .*-registry .*-routes .*-cache .*Views .*-cache-table")
	b.Shoot("goka-monitor")

	b.Open("/goka/monitor/processor/0")
	b.Await("#inputStatistics", d.Source+` \d+/\d+/\d+ [1-9]`)
	b.Await("#outputStatistics", d.Topic("A")+` [1-9]`)
	b.Await("#joinStats", d.Group+`-routes-table 0 running`)
	b.Shoot("goka-forwarder")
	for number := 1; number <= 4; number++ {
		b.Open(fmt.Sprint("/goka/monitor/processor/", number))
		b.Await("#inputStatistics", d.Prefix)
	}
	b.Open("/goka/monitor/view/0")
	b.Await("#viewStatistics", "3 running")

	b.Open("/goka/query/")
	b.Submit("form", "#search", "device-1")
	b.Await("pre", `"client": "html".*`+regexp.QuoteMeta(markup)+`.*"dataSyncEnabled": true`)
	b.Shoot("goka-query")
	b.MustElement(".dropdown-toggle").MustClick()
	b.Await(".dropdown-menu", "routes subscriptions tree")
	b.Open("/goka/query/subscriptions/gone-1")
	b.Await("pre", "/p/c1")
	b.Open("/goka/query/tree/device-1")
	b.Await("pre", `"note": "`+regexp.QuoteMeta(markup))
}

func TestGokasFiguresAreTheTransports(t *testing.T) {
	d := deploy(t, "A", "B")
	proxy := d.Proxy()
	r := proxy.Start()
	tr := newTraffic(t, d)
	tr.send(300)
	d.Drain()
	proxy.Intercept(holding(endOfBatch(d)))
	tr.send(70)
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
	proxy.Intercept(holding(func(harness.Call) bool { return true }))
	awaitPage(t, r, "/", http.StatusOK, "figures are missing", "Subscriptions")
}

func TestSubscriptionsArePaged(t *testing.T) {
	d := deploy(t, "A")
	r := d.Start()
	for n := range 17 {
		d.Subscribe(fmt.Sprintf("A-%02d", n), []string{"CH-1"}, fmt.Sprintf("/Branch%d", n%2))
	}
	awaitPage(t, r, "/?page=9", http.StatusOK, "Page 2 of 2", ">A-16<", `rel="prev"`)
	for path, rows := range map[string]int{"/": 15, "/?page=2": 2, "/?q=branch1": 8, "/?q=a-1": 7, "/?q=CH-1&page=x": 15, "/?q=nothing": 0} {
		if _, body, err := r.Get(harness.Context(t), path); strings.Count(body, "/goka/query/subscriptions/") != rows {
			t.Errorf("%s does not list %d subscriptions: %v", path, rows, err)
		}
	}
}
