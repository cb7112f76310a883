package routing

import (
	"errors"
	"slices"
	"testing"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/tables"
	"github.com/cmrelay/cmrelay/tables/tenant"
)

func register(t *testing.T, s *Subscriptions, name string, settings tenant.Settings) {
	t.Helper()
	row, err := versioned.Marshal(tenant.Client{Settings: settings})
	check(t, errors.Join(err, s.clientsCopy.Apply(name, row)))
}

func TestASubscriptionNeverOutlivesItsGrant(t *testing.T) {
	s := NewSubscriptions(path.ListKeys{})
	stored, err := versioned.Marshal(tables.Registration{Live: true, Granted: true, OwnRecords: true, Terms: subscription.Terms{{Targets: []string{"*", "CH-2"}}}})
	check(t, errors.Join(err, s.registryCopy.Apply("A-1", stored)))
	want := func(when string, handles ...string) {
		t.Helper()
		for _, handle := range []string{"CH-1", "CH-2", "CH-3"} {
			if gets := !s.Device([]byte(handle)).Unsubscribed(); gets != slices.Contains(handles, handle) {
				t.Errorf("%s, A gets %s: %t", when, handle, gets)
			}
		}
	}
	want("without a row")
	register(t, s, "A", tenant.Settings{})
	want("with all", "CH-1", "CH-2", "CH-3")
	register(t, s, "A", tenant.Settings{Grant: tenant.Grant{Targets: []string{"CH-1"}}})
	want("with one device", "CH-1")
	check(t, s.clientsCopy.Apply("A", []byte("junk")))
	want("with junk")
	check(t, s.clientsCopy.Apply("A", nil))
	want("after a delete")
}
