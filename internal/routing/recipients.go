package routing

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/difference"
	"github.com/cmrelay/cmrelay/internal/yang/fdn"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// Device is all that the tables say of a cm-handle at one instant, for its owner.
type Device struct {
	AlternateID string
	Model       schema.Model
	// State is NCMP's cmHandleState, or empty. Upgraded changes once with each upgrade of the device's modules.
	State    string
	Upgraded int64
	// ModulesUnread is set after an upgrade, until Model is the new one. Only a deployment with NCMP's URL can count on that.
	ModulesUnread bool
	Epochs
	// Recipients has the clients that get notices or snapshots of it, sorted by name. Many devices share it.
	Recipients []*Recipient
	// Requests has, by subscription, the number of the latest request for the device's snapshot that isn't served.
	Requests map[string]int64
	// PartitionRequests are those that name partitions of a client's topic. Requests lacks them.
	PartitionRequests []PartitionRequest
}

// PartitionRequest has, by partition, the number of a subscription's latest request that isn't served.
type PartitionRequest struct {
	Client, Subscription string
	Numbers              map[int32]int64
}

// Epochs number a device's trees.
type Epochs struct {
	// Epoch is the present one, or 0 if the device has no tree.
	Epoch int64
	// Early is the epoch while the device has a synced client, and its data sync is yet to be turned on. It is negative.
	Early int64
	// Since is when an earlier device with this cm-handle was deleted, in Unix milliseconds, or 0.
	Since int64
}

// Recipient is what one client subscribes to on a device.
type Recipient struct {
	Client            string
	Synced, OldValues bool
	// Subscriptions lists them all, and Notified those with notices. Both are sorted.
	Subscriptions, Notified []string
	// Scopes and Grant are as difference.NewPart takes them. Digest is the same wherever they are, on every replica.
	Scopes []difference.Scope
	Grant  []string
	Digest uint64

	asking []*registered
}

// Recipient finds a client among the device's, or gives nil.
func (d Device) Recipient(client string) *Recipient {
	if i, found := slices.BinarySearchFunc(d.Recipients, client, func(r *Recipient, name string) int { return strings.Compare(r.Client, name) }); found {
		return d.Recipients[i]
	}
	return nil
}

// Device describes a cm-handle. Another device's alternate id has no recipients.
func (s *Streams) Device(handle string) (described Device) {
	s.all.withRoutes(handle, func(d *device, named, everywhere *joined) {
		if d != nil && d.handle != handle {
			return
		}
		if described.Model = (schema.Model{Schema: s.all.schemaOf(d), ListKeys: s.all.keys}); d != nil {
			described.AlternateID, described.State = d.AlternateID, d.kind.Value().state
			described.Upgraded, described.ModulesUnread = d.Upgraded, d.modulesUnread
		}
		if s.all.devices.deleted[handle] == nil {
			described.Recipients = s.recipients(handle, d, named, everywhere)
		} else { // Other cm-handles may share its routes.
			described.Recipients = s.gather(handle, nil, named.streamed)
		}
		if Cacheable(handle) {
			described.Epochs = s.all.epochs(handle, d, len(named.synced)+len(everywhere.synced) > 0)
		}
		for _, recipient := range described.Recipients {
			for _, r := range recipient.asking {
				if numbers := r.sync.Snapshots.ByPartition(); numbers != nil {
					described.PartitionRequests = append(described.PartitionRequests, PartitionRequest{r.Client, r.ID, numbers})
				}
				if number := r.requested(handle, d, recipient.Synced); number != 0 {
					if described.Requests == nil {
						described.Requests = map[string]int64{}
					}
					described.Requests[r.ID] = number
				}
			}
		}
	})
	return described
}

// Cacheable reports whether an event's key can name a device that has a tree.
func Cacheable(handle string) bool {
	return handle != "" && handle != subscription.AnyTarget && len(handle) <= inventory.MaxHandleBytes && utf8.ValidString(handle)
}

// epochs grow each time that data sync is turned on, and each time that the cm-handle is registered again. So a tree
// ends with its device.
func (s *Subscriptions) epochs(handle string, d *device, synced bool) Epochs {
	var since int64
	if d != nil {
		since = d.PredecessorDeleted
	} else if s.devices.deleted[handle] != nil {
		return Epochs{}
	}
	epochs := Epochs{Early: -1 - since, Since: since}
	if on := s.synced[handle]; on != 0 {
		epochs.Epoch = on + since
	} else if synced {
		epochs.Epoch = epochs.Early
	}
	return epochs
}

// sharedRecipients is a route's recipients, for the route to "*" with which they were worked out.
type sharedRecipients struct {
	everywhere *joined
	list       []*Recipient
}

func (s *Streams) recipients(handle string, d *device, named, everywhere *joined) []*Recipient {
	if len(named.streamed)+len(everywhere.streamed) == 0 {
		return nil
	}
	if known := named.recipients.Load(); known != nil && known.everywhere == everywhere {
		return known.list
	}
	list := s.gather(handle, d, slices.Concat(named.streamed, everywhere.streamed))
	if !named.depends.onKeys { // Otherwise the filters have keys of this device's alternate id.
		named.recipients.Store(&sharedRecipients{everywhere, list})
	}
	return list
}

// Recipient is what any client subscribes to on a cm-handle, which may be nothing.
func (s *Streams) Recipient(handle, client string) *Recipient {
	s.all.mu.RLock()
	defer s.all.mu.RUnlock()
	if d := s.all.devices.find(handle); d == nil || d.handle == handle {
		for _, r := range s.gather(handle, d, []string{client}) {
			return r
		}
	}
	return &Recipient{Client: client}
}

// gather works out what some clients subscribe to on a cm-handle. "*" takes no device that was deleted.
func (s *Streams) gather(handle string, d *device, clients []string) []*Recipient {
	var steps fdn.FDN
	if d != nil {
		steps = fdn.Parse(d.AlternateID)
	}
	type taking struct {
		use
		steps fdn.FDN
	}
	var all []taking
	for _, u := range s.all.uses(handle, d) {
		all = append(all, taking{u, steps})
	}
	if s.all.devices.deleted[handle] == nil {
		for _, u := range s.all.uses(subscription.AnyTarget, nil) {
			all = append(all, taking{u, nil})
		}
	}
	slices.SortFunc(all, func(a, b taking) int { return cmp.Or(cmp.Compare(a.Client, b.Client), cmp.Compare(a.ID, b.ID)) })
	var list []*Recipient
	for _, u := range all {
		if !slices.Contains(clients, u.Client) {
			continue
		}
		if len(list) == 0 || list[len(list)-1].Client != u.Client {
			list = append(list, &Recipient{Client: u.Client})
		}
		list[len(list)-1].add(u.use, u.steps)
	}
	for _, r := range list {
		if g := s.all.grants.byClient[r.Client]; g != nil && g.cuts {
			network, _ := g.terms.networkFilters(0, steps, fdn.AnyTargets)
			r.Grant = slices.Concat(g.terms.filters[0], network)
		}
		r.digest()
	}
	return list
}

func (r *Recipient) add(u use, steps fdn.FDN) {
	if len(r.Subscriptions) == 0 || r.Subscriptions[len(r.Subscriptions)-1] != u.ID {
		r.Subscriptions = append(r.Subscriptions, u.ID)
		r.Synced, r.OldValues = r.Synced || u.options.SyncOnStart, r.OldValues || u.options.OldValues
		if u.options.Notified() {
			r.Notified = append(r.Notified, u.ID)
		}
		if u.sync.Pending() {
			r.asking = append(r.asking, u.registered)
		}
	}
	if u.startsAtDevice(steps) {
		r.Scopes = append(r.Scopes, difference.Scope{Filters: u.filters[u.scope], Excluded: u.options.ExcludedOperations})
	}
	if network, _ := u.networkFilters(u.scope, steps, fdn.AnyTargets); len(network) > 0 {
		r.Scopes = append(r.Scopes, difference.Scope{Filters: network, Excluded: u.options.ExcludedOperations})
	}
}

// digest leaves out order and repeats, so that it changes only if the client's part may have.
func (r *Recipient) digest() {
	var lines []string
	for _, scope := range r.Scopes {
		excluded := slices.Sorted(slices.Values(scope.Excluded))
		if len(scope.Filters) == 0 {
			lines = append(lines, fmt.Sprintf("%q%q", "/", excluded))
		}
		for _, filter := range scope.Filters {
			lines = append(lines, fmt.Sprintf("%q%q", filter, excluded))
		}
	}
	slices.Sort(lines)
	sum := fnv.New64a()
	fmt.Fprintf(sum, "%s%q", slices.Compact(lines), slices.Sorted(slices.Values(r.Grant)))
	r.Digest = sum.Sum64()
}

// requested is the number of the subscription's latest request for a device's snapshot, or 0. A synced client gets
// snapshots in place of a replay.
func (r *registered) requested(handle string, d *device, synced bool) int64 {
	number := max(r.asked[subscription.AnyTarget], r.asked[handle])
	if synced && r.sync.Replay != nil {
		number = max(number, r.sync.Replay.Number)
	}
	if d != nil && len(r.asked) > 0 {
		number = max(number, r.asked[d.AlternateID])
		r.askedIndex.each(d, fdn.Parse(d.AlternateID), func(one *selection) { number = max(number, r.asked[one.target]) })
	}
	return number
}

// indexOf files some targets that belong to no subscription.
func indexOf(targets []string) selections {
	scopes := map[string][]int{}
	for _, target := range targets {
		scopes[target] = nil
	}
	return selectionsOf(new(registered), scopes)
}

// Unsynced lists the cm-handles that some targets of a client take now, and whose data sync is off. It gives up on a
// large inventory, which the devices' owners go through in their own time.
func (s *Streams) Unsynced(client string, targets []string) (handles []string) {
	targets = targets[:min(len(targets), quickLook)]
	s.all.mu.RLock()
	defer s.all.mu.RUnlock()
	for _, target := range targets {
		if d := s.all.devices.find(target); d != nil {
			handles = append(handles, d.handle)
		} else if NamesHandle(target) {
			handles = append(handles, target)
		}
	}
	if filed, all := indexOf(targets), slices.Contains(targets, subscription.AnyTarget); len(s.all.devices.listed) <= quickLook && (all || len(filed) > 0) {
		for _, d := range s.all.devices.listed {
			taken := all
			if filed.each(d.device, fdn.Parse(d.AlternateID), func(*selection) { taken = true }); taken {
				handles = append(handles, d.handle)
			}
		}
	}
	slices.Sort(handles)
	return slices.DeleteFunc(slices.Compact(handles), func(handle string) bool {
		return s.all.synced[handle] != 0 || !s.all.grants.byClient[client].takes(handle, s.all.devices.byHandle[handle])
	})
}
