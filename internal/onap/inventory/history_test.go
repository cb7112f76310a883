package inventory

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// turned is a lifecycle event of that second, which always has the tag t1.
func turned(second int64, old, state string) Change {
	return Change{Written: 1e9, At: second * 1000, Event: uint32(second), OldState: old, State: state, Created: old == "", ModuleSetTag: new("t1")}
}

func readAt(second int64, tag string) Change {
	return Change{Written: 1e9, At: second * 1000, State: Ready, ModuleSetTag: &tag, Modules: new(""), Read: true}
}

// upgrades applies changes, and counts how often Upgraded changes.
func upgrades(row Device, changes ...Change) (_ Device, count int) {
	for _, change := range changes {
		before := row.Upgraded
		if row = row.Apply(change); row.Upgraded != before {
			count++
		}
	}
	return row, count
}

func TestEachUpgradeCountsOnceInAnyOrder(t *testing.T) {
	registration := []Change{turned(1, "", "ADVISED"), turned(2, "ADVISED", "LOCKED"), turned(3, "LOCKED", "ADVISED"), turned(5, "ADVISED", Ready), readAt(4, "t1")}
	ready, _ := upgrades(Device{}, registration...)
	events := []Change{turned(10, Ready, "LOCKED"), turned(11, "LOCKED", "ADVISED"), turned(13, "ADVISED", Ready)}
	imported := func(tag string) Change { return Change{Written: 1, ModuleSetTag: &tag} }
	for name, test := range map[string]struct {
		from    Device
		changes []Change
		want    int
	}{
		"a first registration":    {Device{}, registration, 0},
		"a first tag":             {Device{}.Apply(imported("")), []Change{imported("t1")}, 0},
		"events alone":            {ready, events, 1},
		"no LOCKED event":         {ready, events[1:], 1},
		"a read with the old tag": {ready, append(events[:3:3], readAt(14, "t1")), 1},
		"a read with a new tag":   {ready, append(events[:3:3], readAt(14, "t2")), 1},
		"a read before the event": {ready, append(events[:3:3], readAt(12, "t2")), 1},
		"a read alone":            {ready, []Change{readAt(14, "t2")}, 1},
		"an import":               {ready, []Change{imported("t2")}, 1},
	} {
		random, changes := rand.New(rand.NewPCG(1, 2)), slices.Concat(test.changes, test.changes)
		for range 200 {
			if row, count := upgrades(test.from, changes...); count != test.want {
				t.Fatalf("%s: %d upgrades lead to %+v, after %+v", name, count, row, changes)
			}
			random.Shuffle(len(changes), func(i, j int) { changes[i], changes[j] = changes[j], changes[i] })
		}
	}
	if _, count := upgrades(Device{Facts: Facts{ModuleSetTag: "t1"}}, events...); count != 1 {
		t.Errorf("a row without a state has %d upgrades", count)
	}
}

func TestARegistrationThatOvertakesADeleteStays(t *testing.T) {
	deleted := func(second int64) Change {
		return Change{Written: 1e9, At: second * 1000, Event: uint32(second), Deleted: true}
	}
	first, _ := upgrades(Device{}, turned(1, "", "ADVISED"), turned(2, "ADVISED", Ready))
	again, ready := turned(100, "", "ADVISED"), turned(105, "ADVISED", Ready)
	again.Properties = new(propertiesOf("site", "e"))
	found := readAt(107, "t1")
	found.Properties = again.Properties
	want := Facts{ModuleSetTag: "t1", Properties: *again.Properties, State: Ready}
	for name, changes := range map[string][]Change{
		"in order":              {deleted(99), again, ready},
		"the delete comes late": {again, deleted(99), ready},
		"a read comes first":    {found, deleted(99), again, ready},
		"it is sent late":       {again, deleted(101), ready},
		"it is sent last":       {again, ready, deleted(106)},
	} {
		for _, from := range []Device{first, Device{}.Apply(readAt(2, "t1"))} {
			row, count := upgrades(from, slices.Concat(changes, changes)...)
			if row.Facts != want || row.PredecessorDeleted == 0 || count != 0 {
				t.Errorf("%s: %d upgrades, and %+v", name, count, row)
			}
			if row = row.Apply(deleted(110)); !row.Deleted {
				t.Errorf("%s: the next delete leaves %+v", name, row)
			}
		}
	}
}
