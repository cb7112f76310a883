package main

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// A device lies in one of the regions, and has one of the sites as a property.
const (
	regionCount = 3
	siteCount   = 2

	allRegions   set = 1<<regionCount - 1
	wholeNetwork     = "/SubNetwork=Net"

	// The first devices never change, and cover every region and site. So each subscription has a device to probe it with.
	fixedDevices = regionCount * siteCount
	// The rest of the cm-handles are not in the inventory at the start.
	firstDevices = 18
)

// regionName makes each name a prefix of the next, which a comparison of texts instead of steps would confuse.
func regionName(region int) string {
	return wholeNetwork + "/SubNetwork=R1" + strings.Repeat("0", region)
}

// placement is what one lifecycle event says of a device.
type placement struct {
	region, site int
	deleted      bool
	sent         time.Time
	written      time.Time // when the brokers had acknowledged it; zero until then
}

func firstPlacement(handle int) placement {
	return placement{region: handle % regionCount, site: handle % siteCount}
}

func alternateID(handle int, p placement) string {
	return fmt.Sprintf("%s/ManagedElement=%d", regionName(p.region), handle)
}

// targets are the devices that a subscription names.
type targets struct{ handles, regions, sites set }

// takes reports whether a region or a site takes a device.
func (t targets) takes(p placement) bool {
	return !p.deleted && (t.regions.has(p.region) || t.sites.has(p.site))
}

// someHandle is a cm-handle that the targets always take.
func (t targets) someHandle() int {
	for handle := 0; ; handle++ {
		if t.handles.has(handle) || handle < fixedDevices && t.takes(firstPlacement(handle)) {
			return handle
		}
	}
}

func (t targets) names() []string {
	if t.handles == allHandles {
		return []string{"*"}
	}
	names := append(t.handles.names("CH-%d"), t.sites.names("@site=s%d")...)
	if t.regions == allRegions {
		return append(names, wholeNetwork)
	}
	for region := range t.regions.members() {
		names = append(names, regionName(region))
	}
	return names
}

// place sends a lifecycle event, and waits until it is written.
func (d *deployment) place(ctx context.Context, kind string, handle int, p placement) error {
	p.sent = time.Now() // The event's own time is then no earlier.
	record := harness.LifecycleEvent(d.lifecycle(), kind, fmt.Sprintf("CH-%d", handle), alternateID(handle, p), "site", fmt.Sprint("s", p.site))
	if hasSchema(handle) {
		record.Value = bytes.Replace(record.Value, []byte(`"newValues":{`), []byte(`"newValues":{"moduleSetTag":"`+moduleSetTag+`",`), 1)
	}
	var index int
	d.recorder.locked(func() {
		index = len(d.recorder.placements[handle])
		d.recorder.placements[handle] = append(d.recorder.placements[handle], p)
	})
	if err := d.producer.ProduceSync(ctx, record).FirstErr(); err != nil {
		return fmt.Errorf("write a lifecycle event of CH-%d: %w", handle, err)
	}
	d.recorder.locked(func() { d.recorder.placements[handle][index].written = time.Now() })
	return nil
}

// changeDevices adds, moves and deletes devices until load ends. It waits for the brokers until the deadline.
func (d *deployment) changeDevices(load, deadline context.Context, rng random) error {
	present := set(1<<firstDevices - 1)
	for pause(load, rng.between(200*time.Millisecond, 800*time.Millisecond)) {
		handle := fixedDevices + rng.IntN(handleCount-fixedDevices)
		p := placement{region: rng.IntN(regionCount), site: rng.IntN(siteCount), deleted: rng.IntN(3) == 0 && present.has(handle)}
		kind, name := "update", "device moved"
		if p.deleted {
			kind, name, present = "delete", "device deleted", present&^setOf(handle)
		} else if !present.has(handle) {
			kind, name, present = "create", "device added", present|setOf(handle)
		}
		d.faultLog.count(name)
		if err := d.place(deadline, kind, handle, p); err != nil {
			return err
		}
		// This event follows the lifecycle event as closely as any can, and must already be routed by it.
		d.publish(d.producer, event{handle: handle, branches: allBranches &^ setOf(endBranch)})
	}
	return nil
}

func (p placement) String() string {
	what := fmt.Sprintf("region %d site %d", p.region, p.site)
	if p.deleted {
		what = "deleted"
	}
	return fmt.Sprintf("%s %s > %s", what, clock(p.sent), clock(p.written))
}
