package pages

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/admin/diagnose"
	"github.com/cmrelay/cmrelay/internal/device"
)

const (
	// freshCopy is how old a copy's time may be for the page to show it as good.
	freshCopy      = 30 * time.Second
	shownConsumers = 5
)

// clientCopy says whether what a client holds can be trusted.
type clientCopy struct {
	// Synced is set if any of the subscriptions in question has syncOnStart. Only then is the rest of the state asked for.
	Synced bool
	admin.CopyState
	Err            error
	Missing, Stale int
	Unsure         []unsureDevice
	MoreUnsure     steps

	Consumers     []diagnose.Consumer
	MoreConsumers int
	ConsumersErr  error
}

type unsureDevice struct {
	Handle string
	device.Status
	Remedy string
}

// copyOf takes an id to narrow it to one subscription.
func (s *Site) copyOf(v *visit, client, id string) (c clientCopy) {
	scope := device.Scope{Client: client, Subscription: id, After: v.id("unsure-after")}
	consumers := s.consumers.of(client)
	consumers.refresh() // Both are asked at once, so that the page waits only once.
	if c.Synced = len(scope.Subscriptions(v.tables.Streams())) > 0; c.Synced {
		c.CopyState, c.Err = s.copies.of(scope).latest()
	}
	c.Missing, c.Stale = c.Devices[device.Unloaded], c.Devices[device.Stale]
	var next string
	for _, handle := range slices.Sorted(maps.Keys(c.Examples)) {
		c.Unsure = append(c.Unsure, unsureDevice{handle, c.Examples[handle], diagnose.Remedy(c.Examples[handle], s.cfg.NCMP.URL != "")})
	}
	if n := len(c.Unsure); n == device.CopyExamples && n < c.Missing+c.Stale {
		next = c.Unsure[n-1].Handle
	}
	c.MoreUnsure = v.steps("unsure-after", next, "#copy")
	all, err := consumers.latest()
	c.Consumers, c.MoreConsumers, c.ConsumersErr = all[:min(shownConsumers, len(all))], max(0, len(all)-shownConsumers), err
	return c
}

// Verdict sums the copy up in a word or two.
func (c clientCopy) Verdict() string {
	switch {
	case c.Syncing:
		return "syncing"
	case c.Missing+c.Stale > 0:
		return "not synced"
	case c.Err == nil && c.Copy.Owed > 0:
		return "catching up"
	case c.Err != nil || c.Copy.AsOf.IsZero():
		return "unknown"
	}
	return "synced"
}

// Tone is the verdict's colour. What isn't known to hold now has none.
func (c clientCopy) Tone() string {
	switch verdict := c.Verdict(); {
	case verdict == "synced" && time.Since(c.Copy.AsOf) < freshCopy:
		return "good"
	case verdict == "synced" || verdict == "unknown":
		return ""
	}
	return "warn"
}

func (s *Site) readCopy(ctx context.Context, scope device.Scope) (admin.CopyState, error) {
	d, err := s.replica.Deployment(ctx)
	if err != nil {
		return admin.CopyState{}, err
	}
	return d.Copy(ctx, scope)
}

func (s *Site) readConsumers(ctx context.Context, client string) ([]diagnose.Consumer, error) {
	d, err := s.replica.Deployment(ctx)
	if err != nil {
		return nil, err
	}
	return diagnose.Consumers(ctx, d.Cluster, d.Names.ClientTopic(client))
}
