package routing

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"testing"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/onap/plugins"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

func storedRow(t *testing.T, name string) []byte {
	t.Helper()
	row, err := os.ReadFile("../../tables/testdata/" + name)
	check(t, err)
	return bytes.TrimSpace(row)
}

// Stored rows name filter lists by index, so the order of Terms.Scopes is part of the format.
func TestStoredRowsJoin(t *testing.T) {
	s := NewSubscriptions(path.ListKeys{})
	check(t, s.registryCopy.Apply("A-10", storedRow(t, "registration.v1.json")))
	check(t, s.routesCopy.Apply("CH-1", storedRow(t, "routes.v1.json")))
	want := []Subscriber{{"A-10", "A", nil, ""}, {"A-10", "A", []string{"/p/c1"}, ""}}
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
	told := follow.Table{Topic: "plugins", Copy: s.TellPlugins(plugins.Predicates, nil).Copy}
	for _, table := range append(s.Tables(topics.Names{Group: "g"}), told) {
		if err := table.Apply("A-1", []byte(`{"format":12,"data":{}}`)); !errors.Is(err, versioned.ErrLaterFormat) {
			t.Errorf("%s took a later format: %v", table.Topic, err)
		}
		for _, junk := range []string{"", "junk", `{"format":1,"data":[`} {
			check(t, table.Apply("A-1", []byte(junk)))
		}
	}
	if s.Route([]byte("A-1")) != nil || len(s.List())+len(s.Schemas())+s.DeviceCount() != 0 {
		t.Error("junk made a row")
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
