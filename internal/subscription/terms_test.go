package subscription

import (
	"reflect"
	"testing"
)

func TestClientOf(t *testing.T) {
	for id, want := range map[string]string{
		"A-10": "A", "fault-app:cells-eu": "fault-app", "a-b-c": "a-b", "a:b:c": "a",
		"": "", "A": "", "-1": "", "A-": "", ":a-1": "", "a-1:": "",
	} {
		if got, err := ClientOf(id); got != want || (err != nil) != (want == "") {
			t.Errorf("ClientOf(%q) = %q, %v; want %q", id, got, err, want)
		}
	}
}

func TestScopes(t *testing.T) {
	terms := Terms{
		{Targets: []string{"2", "1", "2"}, Filters: []string{"/b", "/a", "/b"}},
		{Targets: []string{"1", "3"}},
		{Targets: []string{"1"}, Filters: []string{"/a", "/b"}, Datastore: Running},
	}
	scopes, byTarget := terms.Scopes()
	if want := [][]string{nil, {"/a", "/b"}}; !reflect.DeepEqual(scopes, want) {
		t.Errorf("scopes = %q, want %q", scopes, want)
	}
	if want := map[string][]int{"1": {0, 1}, "2": {1}, "3": {0}}; !reflect.DeepEqual(byTarget, want) {
		t.Errorf("byTarget = %v, want %v", byTarget, want)
	}
	if got, want := terms.Targets(), []string{"2", "1", "3"}; !reflect.DeepEqual(got, want) {
		t.Errorf("targets = %q, want %q", got, want)
	}
}

func TestEqual(t *testing.T) {
	one, two, both := []string{"1"}, []string{"2"}, []string{"1", "2"}
	filters := []string{"/a", "/b"}
	terms := Terms{{Targets: both, Filters: filters}}
	for name, c := range map[string]struct {
		other Terms
		want  bool
	}{
		"reordered":      {Terms{{Targets: []string{"2", "1", "2"}, Filters: []string{"/b", "/a", "/a"}}}, true},
		"split":          {Terms{{Targets: two, Filters: filters}, {Targets: one, Filters: filters}}, true},
		"fewer targets":  {Terms{{Targets: one, Filters: filters}}, false},
		"fewer filters":  {Terms{{Targets: both, Filters: filters[:1]}}, false},
		"no filters":     {Terms{{Targets: both}}, false},
		"with datastore": {Terms{{Targets: both, Filters: filters, Datastore: Running}}, false},
	} {
		if terms.Equal(c.other) != c.want || c.other.Equal(terms) != c.want {
			t.Errorf("%s: want Equal to be %v", name, c.want)
		}
	}
}
