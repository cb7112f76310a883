package tables

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

func golden(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return bytes.TrimSpace(data)
}

func checkGolden[T any](t *testing.T, name string, want T) {
	t.Helper()
	stored := golden(t, name)
	if got, err := versioned.Unmarshal[T](stored); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s reads as %+v, %v; want %+v", name, got, err, want)
	}
	if written, err := versioned.Marshal(want); err != nil || !bytes.Equal(written, stored) {
		t.Errorf("%s is now written as %s, %v", name, written, err)
	}
}

func TestStoredFormats(t *testing.T) {
	day := time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC)
	at := Position{TopicID: "0a", Partition: 2, Offset: 40}
	checkGolden(t, "registration.v1.json", Registration{
		Live: true, Serial: 17, Created: day, Changed: day.AddDate(0, 0, 1), Applied: []Position{at},
		Terms: subscription.Terms{
			{Targets: []string{"CH-1", "CH-4"}, Datastore: subscription.Running, Filters: []string{"/p/c1"}},
			{Targets: []string{"CH-1"}},
		},
		Refusal: &subscription.Refusal{Reason: subscription.DuplicateID, Detail: "Delete it first."},
	})
	checkGolden(t, "routes.v1.json", Routes{formatRoute("A-10", 17, []int{0, 1}), formatRoute("B-5#2", 9, []int{0})})
	on := RouteChange{DataSync: new(true)}
	synced, _ := Routes{"A-10#17#0"}.Apply(on, 18)
	checkGolden(t, "route-switch.v1.json", on)
	checkGolden(t, "routes-synced.v1.json", synced)
	if epoch := storedEpoch(golden(t, "routes-synced.v1.json")); epoch != 18 {
		t.Errorf("the stored epoch reads as %d", epoch)
	}
	checkGolden(t, "registry-input.v1.json", RegistryInput{Position: at, Request: &subscription.Request{
		Kind: subscription.Create, ID: "A-10", EventID: "e1", Terms: subscription.Terms{{Targets: []string{"CH-1"}}},
	}})
	checkGolden(t, "route-change.v1.json", RouteChange{Add: "A-10#17#0", Remove: "A-10#3#0", Reply: &subscription.Reply{
		Kind: subscription.Delete, ID: "A-10", EventID: "e1", Targets: []string{"CH-1"},
	}})
}

// Stored rows name filter lists by index, so the order of Terms.Scopes is part of the format.
func TestStoredRowsJoin(t *testing.T) {
	s := NewSubscriptions(path.ListKeys{})
	check(t, registryRows{s}.set("A-10", golden(t, "registration.v1.json")))
	check(t, routesRows{s}.set("CH-1", golden(t, "routes.v1.json")))
	want := []Subscriber{{"A-10", "A", nil}, {"A-10", "A", []string{"/p/c1"}}}
	got := s.Subscribers("CH-1")
	if len(got) == 2 && len(got[0].Filters) == 0 {
		got[0].Filters = nil
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("subscribers %+v, want %+v", got, want)
	}
}

func TestLaterFormatStopsAReaderButJunkDoesNot(t *testing.T) {
	s := NewSubscriptions(path.ListKeys{})
	for _, table := range []rows{registryRows{s}, routesRows{s}} {
		if err := table.set("A-1", []byte(`{"format":12,"data":{}}`)); !errors.Is(err, versioned.ErrLaterFormat) {
			t.Errorf("%T took a later format: %v", table, err)
		}
		for _, junk := range []string{"", "junk", `{"format":1,"data":[`} {
			check(t, table.set("A-1", []byte(junk)))
		}
	}
	if s.Route([]byte("A-1")) != nil || len(s.List()) != 0 {
		t.Error("junk made a subscription")
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
