package tables

import (
	"cmp"
	"hash/fnv"
	"slices"

	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/tenant"
)

const (
	// A registered client's subscription enters the routes table only within these bounds. Each entry rewrites its whole
	// row, and the other clients' replies would wait for that.
	routedTargets  = 1_000
	routedRowBytes = 4 << 10
)

// Admission checks requests against what their clients may have. It serves one batch of the registry, before which the
// tables must be read to their ends. It adds the rows of that batch, so its counts are exact under any backlog.
type Admission struct {
	all     *Subscriptions
	written map[string]*registered // by id
}

// NewAdmission starts a batch.
func (s *Subscriptions) NewAdmission() *Admission { return &Admission{s, map[string]*registered{}} }

// Wrote notes a row of this batch.
func (a *Admission) Wrote(id string, row Registration) {
	r := &registered{}
	if r.live = row.Live && !row.Job.Clientless(); r.live {
		r.Client, _ = subscription.ClientOf(id)
		r.measure(row.Terms)
	}
	a.written[id] = r
}

// Prepare notes in an input what its row must know of the client, and of the routes table.
func (a *Admission) Prepare(input *RegistryInput) {
	request := input.Request
	if !request.Kind.HasTerms() {
		return
	}
	client, _ := subscription.ClientOf(request.ID)
	if _, input.granted = a.all.Registered(client); !input.granted {
		input.unrouted = a.all.CheckRoom(request.Terms) != nil
		return
	}
	targets := request.Terms.Targets()
	input.unrouted = len(targets) > routedTargets || slices.ContainsFunc(targets, func(target string) bool {
		return len(routesRows{a.all}.Get(target)) > routedRowBytes
	})
}

// Unrouted reports whether Prepare has found no room for the request in the routes table.
func (i RegistryInput) Unrouted() bool { return i.unrouted }

// Check refuses terms that name a device outside the client's grant, or that go past a quota or a limit.
func (a *Admission) Check(client string, request subscription.Request) *subscription.Refusal {
	s, targets := a.all, request.Terms.Targets()
	for _, target := range targets {
		// Only an id is refused. An FDN may be a region's, and to tell the two apart would show which devices exist.
		if request.Job == nil && namesHandle(target) && !s.Allows(client, target) {
			return subscription.Refuse(subscription.Forbidden, "The client's grant has no device %.200q: leave it out, or ask for a wider grant.", target)
		}
	}
	var next registered
	next.measure(request.Terms)
	row, _ := s.Registered(client)

	s.mu.RLock()
	defer s.mu.RUnlock()
	before := s.usage[client]
	for id, r := range a.written {
		if old := s.byClient[client][id]; old != nil {
			before = before.Add(old.usage(), -1)
		}
		if r.live && r.Client == client {
			before = before.Add(r.usage(), +1)
		}
	}
	after := before.Add(next.usage(), +1)
	if old := cmp.Or(a.written[request.ID], s.registry[request.ID]); old != nil && old.live {
		after = after.Add(old.usage(), -1)
	}
	if refusal := row.Quotas.Check(before, after); refusal != nil || after.Subscriptions <= maxSubscribers {
		return refusal
	}
	return a.checkTargets(client, request.ID, targets)
}

// checkTargets refuses a target on which a client's other subscriptions are at the limit. s.mu is held.
func (a *Admission) checkTargets(client, id string, targets []string) *subscription.Refusal {
	counts := map[uint64]int{}
	for _, target := range targets {
		counts[hashTarget(target)] = 0
	}
	count := func(r *registered) {
		for _, hash := range r.targets {
			if n, asked := counts[hash]; asked {
				counts[hash] = n + 1
			}
		}
	}
	for other, r := range a.all.byClient[client] {
		if other != id && a.written[other] == nil {
			count(r)
		}
	}
	for other, r := range a.written {
		if other != id && r.Client == client {
			count(r)
		}
	}
	for _, target := range targets {
		if counts[hashTarget(target)] >= maxSubscribers {
			return subscription.Refuse(subscription.TooLarge,
				"The client has the most subscriptions that it can have on the cm-handle %.200q, %d: delete or merge some.", target, maxSubscribers)
		}
	}
	return nil
}

// hashTarget stands for a target in far less memory. Two that collide only count together.
func hashTarget(target string) uint64 {
	sum := fnv.New64a()
	sum.Write([]byte(target))
	return sum.Sum64()
}

// measure notes what counts towards the quotas, and gives the terms' scopes.
func (r *registered) measure(terms subscription.Terms) (filters [][]string, targets map[string][]int) {
	filters, targets = terms.Scopes()
	r.TargetCount, r.targets = len(targets), make([]uint64, 0, len(targets))
	for target := range targets {
		r.targets = append(r.targets, hashTarget(target))
	}
	for _, list := range filters {
		r.EveryPath, r.FilterCount = r.EveryPath || len(list) == 0, r.FilterCount+len(list)
	}
	return filters, targets
}

func (r *registered) usage() tenant.Usage {
	return tenant.Usage{Subscriptions: 1, Targets: r.TargetCount, Filters: r.FilterCount}
}

// Usage gives what a client's subscriptions count towards its quotas.
func (s *Subscriptions) Usage(client string) tenant.Usage {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.usage[client]
}
