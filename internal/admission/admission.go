// Package admission decides what a client may subscribe to, by its grant, its quotas and the tables' limits. It also
// words the warnings of a reply.
package admission

import (
	"maps"
	"slices"

	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables"
	"github.com/cmrelay/cmrelay/tables/tenant"
)

const (
	// A registered client's subscription shares its cm-handles' records only within these bounds. Each entry there rewrites
	// the whole record, and the other clients' replies would wait for that.
	sharingTargets  = 1_000
	sharingRowBytes = 4 << 10
)

// Batch serves one batch of the registry, before which the tables must be read to their ends. It adds the rows of that
// batch, so its counts are exact under any backlog.
type Batch struct {
	all     *routing.Subscriptions
	written map[string]written // by id
}

// written has no client if the row has no live subscription of one.
type written struct {
	client string
	routing.Size
}

// NewBatch starts a batch.
func NewBatch(all *routing.Subscriptions) *Batch { return &Batch{all, map[string]written{}} }

// Wrote notes a row of this batch.
func (b *Batch) Wrote(id string, row tables.Registration) {
	var w written
	if row.Live && !row.Job.Clientless() {
		w.client, _ = subscription.ClientOf(id)
		w.Size = routing.SizeOf(row.Terms)
	}
	b.written[id] = w
}

// Prepare notes in an input what its row must know of the client, and of the routes table.
func (b *Batch) Prepare(input *tables.RegistryInput) {
	request := input.Request
	if !request.Kind.HasTerms() {
		return
	}
	client, _ := subscription.ClientOf(request.ID)
	targets := request.Terms.Targets()
	if _, input.Granted = b.all.Registered(client); !input.Granted {
		input.OwnRecords = full(b.all, targets)
		return
	}
	input.OwnRecords = len(targets) > sharingTargets || slices.ContainsFunc(targets, func(target string) bool {
		return len(b.all.RoutesRow(target)) > sharingRowBytes
	})
}

// Check refuses terms that name a device outside the client's grant, or that go past a quota or a limit.
func (b *Batch) Check(client string, request subscription.Request) *subscription.Refusal {
	targets := request.Terms.Targets()
	for _, target := range targets {
		// Only an id is refused. An FDN may be a region's, and to tell the two apart would show which devices exist.
		if request.Job == nil && routing.NamesHandle(target) && !b.all.Allows(client, target) {
			return subscription.Refuse(subscription.Forbidden, "The client's grant has no device %.200q: leave it out, or ask for a wider grant.", target)
		}
	}
	row, _ := b.all.Registered(client)
	after := b.usage(client, request.ID).Add(routing.SizeOf(request.Terms).Usage, +1)
	if refusal := row.Quotas.Check(b.usage(client, ""), after); refusal != nil || after.Subscriptions <= maxSubscribers {
		return refusal
	}
	return b.checkTargets(client, request.ID, targets)
}

// usage is a client's, with the rows of this batch, and without the subscription that has an id.
func (b *Batch) usage(client, without string) tenant.Usage {
	ids := slices.Collect(maps.Keys(b.written))
	if _, found := b.written[without]; !found {
		ids = append(ids, without)
	}
	usage := b.all.Usage(client, ids...)
	for id, w := range b.written {
		if w.client == client && id != without {
			usage = usage.Add(w.Usage, +1)
		}
	}
	return usage
}

// checkTargets refuses a target on which a client's other subscriptions are at the limit.
func (b *Batch) checkTargets(client, id string, targets []string) *subscription.Refusal {
	others := b.all.Sizes(client)
	for other, w := range b.written {
		if delete(others, other); w.client == client {
			others[other] = w.Size
		}
	}
	delete(others, id)
	counts := map[uint64]int{}
	for _, target := range targets {
		counts[routing.HashTarget(target)] = 0
	}
	for _, size := range others {
		for _, hash := range size.Hashes {
			if n, asked := counts[hash]; asked {
				counts[hash] = n + 1
			}
		}
	}
	for _, target := range targets {
		if counts[routing.HashTarget(target)] >= maxSubscribers {
			return subscription.Refuse(subscription.TooLarge,
				"The client has the most subscriptions that it can have on the cm-handle %.200q, %d: delete or merge some.", target, maxSubscribers)
		}
	}
	return nil
}
