package limits

import (
	"encoding/json"
	"net/http"
	"os"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestCacheCommandsAndALargeDevice(t *testing.T) {
	d := suite.Deploy(t)
	stateDir := t.TempDir() + "/state"
	r := d.Start("--state-dir=" + stateDir)
	const cells = 20_000
	device := harness.Device(cells)
	load := func(data string) harness.Result { return d.Run(data, "cache", "load", "CH-1") }
	harness.Check(t, steps.ResultSays(load(`{"a":1}`), 3, "cache enable"))
	steps.CommandSays(t, d, 2, "cache enable *", "one device")
	steps.CommandSays(t, d, 0, "cache enable CH-1", "enabled for CH-1")
	harness.Check(t, steps.ResultSays(load(`{"a":`), 2, "not valid JSON"))
	harness.Check(t, steps.ResultSays(load(`"a"`), 2, "not an object"))
	harness.Check(t, steps.ResultSays(load("\ufeff{\r\n\"old\": 1\r\n}\r\n"), 0, "loaded"))
	steps.WantCached(t, r, steps.CachedPath("CH-1", "/"), http.StatusOK, `{"old":1}`)
	if harness.Check(t, steps.ResultSays(load(device), 0, "loaded")); len(device) < 20e6 {
		t.Fatalf("the device has only %d bytes", len(device))
	}

	harness.Eventually(t, func() error { return os.RemoveAll(stateDir) }) // A file may come meanwhile.
	d.Publish(harness.Event("CH-1", 1, harness.Edit("merge", "/site/cell=77", `{"pci":-1}`)))
	steps.DrainCache(t, d)
	steps.CommandSays(t, d, 0, "cache get CH-1 /site/cell[@id='77']/pci -o json", `{"lab:pci":-1}`)
	steps.CommandSays(t, d, 3, "cache get CH-1 /old", "no such node")
	var body string
	harness.EventuallyTrue(t, "the whole device can be read without the old folder", func() bool {
		status, page, err := r.Get(harness.Context(t), steps.CachedPath("CH-1", "/"))
		body = page
		return err == nil && status == http.StatusOK
	})
	var read struct {
		Site struct{ Cell []json.RawMessage } `json:"lab:site"`
	}
	if harness.Check(t, json.Unmarshal([]byte(body), &read)); len(read.Site.Cell) != cells || len(body) != len(device) {
		t.Errorf("%d cells in %d bytes came back, of %d in %d", len(read.Site.Cell), len(body), cells, len(device))
	}
	steps.CommandSays(t, d, 0, "cache disable CH-1 -o json", `{"cmHandle":"CH-1","dataSyncEnabled":false}`)
	steps.CommandSays(t, d, 3, "cache get CH-1", "data sync is off")
}
