package routing

import (
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/onap/plugins"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

// Plugins is what the plugins should be sending, and a replica's copy of what they were asked.
type Plugins struct {
	Format plugins.Format
	Table  *plugins.Table
	Copy   *follow.Copy

	subscriptions *Subscriptions
	lone          string
}

// TellPlugins joins the plugins table to the others, before any is read. A lone name is the plugin of every device that
// names no other.
func (s *Subscriptions) TellPlugins(format plugins.Format, names []string) *Plugins {
	p := &Plugins{Format: format, Table: plugins.NewTable(), subscriptions: s}
	p.Copy = &follow.Copy{Apply: follow.Decoded(func(key string, row *plugins.Row, _ []byte) error {
		p.Table.Set(key, row)
		return nil
	})}
	if s.deviceChanged = p.Table.Touch; len(names) == 1 {
		p.lone = names[0]
	}
	return p
}

// touch tells of a device's change under each id that a subscription may have named it by. s.mu is held.
func (s *Subscriptions) touch(handle string, next *device) {
	ids := []string{handle}
	for _, d := range [...]*device{s.devices.byHandle[handle], next} {
		if d != nil && d.AlternateID != "" && NamesHandle(d.AlternateID) {
			ids = append(ids, d.AlternateID)
		}
	}
	for _, id := range ids {
		if s.streams.deviceChanged(id); s.deviceChanged != nil {
			s.deviceChanged(id)
		}
	}
}

// RegistryOffset is how far the registry and the clients have been read. It tells at no cost whether a subscription may have changed.
func (p *Plugins) RegistryOffset() int64 {
	return p.subscriptions.registryCopy.Reached() + p.subscriptions.clientsCopy.Reached()
}

// Reconciler makes one that works on these tables.
func (p *Plugins) Reconciler() *plugins.Reconciler {
	return plugins.NewReconciler(p.newWants(), p.Table)
}

// quickLook is how many targets and devices the reply to a request may wait for.
const quickLook = 10_000

// ListPending lists in a reply the targets that a plugin has rejected or has yet to accept, and gives an update all its
// targets. If that would take long, it lists them all as pending, and the reconciler must be told to follow up.
func (p *Plugins) ListPending(reply *subscription.Reply) (live, followUp bool) {
	p.subscriptions.mu.RLock()
	r := p.subscriptions.registry[reply.ID]
	p.subscriptions.mu.RUnlock()
	if r == nil || !r.live {
		return false, false
	}
	w := p.newWants()
	one := w.add(r)
	if reply.Update {
		reply.Targets = one.targets
	}
	devices := p.unsettledDevices
	if !reply.Update || reply.AsOf != one.requested { // Some of its flows may have no row yet.
		if len(one.targets) > quickLook || one.followsInventory() && p.subscriptions.DeviceCount() > quickLook {
			reply.Pending = reply.Targets
			return true, true
		}
		devices = p.allDevices
	}
	pending, rejected := map[string]bool{}, map[string]bool{}
	for handle := range w.candidates([]*wantedSubscription{one}, devices) {
		p.Table.Progress(w.Wants(handle), func(want plugins.Want, state plugins.State) {
			switch state {
			case plugins.Asked:
				pending[want.Target] = true
			case plugins.Rejected:
				rejected[want.Target] = true
			}
		})
		if len(pending) == len(one.targets) {
			break
		}
	}
	for _, target := range reply.Targets {
		if pending[target] {
			reply.Pending = append(reply.Pending, target)
		} else if rejected[target] {
			reply.Rejected = append(reply.Rejected, target)
		}
	}
	return true, false
}

func (p *Plugins) allDevices(yield func(string, inventory.Facts) bool) {
	p.subscriptions.Devices()(yield)
}

func (p *Plugins) unsettledDevices(yield func(string, inventory.Facts) bool) {
	for _, id := range p.Table.Unsettled() {
		if handle, facts, known := p.subscriptions.Facts(id); known && !yield(handle, facts) {
			return
		}
	}
}
