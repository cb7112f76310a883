package diagnose

import (
	"context"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/cmrelay/cmrelay/internal/routing"
)

// checkLifecycle finds at most a warning, because a replica works without the topic.
func (d *doctor) checkLifecycle(ctx context.Context) error {
	if d.cfg.Names.Lifecycle == "" {
		return nil
	}
	findings, err := d.judge(ctx, []need{{topic: d.cfg.Names.Lifecycle, operations: []kadm.ACLOperation{kadm.OpRead}, remedy: "create it"}})
	for _, f := range findings {
		if f.Verdict == Fault {
			f.Verdict, f.Detail, f.Remedy = Warning, f.Detail+", so no lifecycle event reaches the inventory", f.Remedy+"; or set --lifecycle-topic to empty"
		}
		d.findings = append(d.findings, f)
	}
	return err
}

func (d *doctor) checkInventory(subscriptions *routing.Subscriptions) {
	if devices := subscriptions.DeviceCount(); devices > 0 || !subscriptions.FollowsInventory() {
		d.report("inventory", OK, count(devices, "device"), "")
		return
	}
	d.report("inventory", Warning, "it is empty, so the subscriptions to regions, properties and data jobs take nothing",
		"run `cmrelay device import`, or give the replicas --ncmp-url")
}
