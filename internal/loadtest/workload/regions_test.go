package workload

import (
	"slices"
	"strings"
	"testing"
)

func TestRegionsTakeTheDevicesThatTheIDsName(t *testing.T) {
	w, err := NewRegions(1000, 1)
	if err != nil {
		t.Fatal(err)
	}
	byID, byRegion := w.Subscriptions(), w.RegionSubscriptions()
	if len(byID) != 100 || len(byRegion) != 100 {
		t.Fatalf("%d subscriptions by id and %d by region, want 100 of each", len(byID), len(byRegion))
	}
	copies := 0
	for i, s := range byRegion {
		var taken []string
		for device := range w.Devices() {
			if strings.HasPrefix(device.AlternateID, s.Targets[0]+"/") {
				taken = append(taken, device.Handle)
			}
		}
		if copies += len(taken); !slices.Equal(taken, byID[i].Targets) || !slices.Equal(s.Filters, byID[i].Filters) {
			t.Errorf("%s takes %v, and by id %v", s.Targets[0], taken, byID[i].Targets)
		}
	}
	if copies != 2800 {
		t.Errorf("an event of each device has %d copies in all, want 2800", copies)
	}
}
