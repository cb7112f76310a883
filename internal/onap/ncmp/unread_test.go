package ncmp

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/onap/ncmp/ncmptest"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// Without lifecycle events, the whole read is all that tells of an upgrade.
func TestAWholeReadFindsUpgradesAndTheirSchemasComeFirst(t *testing.T) {
	server, client := start(t)
	i, known := inventoryOf(client, map[string]inventory.Device{})
	u := Unread{Inventory: i, Schemas: &Schemas{Client: client, Known: known, Log: i.Log, Store: func(_ context.Context, key string, outline schema.Outline) error {
		known.schemas.Set(key, &schema.Stored{Outline: outline})
		return nil
	}}}
	read := func(tag string, module ncmptest.Module, updated time.Duration) (tagged, untagged inventory.Device) {
		t.Helper()
		devices := []ncmptest.Found{ncmptest.Ready("tagged", tag, false), ncmptest.Ready("untagged", "", false)}
		for _, device := range devices {
			device["state"] = map[string]any{"cmHandleState": "READY", "lastUpdateTime": time.Now().Add(updated).Format(time.RFC3339)}
			server.Describe(device, module)
		}
		server.List(devices...)
		before := known.rows["tagged"].ModuleSetTag
		if _, err := i.Read(t.Context()); err != nil || before != "" && known.rows["tagged"].ModuleSetTag != before {
			t.Fatalf("the read gives %v, and leaves %+v", err, known.rows)
		}
		var unread []string
		for handle, row := range known.rows {
			if row.NeedsRead() {
				unread = append(unread, handle)
			}
		}
		if _, err := u.Read(t.Context(), unread); err != nil {
			t.Fatal(err)
		}
		return known.rows["tagged"], known.rows["untagged"]
	}
	module := server.CapturedModule()
	tagged, first := read("t1", module, -time.Hour)
	if tagged.Upgraded != 0 || first.Upgraded != 0 || known.Schema(schema.Untagged+first.Modules) == nil {
		t.Errorf("the first read leaves %+v", known.rows)
	}
	module.Revision, module.Text = "2026-02-01", strings.Replace(module.Text, "owner", "keeper", 1)
	tagged, second := read("t2", module, time.Hour)
	if tagged.Upgraded == 0 || second.Upgraded == 0 || tagged.ModuleSetTag != "t2" || known.Schema("t2") == nil || known.Schema("t2").ID != second.Modules {
		t.Errorf("the upgrade leaves %+v", known.rows)
	}
	module.Revision, module.Text = "2026-03-01", "module broken {"
	if _, third := read("t2", module, 2*time.Hour); third.Modules != inventory.NoModules {
		t.Errorf("broken modules leave %+v", third)
	}
	written := known.written
	if read("t2", module, time.Hour); known.written != written {
		t.Errorf("a read without news wrote %d changes", known.written-written)
	}
}
