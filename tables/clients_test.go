package tables

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/tenant"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

func register(t *testing.T, s *Subscriptions, name string, settings tenant.Settings) {
	t.Helper()
	row, err := versioned.Marshal(tenant.Client{Settings: settings})
	check(t, errors.Join(err, clientsRows{s}.Set(name, row)))
}

func TestTheLimitOnACMHandleIsEachClientsOwnAndExactWithinABatch(t *testing.T) {
	s := NewSubscriptions(path.ListKeys{})
	live := Registration{Live: true, Terms: subscription.Terms{{Targets: []string{"CH-1"}}}}
	stored, err := versioned.Marshal(live)
	check(t, err)
	for n := range maxSubscribers - 1 {
		check(t, registryRows{s}.Set(fmt.Sprint("A-", n), stored))
	}
	batch := s.NewAdmission()
	ask := func(client, id, target string, refused bool) {
		t.Helper()
		if refusal := batch.Check(client, subscription.Request{ID: id, Terms: subscription.Terms{{Targets: []string{target}}}}); (refusal != nil) != refused {
			t.Errorf("%s on %s: %+v", id, target, refusal)
		}
	}
	ask("A", "A-last", "CH-1", false)
	batch.Wrote("A-last", live)
	ask("A", "A-more", "CH-1", true)
	ask("A", "A-more", "CH-2", false)
	ask("A", "A-last", "CH-1", false)
	ask("B", "B-1", "CH-1", false)
	batch.Wrote("A-0", Registration{})
	ask("A", "A-more", "CH-1", false)
}

func TestQuotasCountAllOfAClientsSubscriptions(t *testing.T) {
	s := NewSubscriptions(path.ListKeys{})
	register(t, s, "A", tenant.Settings{Quotas: tenant.Quotas{Targets: new(3), Filters: new(1)}})
	batch := s.NewAdmission()
	batch.Wrote("A-1", Registration{Live: true, Terms: subscription.Terms{{Targets: []string{"1", "2"}, Filters: []string{"/a", "/b", "/c"}}}})
	for _, c := range []struct {
		id, targets, filters, want string
	}{
		{"A-2", "3", "", ""}, {"A-2", "3 4", "", "4 targets"}, {"A-2", "3", "/a", "4 filters"}, {"A-1", "1 2 3", "/a /b", ""},
	} {
		terms := subscription.Terms{{Targets: strings.Fields(c.targets), Filters: strings.Fields(c.filters)}}
		refusal := cmp.Or(batch.Check("A", subscription.Request{ID: c.id, Terms: terms}), &subscription.Refusal{})
		if (refusal.Reason == subscription.OverQuota) != (c.want != "") || !strings.Contains(refusal.Detail, c.want) {
			t.Errorf("%+v gives %+v", c, refusal)
		}
	}
}

func TestASubscriptionNeverOutlivesItsGrant(t *testing.T) {
	s := NewSubscriptions(path.ListKeys{})
	stored, err := versioned.Marshal(Registration{Live: true, Granted: true, Unrouted: true, Terms: subscription.Terms{{Targets: []string{"*", "CH-2"}}}})
	check(t, errors.Join(err, registryRows{s}.Set("A-1", stored)))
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
	check(t, clientsRows{s}.Set("A", []byte("junk")))
	want("with junk")
	check(t, clientsRows{s}.Set("A", nil))
	want("after a delete")
}
