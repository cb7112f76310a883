package routing

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/fdn"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/match"
)

// sharedJoins bounds how many results of joining are remembered for other cm-handles to share.
const sharedJoins = 4096

// joined is a cm-handle's subscribers, compiled. Many cm-handles may have the same one.
type joined struct {
	route   *match.Route
	depends dependence
	// grantChanges is as of when it was compiled.
	grantChanges uint64
	// synced lists the clients that have syncOnStart here, sorted. streamed has all that get notices or snapshots.
	synced, streamed []string
	// recipients is set when a device's owner first needs it.
	recipients atomic.Pointer[sharedRecipients]
}

// use is one scope of a subscription, on a cm-handle that one of its targets takes.
type use struct {
	*registered
	target string
	scope  int
}

// startsAtDevice reports whether its filters count as they are written. For a device with an FDN, "*" is among the uses
// only for its paths in the network, and a job has no others.
func (u use) startsAtDevice(steps fdn.FDN) bool {
	return steps == nil || u.Job == nil && u.target != subscription.AnyTarget
}

// Device is what matching needs to know of an event's key, which is a cm-handle id or an alternate id.
func (s *Subscriptions) Device(key []byte) match.Device {
	return s.Resolve(key).Device
}

// Resolved is what forwarding needs to know of an event's key.
type Resolved struct {
	match.Device
	// Handle is the cm-handle id, which must not be changed.
	Handle []byte
	// Epoch is 0 unless the device has a tree. Synced lists the clients that get its changes from its owner, sorted.
	Epoch  int64
	Synced []string
}

// Resolve looks up an event's key.
func (s *Subscriptions) Resolve(key []byte) (resolved Resolved) {
	s.withRoutes(jsontree.View(key), func(d *device, named, everywhere *joined) {
		resolved = Resolved{Device: match.Device{Named: named.route, Any: everywhere.route, Schema: s.schemaOf(d)}, Handle: key}
		if d != nil {
			resolved.AlternateID = d.AlternateID
		}
		if named.depends.onKeys {
			resolved.ExactIfRepeated, resolved.Exact = named.depends.onRepeats, s.exactRoute(d)
		}
		if d != nil && d.handle != string(key) {
			resolved.Handle = []byte(d.handle)
		}
		synced := named.synced
		if len(everywhere.synced) > 0 {
			synced = slices.Compact(slices.Sorted(slices.Values(slices.Concat(synced, everywhere.synced))))
		}
		if handle := jsontree.View(resolved.Handle); len(synced)+len(s.synced) > 0 && Cacheable(handle) {
			resolved.Epoch, resolved.Synced = s.epochs(handle, d, len(synced) > 0).Epoch, synced
		}
	})
	return resolved
}

func (s *Subscriptions) exactRoute(d *device) func(fdn.Targets) *match.Route {
	return func(targets fdn.Targets) *match.Route {
		s.mu.RLock()
		defer s.mu.RUnlock()
		steps := fdn.Parse(d.AlternateID)
		return s.compile(s.withGrants(s.usesAt(d.handle, d, steps), steps), steps, targets).route
	}
}

// Route is a cm-handle's subscribers, or nil. Those to every cm-handle are under subscription.AnyTarget.
func (s *Subscriptions) Route(handle []byte) *match.Route {
	return s.Resolve(handle).Named
}

// withRoutes calls use with both of an id's routes, and with s.mu held. It compiles them if no event has needed them yet.
func (s *Subscriptions) withRoutes(id string, use func(d *device, named, everywhere *joined)) {
	s.mu.RLock()
	d := s.devices.find(id)
	if named, everywhere := s.compiledFor(id, d), s.compiledFor(subscription.AnyTarget, nil); named != nil && everywhere != nil {
		defer s.mu.RUnlock()
		use(d, named, everywhere)
		return
	}
	s.mu.RUnlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	d = s.devices.find(id)
	use(d, s.compileFor(id, d), s.compileFor(subscription.AnyTarget, nil))
}

// compiledFor returns nil if the route has yet to be compiled.
func (s *Subscriptions) compiledFor(id string, d *device) (known *joined) {
	if d != nil {
		if d.generation == s.generation {
			known = d.joined
		}
	} else if row, found := s.routes[id]; found || s.namedByGrant(id) {
		known = row.joined
	} else {
		return &s.nobody
	}
	if known != nil && known.grantChanges != s.grants.changes {
		return nil
	}
	return known
}

// namedByGrant reports whether a grant names a cm-handle, which may then have subscribers without a row.
func (s *Subscriptions) namedByGrant(id string) bool {
	return s.grants.selections[indexKey{byTarget, id}] != nil
}

func (s *Subscriptions) compileFor(id string, d *device) *joined {
	if known := s.compiledFor(id, d); known != nil {
		return known
	}
	if d != nil {
		s.parser.Reset()
		steps := fdn.ParseWith(&s.parser, d.AlternateID)
		uses := s.withGrants(s.usesAt(d.handle, d, steps), steps)
		d.joined, d.generation = s.share(signature(uses, steps), func() *joined { return s.compile(uses, steps, fdn.PlainTargets) }), s.generation
		return d.joined
	}
	// Without a device, the row alone decides, and needs no decoding if another cm-handle has the same.
	row := s.routes[id]
	key, uses := jsontree.View(row.stored), sync.OnceValue(func() []use { return s.withGrants(s.uses(id, nil), nil) })
	if len(row.own) > 0 || s.namedByGrant(id) {
		key = signature(uses(), nil)
	}
	row.joined = s.share(key, func() *joined { return s.compile(uses(), nil, fdn.PlainTargets) })
	s.routes[strings.Clone(id)] = row
	return row.joined
}

func (s *Subscriptions) share(key string, compile func() *joined) *joined {
	result := s.shared[key]
	if result == nil {
		if result = compile(); len(s.shared) < sharedJoins {
			s.shared[key] = result
		}
	}
	return result
}

// signature is equal for devices whose routes are. It starts with a byte that no stored row does.
func signature(uses []use, steps fdn.FDN) string {
	key := strconv.AppendBool([]byte{0}, steps == nil)
	for _, u := range uses {
		filters, _ := u.networkFilters(u.scope, steps, fdn.PlainTargets)
		for _, n := range [...]int{u.number, u.scope, len(filters)} {
			key = binary.AppendUvarint(key, uint64(n))
		}
		key = strconv.AppendBool(key, u.target == subscription.AnyTarget)
		for _, filter := range filters {
			key = append(append(key, filter...), 0)
		}
	}
	return string(key)
}

func (s *Subscriptions) compile(uses []use, steps fdn.FDN, targets fdn.Targets) *joined {
	result := joined{grantChanges: s.grants.changes}
	var entries []match.Entry
	for _, u := range uses {
		if u.Client == "" {
			continue
		}
		if u.options.SyncOnStart {
			result.synced = append(result.synced, u.Client)
		}
		if u.streamed() && !slices.Contains(result.streamed, u.Client) {
			result.streamed = append(result.streamed, u.Client)
		}
		if u.startsAtDevice(steps) {
			entries = append(entries, match.Entry{Client: u.Client, Subscription: u.ID, Scope: u.scopes[u.scope], Role: s.roleOf(u)})
		}
		filters, depends := u.networkFilters(u.scope, steps, targets)
		if len(filters) == 0 {
			continue
		}
		if scope, err := s.compiler.ScopeWithout(filters, u.excluded); err == nil { // They are made of steps that were read before.
			entries = append(entries, match.Entry{Client: u.Client, Subscription: u.ID, Scope: scope, Role: s.roleOf(u)})
			result.depends.add(depends)
		}
	}
	slices.Sort(result.synced)
	result.route, result.synced = s.compiler.Route(entries), slices.Compact(result.synced)
	return &result
}

// uses lists what takes a cm-handle, whose device may be nil. Of the target "*", it has only what may depend on the device.
func (s *Subscriptions) uses(handle string, d *device) []use {
	if d == nil {
		return s.withinGrants(s.named(handle, nil), handle, nil, nil)
	}
	return s.usesAt(handle, d, fdn.Parse(d.AlternateID))
}

func (s *Subscriptions) usesAt(handle string, d *device, steps fdn.FDN) []use {
	uses := s.named(handle, nil)
	if steps == nil && d.AlternateID != "" && d.AlternateID != handle { // No region can name this alternate id.
		uses = s.named(d.AlternateID, uses)
	}
	s.selections.each(d, steps, func(one *selection) {
		for _, scope := range one.scopes {
			uses = append(uses, use{one.registered, one.target, scope})
		}
	})
	return s.withinGrants(uses, handle, d, steps)
}
