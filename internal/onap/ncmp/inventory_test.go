package ncmp

import (
	"context"
	"iter"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/onap/ncmp/ncmptest"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// table is the inventory without Kafka.
type table struct {
	rows    map[string]inventory.Device
	written int
	synced  []string
	schemas schema.Table
}

func (k *table) Devices() iter.Seq2[string, inventory.Facts] {
	return func(yield func(string, inventory.Facts) bool) {
		for handle, row := range k.rows {
			if !row.Deleted && !yield(handle, row.Facts) {
				return
			}
		}
	}
}

func (k *table) DeviceRow(handle []byte) (inventory.Device, bool) {
	row, found := k.rows[string(handle)]
	return row, found
}

func (k *table) Schema(key string) *schema.Schema { return k.schemas.Of(key) }

func (k *table) syncData(_ context.Context, handles []string) error {
	k.synced = append(k.synced, handles...)
	return nil
}

func (k *table) write(_ context.Context, changes map[string]inventory.Change) error {
	for handle, change := range changes {
		k.rows[handle], k.written = k.rows[handle].Apply(change), k.written+1
	}
	return nil
}

func inventoryOf(client *Client, rows map[string]inventory.Device) (Inventory, *table) {
	known := &table{rows: rows}
	return Inventory{Client: client, Known: known, Write: known.write, SyncData: known.syncData, Log: slog.New(slog.DiscardHandler)}, known
}

func TestAReadWritesOnlyDifferences(t *testing.T) {
	_, client := start(t)
	i, known := inventoryOf(client, map[string]inventory.Device{})
	for range 2 {
		if devices, err := i.Read(t.Context()); err != nil || devices != 3 {
			t.Fatal(devices, err)
		}
		// The list of one plugin fails, and that of the other still counts.
		wantError(t, i.ReadPlugins(t.Context(), []string{"absent", ncmptest.Plugin}), "404")
	}
	want := inventory.Facts{
		AlternateID: "/SubNetwork=Europe/SubNetwork=West/MeContext=node1/ManagedElement=1", ModuleSetTag: "t1",
		State: inventory.Ready, Plugin: ncmptest.Plugin, Properties: inventory.NewProperties(map[string]string{"site": "w"}),
	}
	if got := known.rows["ch-1"].Facts; got != want || known.written != 6 || !slices.Equal(known.synced, []string{"ch-1"}) {
		t.Errorf("%d changes led to %+v", known.written, got)
	}
}

func TestANewerEventWinsOverARead(t *testing.T) {
	_, client := start(t)
	event := func(change inventory.Change, age time.Duration) inventory.Device {
		change.Written, change.At = 1, time.Now().Add(-age).UnixMilli()
		return inventory.Device{}.Apply(change)
	}
	const newer = -time.Hour
	moved := inventory.Change{AlternateID: new("/Moved=1")}
	i, known := inventoryOf(client, map[string]inventory.Device{
		"ch-1": event(moved, newer), "ch-2": event(inventory.Change{Deleted: true}, newer), "ch-3": event(moved, time.Minute), "new": event(moved, newer),
	})
	if _, err := i.Read(t.Context()); err != nil {
		t.Fatal(err)
	}
	rows := known.rows
	if rows["ch-1"].AlternateID != "/Moved=1" || rows["ch-1"].ModuleSetTag != "t1" || !rows["ch-2"].Deleted || rows["new"].Deleted ||
		!strings.HasSuffix(rows["ch-3"].AlternateID, "node3") || time.Since(time.UnixMilli(rows["ch-3"].AlternateIDAt)) < ClockMargin {
		t.Errorf("the rows are %+v", rows)
	}
}

func TestOnlyAWholeAnswerAndItsOwn404DeleteADevice(t *testing.T) {
	const first = `[{"cmHandle":"first"}`
	for name, c := range map[string]struct {
		search, device http.HandlerFunc
		deleted, fails bool
	}{
		"both":                 {search: ncmptest.OK(first + "]"), deleted: true},
		"a search that fails":  {search: ncmptest.Answer(503, "[]"), fails: true},
		"a search that is cut": {search: ncmptest.CutAfter(first), fails: true},
		"a search that ends":   {search: ncmptest.OK(first), fails: true},
		"a device that is new": {device: ncmptest.OK(`{"cmHandle":"old"}`)},
		"a proxy's 404":        {device: http.NotFound},
		"a 404 for another id": {device: ncmptest.Answer(404, `{"status":"404 NOT_FOUND","details":"No static resource ncmp/v1/ch/old."}`)},
		"a device that fails":  {device: ncmptest.Answer(500, ""), fails: true},
	} {
		t.Run(name, func(t *testing.T) {
			server, client := start(t)
			if c.search != nil {
				server.On(ncmptest.Search, c.search)
			} else {
				server.On(ncmptest.Device("old"), c.device)
			}
			i, known := inventoryOf(client, map[string]inventory.Device{"old": {}})
			if _, err := i.Read(t.Context()); (err != nil) != c.fails || known.rows["old"].Deleted != c.deleted {
				t.Errorf("the read gives %v, and leaves %+v", err, known.rows)
			}
		})
	}
}
