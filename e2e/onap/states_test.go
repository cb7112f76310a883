package onap

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
	"github.com/cmrelay/cmrelay/internal/onap/ncmp/ncmptest"
)

type shownTree struct {
	State, Reason, Failure string
	Since, Loaded, Changed time.Time
}

func treeOf(t *testing.T, d *harness.Deployment, id string) shownTree {
	t.Helper()
	var shown struct{ Cache shownTree }
	harness.Check(t, json.Unmarshal([]byte(steps.MustRun(t, d, "device", "get", id, "-o", "json")), &shown))
	return shown.Cache
}

func TestAnOperatorSeesWhichDevicesFailToLoadOrAreStale(t *testing.T) {
	const (
		words         = "503: device unreachable: NETCONF session down"
		byState       = "cmrelay_cache_devices"
		failing       = "cmrelay_cache_failing_devices"
		staleSeconds  = "cmrelay_cache_stale_seconds"
		withoutLoader = "doctor --ncmp-url="
	)
	began := time.Now().Truncate(time.Second)
	d := suite.Deploy(t)
	server := steps.WithNCMP(t, d)
	server.List(ncmptest.Ready("ch-1", "t1", true), ncmptest.Ready("ch-2", "t1", true), ncmptest.Ready("ch-3", "t1", false))
	server.On(ncmptest.Data("ch-2"), server.PluginFails())
	r := d.Start()
	d.AwaitMetric(1, byState, `state="synced"`)
	d.AwaitMetric(1, failing)
	d.Publish(harness.Event("ch-2", 1, harness.Edit("merge", "/lab-ran:site", `{"owner":"x"}`)))
	steps.DrainCache(t, d)

	// ch-2 has only what its event has brought.
	response, err := http.Get("http://" + r.Address + steps.CachedPath("ch-2", "/"))
	harness.Check(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || response.Header.Get("Cmrelay-Stale") != "unloaded" {
		t.Errorf("a read gives %s with the headers %v", response.Status, response.Header)
	}
	steps.AwaitLog(t, r, words)
	steps.CommandSays(t, d, 0, "device get ch-2", "DATA SYNC on STATE unloaded LOAD FAILED", words, "LOADED - CHANGED 2")
	steps.CommandSays(t, d, 0, "status", "CACHE 1 synced, 0 stale, 1 unloaded; the last load of 1 device failed", "ch-2 is unloaded", words)
	steps.CommandSays(t, d, 0, "doctor", "warning cache ch-2 is unloaded", words, "mend what NCMP or the plugin reports")
	steps.AwaitPage(t, r, "/device?handle=ch-2", http.StatusOK, ">unloaded<", words)
	steps.AwaitPage(t, r, "/", http.StatusOK, "1 synced, 0 stale, 1 unloaded", words)
	if m := d.Metrics(); m.Sum(byState, `state="unloaded"`) != 1 || m.Sum(byState) != 2 || m.Sum(staleSeconds) != 0 {
		t.Errorf("the metrics are %v", m)
	}
	if said := steps.CommandSays(t, d, 0, "device get ch-3", "DATA SYNC off").Stdout; strings.Contains(said, "STATE") {
		t.Errorf("a device without a tree has a state:\n%s", said)
	}

	// ch-1 turns stale, and its plugin answers with markup.
	server.On(ncmptest.Data("ch-1"), ncmptest.Answer(http.StatusBadGateway, `{"dmi-response":{"http-code":500,"body":"<b>down</b>"}}`))
	unreadable := harness.Event("ch-1", 2)
	unreadable.Value = []byte(`{"data":`)
	d.Publish(unreadable)
	d.AwaitMetric(2, failing)
	tree := treeOf(t, d, "ch-1")
	if tree.State != "stale" || tree.Reason != "unreadable" || !strings.HasSuffix(tree.Failure, "<b>down</b>") ||
		tree.Loaded.Before(began) || tree.Changed.Before(tree.Loaded) || tree.Since.Before(tree.Changed) {
		t.Errorf("device get gives %+v", tree)
	}
	since := tree.Since.Format(time.RFC3339)
	steps.CommandSays(t, d, 0, "device get ch-1", "STATE stale REASON unreadable SINCE "+since)
	steps.CommandSays(t, d, 0, withoutLoader, "warning cache ch-1 is stale since "+since+" (unreadable)", "`cmrelay cache load`")
	steps.AwaitPage(t, r, "/device?handle=ch-1", http.StatusOK, ">stale<", "unreadable", tree.Since.Format(time.DateTime), "&lt;b&gt;down")
	steps.AwaitPage(t, r, "/", http.StatusOK, "0 synced, 1 stale, 1 unloaded", "&lt;b&gt;down")
	if m := d.Metrics(); m.Sum(byState, `state="stale"`) != 1 || m.Sum(staleSeconds) <= 0 || m.Sum(staleSeconds) > time.Since(began).Seconds() {
		t.Errorf("the metrics are %v", m)
	}

	// Loads end all of that. The inventory lacks the third cached device.
	for _, handle := range []string{"ch-1", "ch-2", "extra"} {
		server.On(ncmptest.Data(handle), ncmptest.OK(`{"lab-ran:site":{"owner":"me"}}`))
	}
	steps.SetDataSync(t, r, "extra", true)
	steps.MustRun(t, d, "cache", "verify", "ch-1", "ch-2")
	steps.AwaitCommand(t, d, 0, "doctor", "ok cache 3 synced, 0 stale, 0 unloaded")
	steps.CommandSays(t, d, 0, "device get extra", "INVENTORY lacks it", "STATE synced")
	if m := d.Metrics(); m.Sum(failing)+m.Sum(staleSeconds) != 0 {
		t.Errorf("the metrics are %v", m)
	}

	// Nobody is asked, and so nobody is waited for, while no replica runs.
	harness.Check(t, r.Stop(harness.Context(t)))
	asked := len(d.Read(d.Group + "-cache-reads"))
	steps.CommandSays(t, d, 0, "device get ch-1", "STATE unknown REASON no replica runs the cache")
	steps.CommandSays(t, d, 0, "status -o json", `"uncounted":"no replica runs the cache"`)
	if now := len(d.Read(d.Group + "-cache-reads")); now != asked || asked == 0 {
		t.Errorf("the owners were asked %d times while one ran, and %d times in all", asked, now)
	}
}
