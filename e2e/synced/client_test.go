package synced

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/client"
	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func goClient(t *testing.T, d *harness.Deployment) *client.Client {
	t.Helper()
	c, err := client.New(client.Config{
		Brokers: d.Brokers, RequestTopic: d.Requests, ResponseTopic: d.Responses, ClientTopic: d.Topic("{client}"),
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
	harness.Check(t, err)
	t.Cleanup(c.Close)
	return c
}

func TestAMirrorFollowsARegionThroughChangesAndGaps(t *testing.T) {
	suite.InBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.Start()
		place := func(devices string) {
			harness.Check(t, steps.ResultSays(d.Run("cm-handle,alternate-id\n"+devices, "device", "import", "-f", "-"), 0))
		}
		load := func(handle string) {
			harness.Check(t, steps.ResultSays(d.Run(`{"site":{"owner":"z","cell":[{"id":"1","pci":1}]}}`, "cache", "load", handle), 0))
		}
		place("w1,/Net=West/ME=1\nw2,/Net=West/ME=2\n")
		steps.CommandSays(t, d, 0, "cache enable w1")
		load("w1")
		c := goClient(t, d)
		sub := client.Subscription{ID: "A:cells", Predicates: []client.Predicate{{Targets: []string{"/Net=West"}, Filters: []string{"/site/cell"}}}}
		m := steps.RunMirror(t, c, sub)
		m.SyncedTo(`w1 {"site":{"cell":[{"id":"1","pci":1}]}}`)
		if _, err := m.Get("w1", "/site/owner"); !errors.Is(err, client.ErrNotFound) || !slices.Equal(m.Missing(), []string{"w2"}) {
			t.Fatalf("the owner gives %v, and %v are missing", err, m.Missing())
		}
		load("w2")
		m.AwaitTold("w1 snapshot", "w2 snapshot")

		// The event's key is the alternate id, and its first value is JSON inside a string.
		d.Publish(harness.Event("/Net=West/ME=1", 1,
			harness.Edit("create", "/site/cell=2", `"{\"cell\":[{\"id\":\"2\",\"pci\":2}]}"`), harness.Edit("merge", "/site/owner", `"y"`), harness.Edit("delete", "/site/cell=1", "")))
		m.AwaitTold(`w1 create /site/cell=2 {"cell":[{"id":"2","pci":2}]}`)
		m.SyncedTo(`w1 {"site":{"cell":[{"id":"2","pci":2}]}} w2 {"site":{"cell":[{"id":"1","pci":1}]}}`)
		place("w2,/Net=East/ME=2\n")
		m.AwaitTold("w2 removed")
		m.SyncedTo(`w1 {"site":{"cell":[{"id":"2","pci":2}]}}`)

		d.Publish(harness.Event("w1", 2, `{"operation":"merge"}`))
		m.AwaitTold("w1 gap unreadable")

		// A topic that is made again may have taken records with it.
		mend := steps.BreakTopic(t, d, "deleted", d.Topic("A"))
		d.Publish(harness.Event("w1", 3, harness.Edit("merge", "/site/cell=2", `{"pci":3}`)))
		d.Drain()
		mend()
		m.AwaitTold("w1 snapshot")
		m.SyncedTo(`w1 {"site":{"cell":[{"id":"2","pci":3}]}}`)

		sub.SyncOnStart, sub.Predicates = true, []client.Predicate{{Targets: []string{"w1", "w2"}, Filters: []string{"/site/owner"}}}
		_, err := c.Modify(harness.Context(t), sub)
		harness.Check(t, err)
		const owners = `w1 {"site":{"owner":"y"}} w2 {"site":{"owner":"z"}}`
		m.SyncedTo(owners)

		// A program that starts again finds its subscription, and still gets the state.
		again := steps.RunMirror(t, goClient(t, d), sub)
		again.SyncedTo(owners)
		_, err = c.Delete(harness.Context(t), sub.ID)
		harness.Check(t, err)
		m.AwaitTold(" ended deleted")
		harness.EventuallyTrue(t, "the mirror has ended", func() bool { return errors.Is(m.Synced(harness.Context(t)), client.ErrEnded) })
	})
}

func TestTheGoClientReadsEditsSnapshotsAndNotices(t *testing.T) {
	d := suite.Deploy(t, "A", "B")
	d.Start()
	c := goClient(t, d)
	steps.CommandSays(t, d, 0, "cache enable CH-1")
	tree := func(n string) string { return `{"l":[{"id":"1","n":` + n + `}]}` }
	harness.Check(t, steps.ResultSays(d.Run(tree("1.50"), "cache", "load", "CH-1"), 0))
	reader, err := c.Read(harness.Context(t), "A", time.Time{})
	harness.Check(t, err)
	defer reader.Close()
	var synced []string
	next := func(want client.Message) {
		t.Helper()
		want.CmHandle = "CH-1"
		got, err := reader.Next(harness.Context(t))
		for ; err == nil && got.Notice != nil; got, err = reader.Next(harness.Context(t)) {
			synced = append(synced, got.Notice.RequestID)
		}
		if got.Partition, got.Offset, got.Time = 0, 0, (time.Time{}); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("read %+v (%v), want %+v", got, err, want)
		}
	}
	sub := client.Subscription{ID: "A-1", SyncOnStart: true, OldValues: true, Predicates: []client.Predicate{{Targets: []string{"CH-1"}}}}
	created, err := c.Create(harness.Context(t), sub)
	harness.Check(t, err)
	next(client.Message{Part: 1, Parts: 1, Edits: []client.Edit{{Operation: "replace", Target: "/", Path: []client.Step{}, Value: []byte(tree("1.50"))}}})
	harness.EventuallyTrue(t, "the create is answered", func() bool { return len(d.Read(d.Topic("A"))) == 3 })

	replaced := func(old, value string) []client.Edit {
		return []client.Edit{{
			Operation: "replace", Target: "/l=1/n", Value: []byte(`{"n":` + value + `}`), OldValue: []byte(`{"n":` + old + `}`),
			Path: []client.Step{{Member: "l", Keys: map[string]json.RawMessage{"id": []byte(`"1"`)}}, {Member: "n"}},
		}}
	}
	before := time.Now().Add(-time.Minute)
	d.Publish(harness.Event("CH-1", 1, harness.Edit("merge", "/l[id='1']", `{"n":2}`)))
	next(client.Message{Edits: replaced("1.50", "2")})
	if !slices.Contains(synced, created.RequestID) {
		t.Errorf("synced answers %q, want %s", synced, created.RequestID)
	}
	harness.Check(t, steps.ResultSays(d.Run(tree("3"), "cache", "load", "CH-1"), 0))
	next(client.Message{Repair: "load", Edits: replaced("2", "3")})
	steps.CommandSays(t, d, 0, "tail A --exit", "CH-1 replace /l=1/n 2, was 1.50", "CH-1 replace /l=1/n 3, was 2 (repair: load)")

	// A plain client gets the device's own edits, and may get them again.
	_, err = c.Create(harness.Context(t), client.Subscription{ID: "B-1", Notices: true, Predicates: sub.Predicates})
	harness.Check(t, err)
	reader, err = c.Read(harness.Context(t), "B", time.Time{})
	harness.Check(t, err)
	defer reader.Close()
	d.Publish(harness.Event("CH-1", 2, `{"operation":"move","target":"/l=1","where":"after","point":"/l=2"}`))
	moved := client.Message{Edits: []client.Edit{{Operation: "move", Target: "/l=1", Where: "after", Point: "/l=2"}}}
	next(moved)
	_, err = c.Replay(harness.Context(t), "B-1", before)
	harness.Check(t, err)
	next(client.Message{Repeat: true, Edits: []client.Edit{{Operation: "merge", Target: "/l[id='1']", Value: []byte(`{"n":2}`)}}})

	m := steps.RunMirror(t, c, sub)
	m.SyncedTo("CH-1 " + tree("3"))
	sub.SyncOnStart, sub.OldValues = false, false
	_, err = c.Modify(harness.Context(t), sub)
	harness.Check(t, err)
	if err := m.Synced(harness.Context(t)); err == nil || !strings.Contains(err.Error(), "without SyncOnStart") {
		t.Errorf("a mirror without snapshots goes on: %v", err)
	}
	sub.Predicates[0].Filters = []string{"/p["}
	if refused, is := errors.AsType[*client.RefusedError](steps.RunMirror(t, c, sub).Synced(harness.Context(t))); !is || refused.Reason != "invalid-filter" {
		t.Errorf("a bad filter gives %v", refused)
	}
}

func TestAMirrorSaysWhichDevicesAreNotCurrent(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.Start()
	lists := func(m *steps.WatchedMirror, want string) {
		t.Helper()
		if got := fmt.Sprint("missing ", m.Missing(), ", stale ", m.Stale()); got != want {
			t.Fatalf("%s, want %s", got, want)
		}
	}
	set := func(n int) {
		d.Publish(harness.Event("CH-1", n, harness.Edit("merge", "/", fmt.Sprintf(`{"n":%d}`, n))))
	}
	m := steps.RunMirror(t, goClient(t, d), client.Subscription{ID: "A-1", Predicates: []client.Predicate{{Targets: []string{"CH-1"}}}})
	m.SyncedTo("")
	set(1)
	m.AwaitTold("CH-1 snapshot")
	m.SyncedTo(`CH-1 {"n":1}`)
	lists(m, "missing [CH-1], stale []")
	steps.CommandSays(t, d, 0, "tail A --exit", "(stale: unloaded)")
	steps.CommandSays(t, d, 3, "mirror A --read-only -o json", `{"CH-1":{"n":1}}`, "1 device not loaded")
	harness.Check(t, steps.ResultSays(d.Run(`{"n":2}`, "cache", "load", "CH-1"), 0))
	m.AwaitTold("CH-1 snapshot")
	lists(m, "missing [], stale []")

	// Somebody else makes the client plain. A snapshot then is right only until the next event.
	steps.CommandSays(t, d, 0, "subscription modify A-1 -t CH-1 --notices")
	m.AwaitTold("CH-1 gap not-synced")
	set(3)
	steps.DrainCache(t, d)
	m.SyncedTo(`CH-1 {"n":2}`)
	steps.CommandSays(t, d, 0, "subscription resync A-1")
	m.AwaitTold("CH-1 snapshot")
	m.SyncedTo(`CH-1 {"n":3}`)
	lists(m, "missing [], stale [CH-1]")

	steps.CommandSays(t, d, 0, "subscription modify A-1 -t CH-1 --sync-on-start")
	m.AwaitTold("CH-1 snapshot")
	if got := steps.CommandSays(t, d, 0, "mirror A --read-only --max-age 1h -o json"); got.Stdout != `{"CH-1":{"n":3}}`+"\n" || got.Stderr != "" {
		t.Errorf("the command gives %+v", got)
	}
	set(4)
	m.AwaitTold(`CH-1 replace /n {"n":4}`)
	lists(m, "missing [], stale []")
	if requests := d.Read(d.Requests); len(requests) != 5 {
		t.Errorf("there were %d requests, want the mirror's two and the test's three", len(requests))
	}
}

func TestAMirrorKeepsADeviceThatAnotherSubscriptionStillTakes(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.Start()
	steps.CommandSays(t, d, 0, "cache enable CH-1")
	harness.Check(t, steps.ResultSays(d.Run(`{"n":1}`, "cache", "load", "CH-1"), 0))
	c, both := goClient(t, d), []client.Predicate{{Targets: []string{"CH-1"}}}
	m := steps.RunMirror(t, c, client.Subscription{ID: "A-1", Predicates: both}, client.Subscription{ID: "A-2", Predicates: both})
	m.SyncedTo(`CH-1 {"n":1}`)
	_, err := c.Modify(harness.Context(t), client.Subscription{ID: "A-2", SyncOnStart: true, Predicates: []client.Predicate{{Targets: []string{"CH-2"}}}})
	harness.Check(t, err)
	m.SyncedTo(`CH-1 {"n":1}`)
	d.Publish(harness.Event("CH-1", 1, harness.Edit("merge", "/", `{"n":2}`)))
	m.AwaitTold(`CH-1 replace /n {"n":2}`)
}
