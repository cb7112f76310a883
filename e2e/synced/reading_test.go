package synced

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
	"github.com/cmrelay/cmrelay/internal/yang/difference/differencetest"
)

func TestTheReadingCases(t *testing.T) {
	var cases []struct {
		Name, AlternateID string
		Tree, Expect      json.RawMessage
		Filters           []string
		Events            [][]json.RawMessage
		Ordered           bool
	}
	harness.Check(t, json.Unmarshal([]byte(steps.RepositoryFile(t, "internal/yang/difference/testdata/reading.json")), &cases))
	if len(cases) < 9 {
		t.Fatalf("there are only %d cases", len(cases))
	}
	d := suite.Deploy(t, "A", "B")
	d.CreateTopics(1, d.Lifecycle)
	d.Start()
	steps.MustRun(t, d, "schema", "add", shelfModules, "internal/yang/testdata/network")
	var events []*kgo.Record
	for i, c := range cases {
		handle := fmt.Sprint("CH-", i)
		if c.AlternateID != "" {
			d.Publish(harness.LifecycleEvent(d.Lifecycle, "create", handle, c.AlternateID))
			steps.AwaitCommand(t, d, 0, "device get "+handle, c.AlternateID)
		}
		steps.LoadDevice(t, d, handle, string(c.Tree))
		steps.SubscribeSynced(t, d, fmt.Sprint("A-", i), []string{handle}, c.Filters...)
		d.Subscribe(fmt.Sprint("B-", i), []string{handle}, c.Filters...)
		for _, edits := range c.Events {
			var texts []string
			for _, edit := range edits {
				texts = append(texts, string(edit))
			}
			events = append(events, harness.Event(handle, len(events), texts...))
		}
	}
	for i := range cases {
		steps.AwaitSynced(t, d, "A", fmt.Sprint("A-", i), 1)
	}
	d.Publish(events...)
	steps.DrainCache(t, d)

	synced, plain := d.Read(d.Topic("A")), d.Read(d.Topic("B"))
	for i, c := range cases {
		handle := fmt.Sprint("CH-", i)
		if err := differencetest.Compare(steps.CopyOf(t, synced, handle), c.Expect, func([]string) bool { return c.Ordered }); err != nil {
			t.Errorf("%s: %v", c.Name, err)
		}
		if told := strings.Join(steps.DeviceStream(synced, handle), "\n"); strings.Count(told, "snapshot ") != 1 || strings.Contains(told, "gap ") {
			t.Errorf("%s: the client was told\n%s", c.Name, told)
		}
	}
	// The cases' filters take all of their edits.
	slices.SortFunc(plain, func(a, b *kgo.Record) int { return harness.ID(a) - harness.ID(b) })
	steps.WantRecords(t, "the plain client", plain, events)
}

func TestAMountPointACutCopyAndTheStateOfADevicesSubscription(t *testing.T) {
	d := suite.Deploy(t, "A", "B")
	d.Start()
	steps.MustRun(t, d, "schema", "add", "internal/yang/testdata/network")
	synced, plain := steps.FollowStreams(t, d, "A"), steps.FollowStreams(t, d, "B")
	const data = `{"net:Net":[{"id":"W","Node":[{"id":"1","Cell":[{"id":"4"}]}]}]}`
	steps.LoadDevice(t, d, "CH-1", data)
	steps.SubscribeSynced(t, d, "A-1", []string{"CH-1"}, "//Cell")
	synced.Next("CH-1", "snapshot 1/1 "+data, "synced A-1")
	steps.Accept(t, d, "B-1", harness.CreateType, steps.WithMembers(harness.CreateBody("B-1", []string{"CH-1"}, "//Cell"), `"notices":true`))

	state := func(id int, name string) *kgo.Record {
		event := harness.Event("CH-1", id)
		event.Value = []byte(`{"data":{"ietf-subscribed-notifications:` + name + `":{"id":7}}}`)
		return event
	}
	gone := harness.Edit("delete", "/Net=W", "")
	commented := harness.Event("CH-1", 2, harness.Edit("delete", "/names", ""), gone)
	commented.Value = []byte(strings.Replace(string(commented.Value), `"edit":`, `"comment":"the names are gone","edit":`, 1))
	d.Publish(state(1, "subscription-started"), commented, state(3, "subscription-suspended"))
	synced.Next("CH-1", "event 2", "gap A-1 incomplete-update stale")
	plain.Next("CH-1", "event 2", "gap B-1 incomplete-update")
	for _, record := range d.Read(d.Topic("B")) {
		if harness.ID(record) == 2 {
			steps.WantValue(t, "the cut copy", record, harness.Body(gone))
		}
	}
}
