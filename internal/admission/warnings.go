package admission

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/tables"
	"github.com/cmrelay/cmrelay/tables/tenant"
)

// anyClientsWarning is a Warning that knows of no grant.
func anyClientsWarning(s *routing.Subscriptions, terms subscription.Terms, job *subscription.Job) string {
	var warnings []string
	warn := func(about []string, format string) {
		if len(about) > 0 {
			warnings = append(warnings, fmt.Sprintf(format, fmt.Sprintf("%.200q%s", about[0], andMore(about))))
		}
	}
	if job.Clientless() {
		warnings = append(warnings, "The job's id leads to no client's topic, so its changes are only on the common topic. "+
			"For a topic of its own, create that topic, and a job with the id CLIENT:NAME.")
	}
	patterns, unmatched := targetsToWarnOf(s, terms.Targets(), job != nil)
	warn(patterns, `A "*" in the target %s is no wildcard: use a region, a property such as @site=west, or "*" alone.`)
	warn(unmatched, "No known device matches the target %s: check it against `cmrelay device list`.")
	if job == nil {
		unknown, anyDepth := filtersToWarnOf(s, terms)
		warn(unknown, "No node of the devices' schema matches the filter %s: check it against `cmrelay schema show`.")
		warn(anyDepth, "Without a schema, the filter %s misses the deletion of a node above what it looks for: write the path in full, or add a schema.")
	}
	return strings.Join(warnings, " ")
}

// Warning says why a client's subscription is probably not what it meant, or is empty. job may be nil.
// It says what the client's grant narrows, and nothing of the devices outside it.
func Warning(s *routing.Subscriptions, client string, terms subscription.Terms, job *subscription.Job) string {
	row, registered := s.Registered(client)
	if !registered {
		return anyClientsWarning(s, terms, job)
	}
	var filters, warnings []string
	terms, targets := withinGrantedTargets(s, client, terms, job != nil)
	for _, p := range terms {
		if len(p.Filters) == 0 {
			p.Filters = []string{"/"}
		}
		filters = append(filters, slices.DeleteFunc(slices.Clone(p.Filters), func(filter string) bool { return WithinGrant(row.Grant, filter) })...)
	}
	if len(targets) > 0 {
		warnings = append(warnings, fmt.Sprintf("The target %.200q%s takes only the devices in the client's grant.", targets[0], andMore(targets)))
	}
	if len(filters) > 0 {
		warnings = append(warnings, fmt.Sprintf("The filter %.200q%s takes only the paths in the client's grant.", filters[0], andMore(filters)))
	}
	return strings.TrimSpace(strings.Join(append(warnings, anyClientsWarning(s, terms, job)), " "))
}

// withinGrantedTargets puts "*" for each target that the client's grant narrows, so that no answer depends on a device outside it.
func withinGrantedTargets(s *routing.Subscriptions, client string, terms subscription.Terms, job bool) (within subscription.Terms, narrowed []string) {
	if _, registered := s.Registered(client); !registered {
		return terms, nil
	}
	within = slices.Clone(terms)
	for i, p := range terms {
		within[i].Targets = slices.Clone(p.Targets)
		for j, target := range p.Targets {
			if !s.Allows(client, target) && !s.GrantsRegion(client, target, job) {
				narrowed, within[i].Targets[j] = append(narrowed, target), subscription.AnyTarget
			}
		}
	}
	return within, narrowed
}

// WithinGrant reports whether a filter's text shows that it is inside a grant. A wrong no only costs a warning.
func WithinGrant(grant tenant.Grant, filter string) bool {
	return len(grant.Filters) == 0 || slices.ContainsFunc(grant.Filters, func(granted string) bool {
		rest, found := strings.CutPrefix(filter, strings.TrimSuffix(granted, "/"))
		return found && (rest == "" || rest[0] == '/' || rest[0] == '[') && !strings.Contains(rest, "|")
	})
}

func targetsToWarnOf(s *routing.Subscriptions, targets []string, job bool) (patterns, unmatched []string) {
	// A search holds the tables' lock, and a request must not take longer for a larger inventory.
	looksLeft := 20_000
	for _, target := range targets {
		switch {
		case target == subscription.AnyTarget || s.MatchesDevice(target, job, &looksLeft):
		case !job && looksLikePattern(target):
			patterns = append(patterns, target)
		case job || !routing.NamesHandle(target) || s.DeviceCount() > 0: // Plain ids need no inventory.
			unmatched = append(unmatched, target)
		}
	}
	return patterns, unmatched
}

// looksLikePattern finds a "*" that counts as text. As a whole step of a region, or as [id=*], it is a wildcard.
func looksLikePattern(target string) bool {
	return strings.Contains(target, "*") && strings.Contains(strings.NewReplacer("/*", "", "=*]", "").Replace(target), "*")
}

func filtersToWarnOf(s *routing.Subscriptions, terms subscription.Terms) (unknown, anyDepth []string) {
	type checked struct {
		filter string
		schema *schema.Schema
	}
	results := map[checked]bool{}
	for _, predicate := range terms {
		if len(predicate.Filters) == 0 {
			continue
		}
		schemas := s.SchemasOf(predicate.Targets)
		for _, filter := range predicate.Filters {
			paths, _ := path.ParseFilter(filter)
			if schemas[nil] && slices.ContainsFunc(slices.Concat(paths...), func(step path.Step) bool { return step.AnyDepth }) {
				anyDepth = append(anyDepth, filter)
			}
			matches := schemas[nil] || slices.ContainsFunc(paths, s.InNetwork)
			for one := range schemas {
				if _, known := results[checked{filter, one}]; !matches && !known {
					results[checked{filter, one}] = match.CanMatch(filter, schema.Model{Schema: one, ListKeys: s.ListKeys()})
				}
				matches = matches || results[checked{filter, one}]
			}
			if !matches {
				unknown = append(unknown, filter)
			}
		}
	}
	slices.Sort(unknown)
	slices.Sort(anyDepth)
	return slices.Compact(unknown), slices.Compact(anyDepth)
}

func andMore(all []string) string {
	if len(all) == 1 {
		return ""
	}
	return fmt.Sprintf(" (and %d more)", len(all)-1)
}

// warnings is all that an accepting reply warns of.
func (b *Batch) warnings(ctx context.Context, client string, request *subscription.Request, row tables.Registration, judged bool) string {
	var warnings []string
	if request.Kind.HasTerms() {
		warnings = append(warnings, Warning(b.Subscriptions, client, row.Terms, row.Job))
	}
	if request.Kind.HasTerms() && !judged { // An import, or a subscription that exists, is served as it was.
		warnings = append(warnings, needsSync(b.Subscriptions, client, *request))
	}
	if request.Options.SyncOnStart && len(request.Options.ExcludedOperations) > 0 {
		warnings = append(warnings, "With excludedOperations, the changes won't keep the snapshots up to date.")
	}
	if len(request.Partitions) > 0 {
		topic := b.Names.ClientTopic(client)
		found, _ := b.Brokers.Describe(ctx, topic) // Without an answer there is no warning.
		if count, last := found[topic].Partitions(), slices.Max(request.Partitions); count > 0 && int(last) >= count {
			warnings = append(warnings, fmt.Sprintf("The topic %s has no partition %d: its last is %d.", topic, last, count-1))
		}
	}
	if request.Options.Notified() || request.Kind == subscription.Resync {
		if n, err := b.Brokers.Readers(ctx, b.Names.CacheGroup(), b.Names.CacheInput()); err == nil && n == 0 {
			warnings = append(warnings, "No replica has the cache role now. Snapshots, most notices and a synced client's changes wait for one.")
		}
	}
	return strings.Join(slices.DeleteFunc(warnings, func(warning string) bool { return warning == "" }), " ")
}
