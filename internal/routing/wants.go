package routing

import (
	"cmp"
	"hash/crc32"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/onap/plugins"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/fdn"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// wants is a plugins.World. It has an index of its own, made of the registry's terms.
type wants struct {
	*Plugins
	offset     int64 // of the registry, when it was last compared
	byID       map[string]*wantedSubscription
	byTarget   map[string][]*wantedScope
	selections selections
}

type wantedSubscription struct {
	*registered
	targets      []string
	dataSelector string
	requested    int64
	kind         subscription.Kind // of the request that set the terms
	replyTo      string
	grant        *grant
}

func (w *wantedSubscription) followsInventory() bool { return w.Everywhere || len(w.selections) > 0 }

type wantedScope struct {
	*wantedSubscription
	datastore string
	filters   []plugins.Filter
	// A synced subscription has its filters as text, and widened by the ID of a schema.
	texts   []string
	widened map[string][]plugins.Filter
}

func (p *Plugins) newWants() *wants {
	return &wants{
		Plugins: p, offset: -1, byID: map[string]*wantedSubscription{},
		byTarget: map[string][]*wantedScope{}, selections: selections{},
	}
}

func (w *wants) add(r *registered) *wantedSubscription {
	row := r.row()
	one := &wantedSubscription{registered: r, targets: row.Terms.Targets(), requested: row.Changed.UnixMilli(), kind: subscription.Create}
	if one.grant = w.grantOf(r); row.OwnTopics {
		one.replyTo = r.Client
	}
	if row.Modified != 0 {
		one.kind = subscription.Modify
	}
	if w.Format == plugins.DataJob {
		one.dataSelector = plugins.DataSelectorOf(cmp.Or(row.Job, &subscription.Job{}).DataSelector)
	}
	read := map[string]plugins.Filter{}
	for _, predicate := range row.Terms {
		scope := &wantedScope{wantedSubscription: one}
		if w.Format == plugins.Predicates {
			scope.datastore = cmp.Or(predicate.Datastore, subscription.Operational)
		}
		if len(predicate.Filters) == 0 {
			predicate.Filters = []string{"/"}
		}
		if row.Options.SyncOnStart {
			scope.texts, scope.widened = predicate.Filters, map[string][]plugins.Filter{}
		}
		for _, text := range predicate.Filters {
			if _, found := read[text]; !found {
				read[text] = plugins.NewFilter(text, row.Job != nil)
			}
			scope.filters = append(scope.filters, read[text])
		}
		for _, target := range predicate.Targets {
			w.byTarget[target] = append(w.byTarget[target], scope)
		}
	}
	w.byID[r.ID] = one
	w.selections.add(r.selections)
	return one
}

// askedFor gives what a device's plugin must send for the scope. The device's schema may be nil.
func (s *wantedScope) askedFor(in *schema.Schema) []plugins.Filter {
	if !s.options.SyncOnStart {
		return s.filters
	}
	id := schema.Model{Schema: in}.ID()
	if s.widened[id] == nil {
		for _, text := range s.texts {
			for _, wider := range plugins.Widen(text, in) {
				s.widened[id] = append(s.widened[id], plugins.NewFilter(wider, false))
			}
		}
	}
	return s.widened[id]
}

func (w *wants) grantOf(r *registered) *grant {
	w.subscriptions.mu.RLock()
	defer w.subscriptions.mu.RUnlock()
	return w.subscriptions.grants.of(r)
}

func (w *wants) remove(one *wantedSubscription) {
	for _, target := range one.targets {
		if w.byTarget[target] = slices.DeleteFunc(w.byTarget[target], func(s *wantedScope) bool { return s.wantedSubscription == one }); len(w.byTarget[target]) == 0 {
			delete(w.byTarget, target)
		}
	}
	delete(w.byID, one.ID)
	w.selections.remove(one.registered)
}

func (w *wants) Subscriptions() []string { return slices.Sorted(maps.Keys(w.byID)) }

func (w *wants) Update(id string) (reply subscription.Reply, work int) {
	// So many devices are passed over in the time that one target takes.
	const devicesPerTarget = 5
	one := w.byID[id]
	if one == nil {
		return reply, 0
	}
	if work = len(one.targets); one.followsInventory() {
		work += w.Table.UnsettledCount() / devicesPerTarget
	}
	return subscription.Reply{Kind: one.kind, ID: id, Update: true, AsOf: one.requested, Client: one.replyTo}, work
}

func (w *wants) Private(handle string) inventory.Properties {
	_, facts, _ := w.subscriptions.Facts(handle)
	return facts.Private
}

func (w *wants) Changed(all bool) []string {
	var changed []*wantedSubscription
	if offset := w.RegistryOffset(); offset != w.offset {
		w.offset = offset
		w.subscriptions.mu.RLock()
		registry := maps.Clone(w.subscriptions.registry)
		w.subscriptions.mu.RUnlock()
		for id, one := range w.byID {
			if registry[id] != one.registered || w.grantOf(one.registered) != one.grant {
				w.remove(one)
				changed = append(changed, one)
			}
		}
		for id, r := range registry {
			if r.live && w.byID[id] == nil {
				changed = append(changed, w.add(r))
			}
		}
	}
	if all {
		changed = slices.Collect(maps.Values(w.byID))
	}
	return slices.Sorted(w.candidates(changed, w.allDevices))
}

// candidates yields the cm-handles that some subscriptions take, and maybe others. It goes through the devices only
// if one of them follows the inventory.
func (w *wants) candidates(some []*wantedSubscription, devices iter.Seq2[string, inventory.Facts]) iter.Seq[string] {
	return func(yield func(string) bool) {
		everywhere, keys := false, map[indexKey]bool{}
		for _, one := range some {
			for _, target := range one.targets {
				if !yield(w.subscriptions.Handle(target)) {
					return
				}
			}
			everywhere = everywhere || one.Everywhere
			for at := range one.selections {
				keys[at] = true
			}
		}
		if !everywhere && len(keys) == 0 {
			return
		}
		for handle, facts := range devices {
			if (everywhere || mayLieIn(keys, facts)) && !yield(handle) {
				return
			}
		}
	}
}

// mayLieIn is much quicker than reading the alternate id, which most devices have in the one spelling anyway.
func mayLieIn(keys map[indexKey]bool, facts inventory.Facts) bool {
	for name, value := range facts.Properties.All() {
		if keys[indexKey{withProperty, propertyTarget(name, value)}] {
			return true
		}
	}
	spelled := facts.AlternateID
	if !strings.HasPrefix(spelled, "/") || strings.HasSuffix(spelled, "/") || strings.ContainsFunc(spelled, needsReading) {
		spelled = Spelling(spelled)
	}
	for region := range fdn.Prefixes(spelled) {
		if keys[indexKey{inRegion, region}] {
			return true
		}
	}
	return keys[indexKey{atFDN, spelled}]
}

func needsReading(c rune) bool {
	return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '/' && c != '=' && c != '-' && c != '_' && c != '.'
}

func (w *wants) Wants(handle string) (all []plugins.Want) {
	s := w.subscriptions
	s.mu.RLock()
	d, gone := s.devices.find(handle), s.devices.deleted[handle] != nil
	in := s.schemaOf(d)
	s.mu.RUnlock()
	// A cm-handle that the inventory lacks may still be real, but not one that was deleted or is another's alternate id.
	if gone || d != nil && d.handle != handle || d == nil && !NamesHandle(handle) {
		return nil
	}
	type taking struct {
		target string
		job    bool
	}
	var facts inventory.Facts
	var steps fdn.FDN
	targets := map[taking]struct{}{{target: handle}: {}}
	if d != nil {
		facts, steps = d.facts(), fdn.Parse(d.AlternateID)
		if targets[taking{target: subscription.AnyTarget}] = struct{}{}; steps == nil && d.AlternateID != "" {
			targets[taking{target: d.AlternateID}] = struct{}{}
		}
		w.selections.each(d, steps, func(one *selection) { targets[taking{one.target, one.Job != nil}] = struct{}{} })
	}
	want := plugins.Want{Flow: plugins.Flow{Handle: handle, Plugin: cmp.Or(facts.Plugin, w.lone)}, Private: crc32.ChecksumIEEE([]byte(facts.Private))}
	for t := range targets {
		for _, scope := range w.byTarget[t.target] {
			if t.job != (scope.Job != nil) || !scope.grant.takes(handle, d) {
				continue
			}
			want.Subscription, want.Target, want.Datastore = scope.ID, t.target, scope.datastore
			want.DataSelector, want.Requested = scope.dataSelector, scope.requested
			for _, filter := range scope.askedFor(in) {
				filter.Spell(w.Format, steps, func(text string, relative bool) {
					want.Filter, want.Relative = text, relative
					all = append(all, want)
				})
			}
		}
	}
	return all
}
