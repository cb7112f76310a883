package synced

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

const shelfModule = "internal/yang/difference/testdata/shelf"

func TestConditions(t *testing.T) {
	const condition = "//port[role='up' and (mtu > 9 or contains(attributes/label,'lab'))]/mtu"
	d := suite.Deploy(t, "A", "T")
	d.Start()
	root, err := harness.Root()
	harness.Check(t, err)
	steps.MustRun(t, d, "schema", "add", filepath.Join(root, shelfModule))
	steps.LoadDevice(t, d, "CH-1", `{"shelf:box":{"port":[{"name":"a","role":"up","mtu":1,"attributes":{"label":"my lab"}},{"name":"b","role":"down","mtu":10}]}}`)

	refused := func(code int, args []string, texts ...string) {
		t.Helper()
		harness.Check(t, steps.ResultSays(d.Run("", args...), code, texts...))
	}
	request := func(kind, filter string, flags ...string) []string {
		return append([]string{"subscription", kind, "A-1", "--target=CH-1", "--filter=" + filter}, flags...)
	}
	refused(3, request("create", "/box/port[role='up']"), "invalid-filter", "syncOnStart")
	refused(2, []string{"client", "set", "T", "--allow-filter=" + condition}, "a grant can't have a condition")
	for _, c := range [][3]string{{"A-2", condition, "syncOnStart"}, {"A-3", "/box/port[mtu > ]", "character 17"}} {
		id, filter, want := c[0], c[1], c[2]
		if reply := d.Ask(id, d.Create(id, []string{"CH-1"}, filter)); reply.Reason != "invalid-filter" || !strings.Contains(reply.Detail, want) {
			t.Errorf("%s gets %s: %s", filter, reply.Reason, reply.Detail)
		}
	}

	// The tenant may not see the label, so for it that leaf is missing.
	steps.MustRun(t, d, "client", "set", "T", "--allow-filter=//role", "--allow-filter=//mtu")
	steps.MustRun(t, d, request("create", condition, "--sync-on-start")...)
	steps.SubscribeSynced(t, d, "T-1", []string{"CH-1"}, condition)
	all, tenant := steps.FollowStreams(t, d, "A"), steps.FollowStreams(t, d, "T")
	all.Next("CH-1", `snapshot 1/1 {"shelf:box":{"port":[{"name":"a","mtu":1}]}}`, "synced A-1")
	tenant.Next("CH-1", "snapshot 1/1 {}", "synced T-1")

	d.Publish(
		harness.Event("CH-1", 1, harness.Edit("replace", "/box/port=b/role", `{"role":"up"}`)),
		harness.Event("CH-1", 2, harness.Edit("merge", "/box/port=a/attributes", `{"label":"x"}`)),
		harness.Event("CH-1", 3, harness.Edit("merge", "/box/port=a/mtu", `{"mtu":2}`)),
		harness.Event("CH-1", 4, harness.Edit("merge", "/box/port=b/mtu", `{"mtu":11}`)),
		harness.Event("CH-1", 5, harness.Edit("delete", "/box/port=b/role", "")),
	)
	all.Next("CH-1", "event 1", "event 2", "event 4", "event 5")
	tenant.Next("CH-1", "event 1", "event 4", "event 5")
	for client, want := range map[string]string{
		"A": "create /shelf:box/port=b, delete /shelf:box/port=a, replace /shelf:box/port=b/mtu, delete /shelf:box",
		"T": "create /shelf:box, replace /shelf:box/port=b/mtu, delete /shelf:box",
	} {
		var got []string
		for _, record := range d.Read(d.Topic(client)) {
			var edits []struct{ Operation, Target string }
			if harness.Header(record, "cmrelay-origin") != "" {
				harness.Check(t, json.Unmarshal(steps.EditsOf(record), &edits))
			}
			for _, edit := range edits {
				got = append(got, edit.Operation+" "+edit.Target)
			}
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s got %q, want %s", client, got, want)
		}
	}

	event := filepath.Join(t.TempDir(), "event.json")
	harness.Check(t, os.WriteFile(event, harness.Event("CH-1", 6, harness.Edit("merge", "/box/port=b/mtu", `{"mtu":1}`)).Value, 0o600))
	steps.CommandSays(t, d, 0, "explain CH-1 --client A -f "+event, "depends", "has a condition")
	refused(3, request("modify", "/box/port[role='up']"), "invalid-filter", "syncOnStart")
}
