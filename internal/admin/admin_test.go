package admin_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/admin/diagnose"
	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/replica/replicatest"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables/tenant"
)

// command does what one command does: it connects, reads the tables, and has its job done.
func command(t *testing.T, d *replicatest.Deployment, job func(admin.Deployment) error) {
	t.Helper()
	replicatest.Check(t, admin.WithTables(d.Context, d.Config, job))
}

func export(t *testing.T, d *replicatest.Deployment) (x admin.Export) {
	t.Helper()
	command(t, d, func(a admin.Deployment) (err error) {
		x, err = a.Export(d.Context)
		return err
	})
	return x
}

func TestBeforeTheFirstReplicaOnlyWhatNeedsNoneWorks(t *testing.T) {
	d := replicatest.New(t)
	if _, err := admin.ReadSubscriptions(d.Context, d.Config); err == nil || !strings.Contains(err.Error(), "has not run on this cluster") {
		t.Errorf("reading the subscriptions gives %v", err)
	}
	replicatest.Check(t, admin.Open(d.Config, func(a admin.Deployment) error {
		for _, want := range []int{1, 0} {
			if changed, err := a.SetClients(d.Context, map[string]tenant.Settings{"A": {}}); err != nil || changed != want {
				t.Errorf("%d clients have changed, want %d: %v", changed, want, err)
			}
		}
		entries, err := a.Audit(d.Context, admin.AuditQuery{Client: "A"})
		if len(entries) != 1 || entries[0].Action != "client set" {
			t.Errorf("the audit trail has %+v", entries)
		}
		return err
	}))
}

func TestAnImportMakesWhatWasExportedAndThenChangesNothing(t *testing.T) {
	d := replicatest.New(t, "A", "B")
	wanted, err := admin.ReadExport([]byte(`{
		"format": 1, "clients": {"A": {"allowTargets": ["/Net=West"]}}, "schemas": {}, "dataSync": ["CH-1"],
		"devices": [{"cmHandle": "CH-1", "alternateId": "/Net=West/Node=1"}],
		"subscriptions": [
			{"subscriptionId": "A-1", "predicates": [{"targets": ["*"]}]},
			{"subscriptionId": "B-1", "predicates": [{"targets": ["CH-2"]}]}
		]}`), d.Names)
	replicatest.Check(t, err)
	d.Start(nil)
	d.Accept(subscription.Create, "B-1", "CH-3")

	for _, want := range []admin.Imported{{Clients: 1, Devices: 1, DataSync: 1, Subscriptions: 2}, {}} {
		want.Refused = map[string]string{}
		command(t, d, func(a admin.Deployment) error {
			done, err := a.Import(d.Context, wanted, time.Time{}, time.Minute)
			if !reflect.DeepEqual(done, want) {
				t.Errorf("it has done %+v, want %+v", done, want)
			}
			return err
		})
	}
	got, _ := json.Marshal(export(t, d))
	if want, _ := json.Marshal(wanted); string(got) != string(want) {
		t.Errorf("the export is\n%s, want\n%s", got, want)
	}
	d.Publish(1, "CH-3", "CH-2", "CH-1")
	if a, b := d.Keys(d.Names.ClientTopic("A"), 1), d.Keys(d.Names.ClientTopic("B"), 1); a[0] != "CH-1" || b[0] != "CH-2" {
		t.Errorf("A has copies for %q, and B for %q", a, b)
	}
}

func TestDeletingAClientEndsOnlyItsSubscriptions(t *testing.T) {
	d := replicatest.New(t, "A", "B")
	d.Start(nil)
	for _, id := range []string{"A-1", "A-2", "B-1"} {
		d.Accept(subscription.Create, id, "CH-1")
	}
	command(t, d, func(a admin.Deployment) error {
		if _, err := a.DeleteClient(d.Context, "A"); !errors.Is(err, admin.ErrNoClient) {
			t.Errorf("deleting a client that is not registered gives %v", err)
		}
		_, setErr := a.SetClients(d.Context, map[string]tenant.Settings{"A": {}})
		ids, err := a.DeleteClient(d.Context, "A")
		if !slices.Equal(ids, []string{"A-1", "A-2"}) {
			t.Errorf("it has ended %q", ids)
		}
		return errors.Join(setErr, err)
	})
	status, err := diagnose.ReadStatus(d.Context, d.Config)
	if x := export(t, d); err != nil || len(x.Clients) > 0 || len(x.Subscriptions) != 1 || x.Subscriptions[0].ID != "B-1" || status.Clients != 1 {
		t.Errorf("what is left is %+v, and the status %+v: %v", x, status, err)
	}
}

// Pages and routes share one Deployment.
func TestChangesThatAreMadeAtTheSameTimeAllCountOnReturn(t *testing.T) {
	d := replicatest.New(t)
	d.Start(nil)
	handles := []string{"CH-1", "CH-2", "CH-3", "CH-4"}
	command(t, d, func(a admin.Deployment) error {
		var changing errgroup.Group
		for _, handle := range handles {
			changing.Go(func() error { return a.SetDataSync(d.Context, handle, true) })
			changing.Go(func() error {
				return a.ChangeDevices(d.Context, maps.All(map[string]inventory.Change{handle: {AlternateID: new("alias-" + handle), Written: 1}}))
			})
		}
		if err := a.SetDataSync(d.Context, subscription.AnyTarget, true); !errors.Is(err, device.ErrInvalid) {
			t.Errorf("data sync for every cm-handle gives %v", err)
		}
		return changing.Wait()
	})
	command(t, d, func(a admin.Deployment) error {
		if synced := a.Subscriptions.SyncedHandles(); !slices.Equal(synced, handles) || a.Subscriptions.DeviceCount() != len(handles) {
			t.Errorf("data sync is on for %q, of %d devices", synced, a.Subscriptions.DeviceCount())
		}
		if _, err := a.LoadCache(d.Context, "CH-5", []byte(`{}`), 0); !errors.Is(err, device.ErrOff) {
			t.Errorf("a load without data sync gives %v", err)
		}
		if _, err := a.LoadCache(d.Context, "alias-CH-2", []byte(`{"p":{"n":7}}`), 0); err != nil {
			return err
		}
		read, err := a.Reader().Read(d.Context, device.Query{Handle: "CH-2", Path: "/p"})
		if err == nil && (read.State != device.Synced || !strings.Contains(string(read.Node), `"n":7`)) {
			return fmt.Errorf("after the load, the cache has %s", read.Node)
		}
		return err
	})
}

func TestASuspendedClientIsListedWithWhatIsHeld(t *testing.T) {
	d := replicatest.New(t, "A", "B")
	d.Start(nil)
	d.Accept(subscription.Create, "A-1", "CH-1")
	d.Accept(subscription.Create, "B-1", "CH-1")
	d.DeleteTopic(d.Names.ClientTopic("B"))
	d.Publish(1, "CH-1", "CH-1")
	d.Eventually(func() error {
		clients, err := diagnose.Clients(d.Context, d.Config)
		if err == nil && (len(clients) != 2 || clients[0].State != diagnose.Active || clients[1].State != diagnose.Suspended || clients[1].Held != 2) {
			return fmt.Errorf("the clients are %+v", clients)
		}
		return err
	})
}
