package synced

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
	"github.com/cmrelay/cmrelay/internal/yang/tree/naive"
)

// liveCacheKeys lists the keys of the cache's table whose last record is not a tombstone.
func liveCacheKeys(d *harness.Deployment) []string {
	live := map[string]bool{}
	for _, row := range d.Read(d.Group + "-cache-table") {
		if live[string(row.Key)] = true; row.Value == nil {
			delete(live, string(row.Key))
		}
	}
	return slices.Collect(maps.Keys(live))
}

func TestTheCacheFollowsONAPsPlugin(t *testing.T) {
	suite.InBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		const handle, notFound = "CH 1/a", `{"status":"404 NOT_FOUND","message":`
		// The roles are apart, so that the switch must reach the forwarder through Kafka.
		front, cache := d.Start("--roles=subscriptions,forward"), d.Start("--roles=cache")
		d.Subscribe("A-1", []string{handle})
		send := func(id int, operation, target, value string) {
			d.Publish(harness.Event(handle, id, harness.Edit(operation, target, fmt.Sprintf("%q", value))))
		}
		send(0, "create", "stores:before", `{"x":1}`)
		d.Drain()
		steps.SetDataSync(t, cache, handle, true)
		send(1, "create", "stores:bookstore", `{"categories":[{"code":"01","name":"SciFi"},{"code":"02","name":"Kids"},{"code":"03","name":"Old"}]}`)
		send(2, "update", "stores:bookstore/categories=01", `{"categories":[{"code":"01","name":"Space","books":[{"title":"A b","price":1}]}]}`)
		send(3, "merge", "stores:bookstore", `{"cut off":`)
		send(4, "patch", "stores:bookstore", `{"bookstore":{"owner":"Ann"}}`)
		send(5, "delete", "stores:bookstore/categories=03", "")
		steps.DrainCache(t, d)

		const space = `{"code":"01","name":"Space","books":[{"title":"A b","price":1}]}`
		steps.WantCached(t, cache, steps.CachedPath(handle, "/"), http.StatusOK, `{"stores:bookstore":{"owner":"Ann","categories":[{"code":"02","name":"Kids"},`+space+`]}}`)
		for _, path := range []string{"/bookstore/categories[@code='01']", "stores:bookstore/categories=01"} {
			steps.WantCached(t, cache, steps.CachedPath(handle, path), http.StatusOK, `{"stores:categories":[`+space+`]}`)
		}
		steps.WantCached(t, cache, strings.Replace(steps.CachedPath(handle, "/bookstore"), "=true", "=false", 1), http.StatusOK, `{"stores:bookstore":{"owner":"Ann"}}`)
		steps.WantCached(t, cache, steps.CachedPath(handle, "/bookstore/categories=03"), http.StatusNotFound, notFound)
		steps.WantCached(t, cache, steps.CachedPath("CH-2", "/"), http.StatusNotFound, notFound)
		steps.WantCached(t, cache, steps.CachedPath(handle, "/a[b"), http.StatusBadRequest, `{"status":"400 BAD_REQUEST"`)
		steps.WantCached(t, front, steps.CachedPath(handle, "/bookstore/owner"), http.StatusOK, `{"stores:owner":"Ann"}`)

		steps.WantIDs(t, "A", d.Read(d.Topic("A")), 0, 1, 2, 3, 4, 5)
		if letter := steps.Only(t, d.Read(d.DeadLetters())); harness.ID(letter) != 3 || harness.Header(letter, "cmrelay-cause") != "uncached" ||
			!strings.HasPrefix(harness.Header(letter, "cmrelay-source"), d.Source+"/") {
			t.Errorf("the dead letter has the headers %q", letter.Headers)
		}
		d.AwaitMetric(4, steps.CacheEdits, `outcome="applied"`)
		d.AwaitMetric(1, steps.CacheEdits, `outcome="set-aside"`)

		steps.SetDataSync(t, front, handle, false)
		steps.WantCached(t, cache, steps.CachedPath(handle, "/"), http.StatusNotFound, notFound)
		harness.EventuallyTrue(t, "every row is dropped from the topic", func() bool { return len(liveCacheKeys(d)) == 0 })
		steps.SetDataSync(t, front, handle, true)
		send(6, "create", "/after", `{}`)
		steps.DrainCache(t, d)
		steps.WantCached(t, cache, steps.CachedPath(handle, "/"), http.StatusOK, `{"after":{}}`)
	})
}

func TestTheCacheAgreesWithANaiveTreeAfterKills(t *testing.T) {
	suite.InBothModes(t, nil, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.ShortSessions()
		d.Flags = append(d.Flags, "--list-keys="+naive.ListKeys, "--max-poll-records=20")
		d.Flags = append(d.Flags, "--state-dir="+t.TempDir()) // Each replica goes on from a folder that another left.
		replicas := []*harness.Replica{d.Start(), d.Start()}
		devices := map[string]*naive.Device{}
		for seed, handle := range steps.Numbered("CH-", 8) {
			devices[handle] = naive.New(uint64(seed))
			steps.SetDataSync(t, replicas[seed%2], handle, true)
		}
		send := func(rounds int) {
			var events []*kgo.Record
			for range rounds {
				for handle, device := range devices {
					events = append(events, harness.Event(handle, 0, device.Edit(), device.Edit()))
				}
			}
			d.Publish(events...)
		}
		for kill := range 4 {
			victim := replicas[kill%2]
			harness.EventuallyTrue(t, "the replica applies edits", func() bool {
				send(2)
				metrics, err := victim.Metrics(harness.Context(t))
				return err == nil && metrics.Sum(steps.CacheEdits) > 0
			})
			send(30)
			if kill == 1 { // A stop leaves rows in the folder for the later kills.
				harness.Check(t, victim.Stop(harness.Context(t)))
			}
			victim.Kill()
			replicas[kill%2] = d.Launch()
		}
		steps.DrainCache(t, d)
		for _, r := range replicas {
			harness.Check(t, r.AwaitReady(harness.Context(t)))
			steps.AwaitLog(t, r, folderKept)
			for handle, device := range devices {
				harness.Eventually(t, func() error {
					status, body, err := r.Get(harness.Context(t), steps.CachedPath(handle, "/"))
					if status == http.StatusNotFound {
						body = ""
					}
					if err != nil {
						return err
					}
					return device.Check([]byte(body))
				})
			}
		}
		if letters := d.Read(d.DeadLetters()); len(letters) > 0 {
			t.Errorf("an edit was set aside: %q", letters[0].Headers)
		}
	})
}

func TestEventsGoOnTopOfALoad(t *testing.T) {
	d := suite.Deploy(t)
	d.Start("--roles=subscriptions,forward")
	cache := d.Start("--roles=cache")
	steps.SetDataSync(t, cache, "CH-1", true)
	set := func(leaf string) { d.Publish(harness.Event("CH-1", 1, harness.Edit("merge", "/a", `{"`+leaf+`":2}`))) }
	load := func(code int, says, data string, flags ...string) {
		t.Helper()
		harness.Check(t, steps.ResultSays(d.Run(data, append([]string{"cache", "load", "CH-1"}, flags...)...), code, says))
	}
	const device = `{"a":{"applied":1,"waiting":1}}`
	set("applied")
	steps.DrainCache(t, d)
	harness.Check(t, cache.Stop(harness.Context(t)))
	set("waiting")
	d.Drain()
	load(0, "when a replica runs the cache", device)
	cache = d.Start("--roles=cache", "--list-keys=pair=a,b")
	steps.DrainCache(t, d)
	steps.WantCached(t, cache, steps.CachedPath("CH-1", "/"), http.StatusOK, `{"a":{"applied":1,"waiting":2}}`)

	load(0, "loaded", device)
	steps.WantCached(t, cache, steps.CachedPath("CH-1", "/"), http.StatusOK, device)
	load(3, "lacks its keys", `{"pair":[{"a":1}]}`)
	load(0, "loaded", device, "--since=1h")
	steps.WantCached(t, cache, steps.CachedPath("CH-1", "/"), http.StatusOK, `{"a":{"applied":2,"waiting":2}}`)
}

func TestCacheFaultsDoNotStopForwarding(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.ShortSessions()
	proxy := d.Proxy()
	d.Start("--roles=subscriptions,forward")
	cache := proxy.Start("--roles=cache")
	d.Subscribe("A-1", []string{"CH-1"})
	steps.SetDataSync(t, cache, "CH-1", true)

	// The rows are written and not committed, and the input can't be written to.
	proxy.Intercept(steps.Holding(func(call harness.Call) bool { return call.Key == kmsg.TxnOffsetCommit }))
	d.Publish(harness.Event("CH-1", 1, harness.Edit("merge", "/a", `{"x":1}`)))
	proxy.AwaitFaults(1)
	cache.Kill()
	proxy.Close()
	mend := steps.BreakTopic(t, d, "forbidden", d.Group+"-cache-input")
	d.Publish(harness.Event("CH-1", 2, harness.Edit("merge", "/a", `{"y":2}`)))
	steps.WantIDs(t, "A", d.Await(d.Topic("A"), 2), 1, 2)
	mend()

	// A replica that can't make its file still forwards.
	broken := d.Launch("--state-dir=/dev/null/state")
	steps.AwaitLog(t, broken, "check --state-dir")
	harness.EventuallyTrue(t, "it forwards", func() bool {
		d.Publish(harness.Event(fmt.Sprint("other-", rand.Int()), 3, harness.Change("/a")))
		return steps.Forwarded(t, broken) > 0
	})
	broken.Kill()
	steps.AwaitPage(t, d.Start("--roles=cache"), steps.CachedPath("CH-1", "/"), http.StatusOK, `{"a":{"x":1,"y":2}}`)
	d.AwaitMetric(2, steps.CacheEdits) // The first one's transaction was aborted.
}
