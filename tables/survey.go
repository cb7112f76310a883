package tables

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"

	"github.com/cmrelay/cmrelay/internal/follow"
	"github.com/cmrelay/cmrelay/internal/stream"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/fdn"
)

// Revision changes with any subscription that has notices or has asked for a resync. With a client, only its own count.
func (s *Streams) Revision(client string) (revision uint64) {
	s.all.mu.RLock()
	defer s.all.mu.RUnlock()
	if client == "" {
		return s.revision
	} else if c := s.clients[client]; c != nil && len(c.subscriptions) > 0 {
		return c.revision
	}
	return 0
}

// Changes counts the rows read that may change which devices a subscription takes, or what it gets of them.
func (s *Streams) Changes() (sum int64) {
	for _, table := range [...]*follow.Copy{s.all.registryCopy, s.all.routesCopy, s.all.schemasCopy, s.all.devicesCopy} {
		sum += table.Loaded()[0]
	}
	return sum
}

// Clients lists, by client, the subscriptions that have notices or have asked for a resync, without their devices.
func (s *Streams) Clients() map[string]*stream.Client {
	s.all.mu.RLock()
	defer s.all.mu.RUnlock()
	clients := map[string]*stream.Client{}
	for name, c := range s.clients {
		client := &stream.Client{}
		for _, id := range slices.Sorted(maps.Keys(c.subscriptions)) {
			r := c.subscriptions[id]
			client.Revision = c.revision
			client.Subscriptions = append(client.Subscriptions,
				stream.Subscription{ID: id, Serial: r.serial, Created: r.Created, Options: r.options, Sync: r.sync, Ended: r.ended})
		}
		clients[name] = client
	}
	return clients
}

// AddDevices gives what Clients has listed its devices, in one pass over the inventory. The result holds for the
// clients whose Revision is still the same afterwards.
func (s *Streams) AddDevices(clients map[string]*stream.Client) {
	limits := map[*registered]func(handle string) bool{}
	covers := func(r *registered, handle string) bool {
		asked := r.sync.Snapshots
		if asked == nil || asked.Targets == nil {
			return asked != nil
		}
		if limits[r] == nil {
			limits[r] = s.all.taking(asked.Targets)
		}
		return limits[r](handle)
	}
	for handle, uses := range s.all.taken() {
		if !slices.ContainsFunc(uses, func(u use) bool { return u.streamed() }) {
			continue
		}
		slices.SortFunc(uses, func(a, b use) int {
			return cmp.Or(cmp.Compare(a.Client, b.Client), cmp.Compare(a.ID, b.ID), cmp.Compare(a.scope, b.scope))
		})
		for len(uses) > 0 {
			client, d, n := clients[uses[0].Client], stream.Device{Handle: handle}, 0
			for ; n < len(uses) && uses[n].Client == uses[0].Client; n++ {
				if u := uses[n]; u.streamed() && (n == 0 || uses[n-1].ID != u.ID) {
					if d.SyncOnStart = d.SyncOnStart || u.options.SyncOnStart; u.options.Notified() {
						d.Notified = append(d.Notified, u.ID)
					}
					if covers(u.registered, handle) {
						d.Covered = append(d.Covered, u.ID)
					}
				}
			}
			if client != nil && (d.Notified != nil || d.Covered != nil) {
				if d.SyncOnStart {
					d.Cut = s.cut(handle, uses[:n])
				}
				client.Devices = append(client.Devices, d)
			}
			uses = uses[n:]
		}
	}
}

// cut sums up what decides a client's part of a device. It is the same on every replica. Where a change could be
// undone unseen, it takes a number that only grows.
func (s *Streams) cut(handle string, uses []use) uint64 {
	row, _ := s.all.DeviceRow([]byte(handle))
	sum := fnv.New64a()
	fmt.Fprint(sum, row.Input, s.all.Model([]byte(handle)).ID())
	if registered, found := s.all.Registered(uses[0].Client); found {
		fmt.Fprint(sum, registered.Granted.UnixNano())
	}
	for _, u := range slices.CompactFunc(slices.Clone(uses), func(a, b use) bool { return a.ID == b.ID && a.scope == b.scope }) {
		if fmt.Fprintf(sum, "%q%s%q", u.ID, u.serial, u.filters[u.scope]); !u.options.SyncOnStart {
			fmt.Fprint(sum, u.modified)
		}
	}
	return sum.Sum64()
}

// taking gives a test of whether some targets take a cm-handle.
func (s *Subscriptions) taking(targets []string) func(handle string) bool {
	named := map[string][]int{}
	for _, target := range targets {
		named[s.Handle(target)] = nil
	}
	_, everywhere := named[subscription.AnyTarget]
	filed := selectionsOf(&registered{}, named)
	return func(handle string) bool {
		_, takes := named[handle]
		if takes || everywhere || len(filed) == 0 {
			return takes || everywhere
		}
		s.mu.RLock()
		defer s.mu.RUnlock()
		if d := s.devices.byHandle[handle]; d != nil {
			filed.each(d, fdn.Parse(d.AlternateID), func(*selection) { takes = true })
		}
		return takes
	}
}

// Unsynced lists the cm-handles that some targets of a client take now, and whose data sync is off. It gives up on a
// large inventory, which the snapshotter goes through in its own time.
func (s *Streams) Unsynced(client string, targets []string) (handles []string) {
	targets = targets[:min(len(targets), quickLook)]
	takes, all := s.all.taking(targets), false
	for _, target := range targets {
		if handle := s.all.Handle(target); namesHandle(handle) || handle != target {
			handles = append(handles, handle)
		} else {
			all = true
		}
	}
	if all && s.all.DeviceCount() <= quickLook {
		for handle := range s.all.Devices() {
			if takes(handle) {
				handles = append(handles, handle)
			}
		}
	}
	slices.Sort(handles)
	return slices.DeleteFunc(slices.Compact(handles), func(handle string) bool {
		return s.all.DataSync([]byte(handle)) != 0 || !s.all.Allows(client, handle)
	})
}
