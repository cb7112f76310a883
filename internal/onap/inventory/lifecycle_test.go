package inventory

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned/golden"
)

func capturedEvents(t *testing.T, version string) (values [][]byte) {
	t.Helper()
	text, err := os.ReadFile("../../../e2e/testdata/ncmp/lifecycle-" + version + ".jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(text) {
		var record struct{ Value json.RawMessage }
		if err := json.Unmarshal(line, &record); err != nil {
			t.Fatal(err)
		}
		values = append(values, record.Value)
	}
	return values
}

// factsAfter gives the devices that exist after some lifecycle events.
func factsAfter(t *testing.T, values ...[]byte) map[string]Facts {
	t.Helper()
	rows, facts := map[string]Device{}, map[string]Facts{}
	for _, value := range values {
		handle, change, err := DecodeLifecycle(nil, value, time.UnixMilli(1))
		if err != nil && !errors.Is(err, ErrNoChange) {
			t.Fatalf("%s: %v", value, err)
		} else if err == nil {
			rows[handle] = rows[handle].Apply(change)
		}
	}
	for handle, row := range rows {
		if !row.Deleted {
			facts[handle] = row.Facts
		}
	}
	return facts
}

func propertiesOf(pairs ...string) Properties {
	values := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		values[pair[0]] = pair[1]
	}
	return NewProperties(values)
}

func TestCapturedEventsInAnyOrderAndRepeated(t *testing.T) {
	const west = "/SubNetwork=Europe/SubNetwork=West"
	v1, v2 := capturedEvents(t, "v1"), capturedEvents(t, "v2")
	for name, test := range map[string]struct {
		events [][]byte
		want   map[string]Facts
	}{
		"v1": {v1, map[string]Facts{
			"ch-1": {AlternateID: west + "/MeContext=node1/ManagedElement=1", ModuleSetTag: "t1", Properties: propertiesOf("site", "w", "vendor", "lab"), State: Ready},
			"ch-2": {AlternateID: "/SubNetwork=Europe/SubNetwork=East/ManagedElement=node2", ModuleSetTag: "t1", Properties: propertiesOf("site", "e"), State: Ready},
			"ch-3": {State: Ready},
		}},
		"v2 before the delete": {v2[:len(v2)-1], map[string]Facts{
			"ch-5": {AlternateID: west + "/ManagedElement=node5", ModuleSetTag: "t1", Properties: propertiesOf("site", "w"), State: Ready},
		}},
		"v2": {v2, map[string]Facts{}},
	} {
		random, events := rand.New(rand.NewPCG(1, 2)), slices.Clone(test.events)
		for round := range 100 {
			if got := factsAfter(t, events...); !reflect.DeepEqual(got, test.want) {
				t.Fatalf("%s, round %d: got %v, want %v", name, round, got, test.want)
			}
			events = slices.Concat(test.events, test.events[random.IntN(len(test.events)):])
			random.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
		}
	}
}

func lifecycleAt(second int, kind, members string) []byte {
	return fmt.Appendf(nil, `{"eventId":"%s%d","eventTime":"2026-01-05T09:00:%02d.000+0000","eventType":"%s","event":{"cmHandleId":"ch-1",%s}}`,
		kind, second, second, lifecycleType+kind, members)
}

func TestLaterEventsWin(t *testing.T) {
	created := lifecycleAt(1, "create", `"alternateId":"/A=1","newValues":{"cmHandleProperties":{"site":"w","rack":"1","old":"x"}}`)
	moved := lifecycleAt(2, "update", `"alternateId":"/A=2","oldValues":{"cmHandleProperties":{"site":"w","old":"x"}},"newValues":{"cmHandleProperties":{"site":"e"}}`)
	deleted, again := lifecycleAt(3, "delete", `"alternateId":"/A=2"`), lifecycleAt(4, "create", `"alternateId":"/A=3"`)
	afterMove := Facts{AlternateID: "/A=2", Properties: propertiesOf("site", "e", "rack", "1")}
	for name, test := range map[string]struct {
		events [][]byte
		want   Facts
	}{
		"an update changes only what it names": {[][]byte{created, moved}, afterMove},
		"a repeated create":                    {[][]byte{created, moved, created}, afterMove},
		"made again":                           {[][]byte{created, deleted, again, moved}, Facts{AlternateID: "/A=3"}},
		"a late delete":                        {[][]byte{created, again, deleted}, Facts{AlternateID: "/A=3"}},
	} {
		if got, found := factsAfter(t, test.events...)["ch-1"]; !found || got != test.want {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestAnImportOverridesOnlyWhatWasWrittenBeforeIt(t *testing.T) {
	row := Device{}.Apply(Change{Written: 10, At: 900, AlternateID: new("/A=1"), ModuleSetTag: new("t1")})
	row = row.Apply(Change{Written: 20, AlternateID: new("/A=2")})
	if row = row.Apply(Change{Written: 15, At: 901, Deleted: true}); row.Facts != (Facts{AlternateID: "/A=2", ModuleSetTag: "t1"}) {
		t.Errorf("after an event from before the import: %+v", row)
	}
	if row = row.Apply(Change{Written: 25, At: 902, Deleted: true}); !row.Deleted {
		t.Errorf("after a later delete: %+v", row)
	}
	if row.Forgotten(time.UnixMilli(902).Add(deletedMemory)) || !row.Forgotten(time.UnixMilli(903).Add(deletedMemory)) {
		t.Error("a deleted device is not remembered for exactly its time")
	}
}

func TestUnreadableEventsSayWhy(t *testing.T) {
	create := `{"eventType":"` + lifecycleType + `create","event":`
	for value, want := range map[string]string{
		``:                             "not a lifecycle event in JSON",
		`[]`:                           "is a JSON array",
		`{}`:                           "no eventType",
		create + `{}}`:                 "id is empty",
		create + `{"cmHandleId":7}}`:   "cmHandleId is a JSON number",
		create + `{"cmHandleId":"*"}}`: "must name one device",
		create + `{"cmHandleId":"a","alternateId":"` + strings.Repeat("x", maxFactsBytes+1) + `"}}`: "the limit is",
		`{"eventType":"another"}`: ErrNoChange.Error(),
	} {
		if _, _, err := DecodeLifecycle(nil, []byte(value), time.Now()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.100s: got %v, want %q", value, err, want)
		}
	}
}

func TestStoredFormats(t *testing.T) {
	facts := Facts{AlternateID: "/A=1", ModuleSetTag: "t1", Plugin: "p", Properties: propertiesOf("site", "w"), Private: propertiesOf("rack", "r2")}
	golden.Check(t, "device.v1.json", Device{Facts: facts, AlternateIDAt: 1, ModuleSetTagAt: 2, PropertiesAt: 3, Imported: 4, Event: 5, InputTopic: 6, Input: 7})
	golden.Check(t, "device-deleted.v1.json", Device{Deleted: true, Imported: 4, InputTopic: 6, Input: 7})
	golden.Check(t, "device.v2.json", Device{PredecessorDeleted: 3, InputTopic: 6, Input: 7})
	golden.Check(t, "device-upgraded.v1.json", Device{
		Facts: Facts{State: Ready, Modules: "m"}, history: history{1, 2, 3, 4}, DataSync: true, ModulesUnread: true, StateAt: 5, Upgraded: 6, Unread: 7,
	})
	golden.Check(t, "change-state.v1.json", Change{Modules: new("m"), DataSync: new(true), State: Ready, OldState: "ADVISED", Created: true, Read: true, Unread: true})
	golden.Check(t, "change.v1.json", Change{
		Written: 2, At: 1, Event: 5, AlternateID: new(""), ModuleSetTag: new("t1"), Plugin: new("p"),
		Properties: new(Properties("")), Private: &facts.Private, Replaced: &facts.Properties,
	})
}
