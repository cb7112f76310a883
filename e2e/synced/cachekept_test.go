package synced

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

const (
	folderKept       = "the cache goes on from its folder"
	folderDistrusted = "can't be trusted"
)

func TestTheCacheOutlivesARestartButNotItsTopic(t *testing.T) {
	d := suite.Deploy(t)
	d.Flags = append(d.Flags, "--state-dir="+t.TempDir())
	r := d.Start("--cache-partitions=3")
	handles := steps.Numbered("CH-", 6)
	set := func(leaf string) {
		for _, handle := range handles {
			d.Publish(harness.Event(handle, 1, harness.Edit("merge", "/a", `{"`+leaf+`":1}`)))
		}
		steps.DrainCache(t, d)
	}
	want := func(r *harness.Replica, kept bool, tree string) {
		t.Helper()
		for _, handle := range handles {
			steps.WantCached(t, r, steps.CachedPath(handle, "/a"), http.StatusOK, tree)
		}
		if strings.Contains(r.Log(), folderKept) != kept {
			t.Errorf("the folder must be used: %t", kept)
		}
	}
	steps.CommandSays(t, d, 0, "cache enable "+strings.Join(handles, " "))
	for _, handle := range handles {
		harness.Check(t, steps.ResultSays(d.Run(`{"a":{"w":1}}`, "cache", "load", handle), 0, "loaded"))
	}
	set("x")

	// A second replica in the same --state-dir gets a folder of its own, and the topics keep their partitions.
	second := d.Start("--cache-partitions=5")
	want(second, false, `{"a":{"w":1,"x":1}}`)
	steps.AwaitLog(t, second, "keeps its 3 partitions")
	harness.Check(t, r.Stop(harness.Context(t)))
	set("y")
	r = d.Start()
	want(r, true, `{"a":{"w":1,"x":1,"y":1}}`)

	// The new table grows past the old one's offsets before a replica comes back to the old folders.
	harness.Check(t, errors.Join(r.Stop(harness.Context(t)), second.Stop(harness.Context(t))))
	harness.Check(t, d.Cluster.DeleteTopics(harness.Context(t), d.Group+"-cache-table"))
	d.Start("--state-dir=" + t.TempDir())
	for range 6 {
		set("z")
	}
	r = d.Start()
	want(r, false, `{"a":{"z":1}}`)
	steps.AwaitLog(t, r, folderDistrusted)
}

func TestTheCacheComesBackAfterAFullDisk(t *testing.T) {
	d := suite.Deploy(t, "A")
	r := d.Start()
	d.Subscribe("A-1", []string{"CH-1"})
	steps.SetDataSync(t, r, "CH-1", true)
	steps.SetDataSync(t, r, "CH-2", true)

	free, err := r.FillDisk()
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip("this needs Linux")
	}
	harness.Check(t, err)
	// This is more than the cache gathers in memory before it writes a file.
	loaded := make(chan error, 1)
	go func() {
		loaded <- steps.ResultSays(d.Run(harness.Device(13_000), "cache", "load", "CH-2"), 0, "loaded")
	}()
	steps.AwaitLog(t, r, "check --state-dir")
	d.Publish(harness.Event("CH-1", 1, harness.Edit("merge", "/a", `{"x":1}`)))
	steps.WantIDs(t, "A", d.Await(d.Topic("A"), 1), 1)
	other := d.Start("--roles=cache")
	steps.AwaitPage(t, other, steps.CachedPath("CH-1", "/"), http.StatusOK, `{"a":{"x":1}}`)
	harness.Check(t, <-loaded)
	harness.Check(t, errors.Join(other.Stop(harness.Context(t)), free()))
	steps.AwaitPage(t, r, steps.CachedPath("CH-1", "/"), http.StatusOK, `{"a":{"x":1}}`)
	steps.AwaitPage(t, r, steps.CachedPath("CH-2", "/site/cell=8999/pci"), http.StatusOK, `{"lab:pci":431}`)
}
