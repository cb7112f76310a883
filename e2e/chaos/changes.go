package main

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// watchedHandles each have a subscription of their own with a heartbeat, so that no other stale device keeps their
// notices from being checked. Only their events are corrupted.
const watchedHandles set = 1<<0 | 1<<1 | 1<<4 | 1<<7

// change is a device's own data after something has happened to it, whatever cmrelay has heard of that.
type change struct {
	tree
	// event is the one that reports it, or noEvent. An event that is corrupted or expires is still a report.
	event int
	// at is when the run had it. Its event was in the source by then.
	at time.Time
}

// data is what a device has now.
func (h *history) data(handle int) (now tree) {
	if changes := h.changes[handle]; len(changes) > 0 {
		now = changes[len(changes)-1].tree
	}
	return now
}

func (h *history) happen(handle int, next tree, event int, at time.Time) {
	h.changes[handle] = append(h.changes[handle], change{next, event, at})
}

// finalTruth has the one state of each device that every copy must end with.
func (h *history) finalTruth() *truth {
	var final truth
	for handle := range final {
		if final[handle] = []state{{event: noEvent}}; !h.deletedAtEnd(handle) {
			final[handle][0].tree = h.data(handle)
		}
	}
	return &final
}

// replaceData gives a device other data, and sends no event.
func (d *deployment) replaceData(handle int, data []byte) error {
	next, err := parseTree(data, "p")
	d.recorder.locked(func() { d.recorder.happen(handle, next, noEvent, time.Now()) })
	return err
}

// withhold changes a device as an event would, and keeps the event back.
func (d *deployment) withhold(handle int) {
	e := d.recorder.send(event{handle: handle, branches: allBranches &^ setOf(endBranch), withheld: true})
	d.recorder.locked(func() { d.recorder.happen(handle, d.recorder.data(handle).after(e), noEvent, time.Now()) })
}

// reportFaults make the devices' reports wrong or incomplete.
func (d *deployment) reportFaults(deadline context.Context) []fault {
	corrupt := fault{"event corrupted", func(_ context.Context, rng random) error {
		handle := rng.IntN(handleCount)
		for !watchedHandles.has(handle) {
			handle = rng.IntN(handleCount)
		}
		d.publish(d.producer, event{handle: handle, branches: allBranches &^ setOf(endBranch), corrupt: true})
		return nil
	}}
	withhold := fault{"event withheld", func(_ context.Context, rng random) error { d.withhold(rng.IntN(handleCount)); return nil }}
	return []fault{corrupt, corrupt, withhold, withhold, {"device upgraded", func(_ context.Context, rng random) error {
		return d.upgrade(deadline, rng, rng.IntN(fixedDevices))
	}}}
}

// upgrade locks a device as NCMP does for new modules, and makes it READY with other data.
func (d *deployment) upgrade(ctx context.Context, rng random, handle int) error {
	enter := func(old, next string) error {
		record := harness.LifecycleEvent(d.lifecycle(), "update", fmt.Sprintf("CH-%d", handle), alternateID(handle, firstPlacement(handle)))
		record.Value = bytes.Replace(record.Value, []byte(`"newValues":{`),
			fmt.Appendf(nil, `"oldValues":{"cmHandleState":%q},"newValues":{"cmHandleState":%q,`, old, next), 1)
		return d.producer.ProduceSync(ctx, record).FirstErr()
	}
	if err := enter("READY", "LOCKED"); err != nil {
		return err
	}
	if err := d.replaceData(handle, rng.data(hasSchema(handle))); err != nil {
		return err
	}
	return enter("LOCKED", "READY")
}
