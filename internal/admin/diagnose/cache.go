package diagnose

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/settings"
)

// Cache counts the cached devices by state.
type Cache struct {
	device.Summary
	// Uncounted says why some or all devices are missing from the counts.
	Uncounted string `json:"uncounted,omitempty"`
}

// ReadCache asks the devices' owners. It can't fail, because the rest of a report matters most while they don't answer.
func ReadCache(ctx context.Context, cfg settings.Config) (cache Cache) {
	err := admin.Open(cfg, func(d admin.Deployment) (err error) {
		cache.Summary, err = d.CountTrees(ctx)
		return err
	})
	if err != nil {
		cache.Uncounted = err.Error()
	}
	if cache.Devices == nil {
		cache.Devices = map[device.State]int{}
	}
	return cache
}

func (c Cache) String() string {
	synced, stale, unloaded := c.Devices[device.Synced], c.Devices[device.Stale], c.Devices[device.Unloaded]
	if c.Uncounted != "" && synced+stale+unloaded == 0 {
		return "the devices' states are unknown: " + c.Uncounted
	}
	text := fmt.Sprintf("%d synced, %d stale, %d unloaded", synced, stale, unloaded)
	if c.Failing > 0 {
		text += fmt.Sprintf("; the last load of %s failed", count(c.Failing, "device"))
	}
	if c.Uncounted != "" {
		text += "; others may be missing: " + c.Uncounted
	}
	return text
}

// Troubled describes a few of the devices that are stale or fail to load.
func (c Cache) Troubled() (lines []string) {
	for _, handle := range slices.Sorted(maps.Keys(c.Examples)) {
		status := c.Examples[handle]
		text := fmt.Sprintf("%s is %s", handle, status.State)
		if status.State == device.Stale {
			text += fmt.Sprintf(" since %s (%s)", status.Since.Format(time.RFC3339), status.Reason)
		}
		if status.Failure != "" {
			text += ", and its last load failed: " + status.Failure
		}
		lines = append(lines, text)
	}
	return lines
}

// Remedy says what makes a copy of one device right. The tree itself may be synced, if only a client lacks it.
func Remedy(status device.Status, throughNCMP bool) string {
	switch {
	case status.Failure != "":
		return "Mend what NCMP or the plugin reports, and then verify the device."
	case status.State == device.Synced:
		return "The client has yet to get it. See that its topic works and takes large records, and then resync."
	case !throughNCMP:
		return "Load it with cmrelay cache load, or give the replicas --ncmp-url."
	}
	return "Wait for it to be read through NCMP. If that is slow, raise --ncmp-loads."
}

// checkCache finds at most a warning, because the devices' events still flow.
func (d *doctor) checkCache(ctx context.Context) error {
	if d.cached == 0 {
		return nil
	}
	const subject = "cache"
	cache := ReadCache(ctx, d.cfg)
	verdict, remedy := OK, strings.Join(cache.remedies(d.cfg.NCMP.URL != ""), "; ")
	if remedy != "" {
		verdict = Warning
	}
	d.report(subject, verdict, cache.String(), remedy)
	for _, detail := range cache.Troubled() {
		d.report(subject, Warning, detail, "")
	}
	return ctx.Err()
}

// remedies has none for a device that only waits for its first load through NCMP.
func (c Cache) remedies(throughNCMP bool) (remedies []string) {
	if c.Uncounted != "" {
		remedies = append(remedies, "see that a replica with the cache role is ready, and that none runs an earlier release")
	}
	switch stale := c.Devices[device.Stale]; {
	case !throughNCMP && stale+c.Devices[device.Unloaded]+c.Failing > 0:
		remedies = append(remedies, "load each device that isn't synced with `cmrelay cache load`, or give the replicas --ncmp-url")
	case c.Failing > 0:
		remedies = append(remedies, "mend what NCMP or the plugin reports, and `cmrelay cache verify` reads a device again at once")
	case stale > 0:
		remedies = append(remedies, "wait while the replicas read the stale devices again; if that is slow, raise --ncmp-loads")
	}
	return remedies
}
