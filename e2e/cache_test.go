package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/yang/tree/naive"
)

const cacheEdits = "cmrelay_cache_edits_total"

func cachedPath(handle, path string) string {
	return "/ncmp/v1/ch/" + url.PathEscape(handle) + "/data/ds/ncmp-datastore:operational?include-descendants=true&resourceIdentifier=" + url.QueryEscape(path)
}

func setDataSync(t *testing.T, r *harness.Replica, handle string, on bool) {
	t.Helper()
	status, body, err := r.Do(harness.Context(t), http.MethodPut, fmt.Sprintf("/ncmp/v1/ch/%s/data-sync?dataSyncEnabled=%t", url.PathEscape(handle), on))
	if err != nil || status != http.StatusOK || body != "" {
		t.Fatalf("switching data sync gave %d %s, %v", status, body, err)
	}
}

func drainCache(t *testing.T, d *harness.Deployment) {
	t.Helper()
	d.Drain()
	harness.EventuallyTrue(t, "the cache has no lag", func() bool {
		lag, err := d.Cluster.Lag(harness.Context(t), d.Group+"-cache", d.Group+"-cache-input")
		return err == nil && lag == 0
	})
}

func wantCached(t *testing.T, r *harness.Replica, path string, wantStatus int, want string) {
	t.Helper()
	status, body, err := r.Get(harness.Context(t), path)
	if err != nil || status != wantStatus || !strings.HasPrefix(body, want) {
		t.Errorf("%s gives %d %.300s, %v; want %d %.300s", path, status, body, err, wantStatus, want)
	}
}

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
	inBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		const handle, notFound = "CH 1/a", `{"status":"404 NOT_FOUND","message":`
		// The roles are apart, so that the switch must reach the forwarder through Kafka.
		front, cache := d.Start("--roles=subscriptions,forward"), d.Start("--roles=cache")
		d.Subscribe("A-1", []string{handle})
		send := func(id int, operation, target, value string) {
			d.Publish(harness.Event(handle, id, harness.Edit(operation, target, fmt.Sprintf("%q", value))))
		}
		send(0, "create", "stores:before", `{"x":1}`)
		d.Drain()
		setDataSync(t, cache, handle, true)
		send(1, "create", "stores:bookstore", `{"categories":[{"code":"01","name":"SciFi"},{"code":"02","name":"Kids"},{"code":"03","name":"Old"}]}`)
		send(2, "update", "stores:bookstore/categories=01", `{"categories":[{"code":"01","name":"Space","books":[{"title":"A b","price":1}]}]}`)
		send(3, "merge", "stores:bookstore", `{"cut off":`)
		send(4, "patch", "stores:bookstore", `{"bookstore":{"owner":"Ann"}}`)
		send(5, "delete", "stores:bookstore/categories=03", "")
		drainCache(t, d)

		const space = `{"code":"01","name":"Space","books":[{"title":"A b","price":1}]}`
		wantCached(t, cache, cachedPath(handle, "/"), http.StatusOK, `{"stores:bookstore":{"owner":"Ann","categories":[{"code":"02","name":"Kids"},`+space+`]}}`)
		for _, path := range []string{"/bookstore/categories[@code='01']", "stores:bookstore/categories=01"} {
			wantCached(t, cache, cachedPath(handle, path), http.StatusOK, `{"stores:categories":[`+space+`]}`)
		}
		wantCached(t, cache, strings.Replace(cachedPath(handle, "/bookstore"), "=true", "=false", 1), http.StatusOK, `{"stores:bookstore":{"owner":"Ann"}}`)
		wantCached(t, cache, cachedPath(handle, "/bookstore/categories=03"), http.StatusNotFound, notFound)
		wantCached(t, cache, cachedPath("CH-2", "/"), http.StatusNotFound, notFound)
		wantCached(t, cache, cachedPath(handle, "/a[b"), http.StatusBadRequest, `{"status":"400 BAD_REQUEST"`)
		wantCached(t, front, cachedPath(handle, "/bookstore/owner"), http.StatusOK, `{"stores:owner":"Ann"}`)

		wantIDs(t, "A", d.Read(d.Topic("A")), 0, 1, 2, 3, 4, 5)
		if letter := only(t, d.Read(d.DeadLetters())); harness.ID(letter) != 3 || harness.Header(letter, "cmrelay-cause") != "uncached" ||
			!strings.HasPrefix(harness.Header(letter, "cmrelay-source"), d.Source+"/") {
			t.Errorf("the dead letter has the headers %q", letter.Headers)
		}
		d.AwaitMetric(4, cacheEdits, `outcome="applied"`)
		d.AwaitMetric(1, cacheEdits, `outcome="set-aside"`)

		setDataSync(t, front, handle, false)
		wantCached(t, cache, cachedPath(handle, "/"), http.StatusNotFound, notFound)
		harness.EventuallyTrue(t, "every row is dropped from the topic", func() bool { return len(liveCacheKeys(d)) == 0 })
		setDataSync(t, front, handle, true)
		send(6, "create", "/after", `{}`)
		drainCache(t, d)
		wantCached(t, cache, cachedPath(handle, "/"), http.StatusOK, `{"after":{}}`)
	})
}

func TestTheCacheAgreesWithANaiveTreeAfterKills(t *testing.T) {
	inBothModes(t, nil, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.ShortSessions()
		d.Flags = append(d.Flags, "--list-keys="+naive.ListKeys, "--max-poll-records=20")
		d.Flags = append(d.Flags, "--state-dir="+t.TempDir()) // Each replica goes on from a folder that another left.
		replicas := []*harness.Replica{d.Start(), d.Start()}
		devices := map[string]*naive.Device{}
		for seed, handle := range numbered("CH-", 8) {
			devices[handle] = naive.New(uint64(seed))
			setDataSync(t, replicas[seed%2], handle, true)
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
				return err == nil && metrics.Sum(cacheEdits) > 0
			})
			send(30)
			if kill == 1 { // A stop leaves rows in the folder for the later kills.
				harness.Check(t, victim.Stop(harness.Context(t)))
			}
			victim.Kill()
			replicas[kill%2] = d.Launch()
		}
		drainCache(t, d)
		for _, r := range replicas {
			harness.Check(t, r.AwaitReady(harness.Context(t)))
			awaitLog(t, r, folderKept)
			for handle, device := range devices {
				harness.Eventually(t, func() error {
					status, body, err := r.Get(harness.Context(t), cachedPath(handle, "/"))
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

func TestCacheCommandsAndALargeDevice(t *testing.T) {
	d := deploy(t)
	stateDir := t.TempDir() + "/state"
	r := d.Start("--state-dir=" + stateDir)
	const cells = 20_000
	device := harness.Device(cells)
	load := func(data string) harness.Result { return d.Run(data, "cache", "load", "CH-1") }
	harness.Check(t, resultSays(load(`{"a":1}`), 3, "cache enable"))
	commandSays(t, d, 2, "cache enable *", "one device")
	commandSays(t, d, 0, "cache enable CH-1", "enabled for CH-1")
	harness.Check(t, resultSays(load(`{"a":`), 2, "not valid JSON"))
	harness.Check(t, resultSays(load(`"a"`), 2, "not an object"))
	harness.Check(t, resultSays(load("\ufeff{\r\n\"old\": 1\r\n}\r\n"), 0, "loaded"))
	wantCached(t, r, cachedPath("CH-1", "/"), http.StatusOK, `{"old":1}`)
	if harness.Check(t, resultSays(load(device), 0, "loaded")); len(device) < 20e6 {
		t.Fatalf("the device has only %d bytes", len(device))
	}

	harness.Eventually(t, func() error { return os.RemoveAll(stateDir) }) // A file may come meanwhile.
	d.Publish(harness.Event("CH-1", 1, harness.Edit("merge", "/site/cell=77", `{"pci":-1}`)))
	drainCache(t, d)
	commandSays(t, d, 0, "cache get CH-1 /site/cell[@id='77']/pci -o json", `{"lab:pci":-1}`)
	commandSays(t, d, 3, "cache get CH-1 /old", "no such node")
	var body string
	harness.EventuallyTrue(t, "the whole device can be read without the old folder", func() bool {
		status, page, err := r.Get(harness.Context(t), cachedPath("CH-1", "/"))
		body = page
		return err == nil && status == http.StatusOK
	})
	var read struct {
		Site struct{ Cell []json.RawMessage } `json:"lab:site"`
	}
	if harness.Check(t, json.Unmarshal([]byte(body), &read)); len(read.Site.Cell) != cells || len(body) != len(device) {
		t.Errorf("%d cells in %d bytes came back, of %d in %d", len(read.Site.Cell), len(body), cells, len(device))
	}
	commandSays(t, d, 0, "cache disable CH-1 -o json", `{"cmHandle":"CH-1","dataSyncEnabled":false}`)
	commandSays(t, d, 3, "cache get CH-1", "data sync is off")
}

func TestEventsGoOnTopOfALoad(t *testing.T) {
	d := deploy(t)
	d.Start("--roles=subscriptions,forward")
	cache := d.Start("--roles=cache")
	setDataSync(t, cache, "CH-1", true)
	set := func(leaf string) { d.Publish(harness.Event("CH-1", 1, harness.Edit("merge", "/a", `{"`+leaf+`":2}`))) }
	load := func(code int, says, data string, flags ...string) {
		t.Helper()
		harness.Check(t, resultSays(d.Run(data, append([]string{"cache", "load", "CH-1"}, flags...)...), code, says))
	}
	const device = `{"a":{"applied":1,"waiting":1}}`
	set("applied")
	drainCache(t, d)
	harness.Check(t, cache.Stop(harness.Context(t)))
	set("waiting")
	d.Drain()
	load(0, "when a replica runs the cache", device)
	cache = d.Start("--roles=cache", "--list-keys=pair=a,b")
	drainCache(t, d)
	wantCached(t, cache, cachedPath("CH-1", "/"), http.StatusOK, `{"a":{"applied":1,"waiting":2}}`)

	load(0, "loaded", device)
	wantCached(t, cache, cachedPath("CH-1", "/"), http.StatusOK, device)
	load(3, "lacks its keys", `{"pair":[{"a":1}]}`)
	load(0, "loaded", device, "--since=1h")
	wantCached(t, cache, cachedPath("CH-1", "/"), http.StatusOK, `{"a":{"applied":2,"waiting":2}}`)
}

func TestCacheFaultsDoNotStopForwarding(t *testing.T) {
	d := deploy(t, "A")
	d.ShortSessions()
	proxy := d.Proxy()
	d.Start("--roles=subscriptions,forward")
	cache := proxy.Start("--roles=cache")
	d.Subscribe("A-1", []string{"CH-1"})
	setDataSync(t, cache, "CH-1", true)

	// The rows are written and not committed, and the input can't be written to.
	proxy.Intercept(holding(func(call harness.Call) bool { return call.Key == kmsg.TxnOffsetCommit }))
	d.Publish(harness.Event("CH-1", 1, harness.Edit("merge", "/a", `{"x":1}`)))
	proxy.AwaitFaults(1)
	cache.Kill()
	proxy.Close()
	mend := breakTopic(t, d, "forbidden", d.Group+"-cache-input")
	d.Publish(harness.Event("CH-1", 2, harness.Edit("merge", "/a", `{"y":2}`)))
	wantIDs(t, "A", d.Await(d.Topic("A"), 2), 1, 2)
	mend()

	// A replica that can't make its file still forwards.
	broken := d.Launch("--state-dir=/dev/null/state")
	awaitLog(t, broken, "check --state-dir")
	harness.EventuallyTrue(t, "it forwards", func() bool {
		d.Publish(harness.Event(fmt.Sprint("other-", rand.Int()), 3, harness.Change("/a")))
		return forwarded(t, broken) > 0
	})
	broken.Kill()
	awaitPage(t, d.Start("--roles=cache"), cachedPath("CH-1", "/"), http.StatusOK, `{"a":{"x":1,"y":2}}`)
	d.AwaitMetric(2, cacheEdits) // The first one's transaction was aborted.
}
