package routing

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
)

func TestLocationsFollowDevicesThatComeMoveAndGo(t *testing.T) {
	n, random, want := newNetwork(t), rand.New(rand.NewPCG(1, 2)), map[string]string{}
	for range 18_000 {
		handle, region := fmt.Sprint("ch-", random.IntN(20_000)), random.IntN(4)
		if delete(want, handle); region == 0 {
			n.deleteDevice(handle)
			continue
		}
		n.device(handle, fmt.Sprintf("S=%d,M=%s", region, handle), "")
		want[handle] = fmt.Sprintf("/S=%d/M=%s", region, handle)
	}
	got, yielded := map[string]string{}, 0
	for place := range n.Locations() {
		got[place.Handle], yielded = place.Spelled, yielded+1
	}
	if yielded != len(want) || !maps.Equal(got, want) {
		t.Errorf("%d keys were yielded, want %d others", yielded, len(want))
	}
}
