package routing

import (
	"cmp"
	"hash/maphash"
	"iter"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/fdn"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// devices is a replica's copy of the inventory.
type devices struct {
	byHandle, deleted map[string]*device
	// byAlternateID has an FDN in the spelling of fdn.FDN.String, and any other id as it is.
	byAlternateID map[string]*device
	// displaced has the devices whose alternate id another has taken, as while a replaced device's delete is late.
	displaced map[string]map[*device]bool
	// listed has the devices of byHandle in about the order of their memory, which is several times quicker to go through.
	listed []located
	// sizes counts the devices below each region and with each property. A hash stands for the text, to save memory.
	// Only warnings rely on it, so a collision does no harm.
	sizes map[uint32]int32
	seed  maphash.Seed
	kinds map[unique.Handle[kind]]int32 // counts the devices of each kind
	// unread counts the devices, deleted ones too, of which NCMP has more to tell.
	unread int
}

func newDevices() devices {
	return devices{
		byHandle: map[string]*device{}, deleted: map[string]*device{}, byAlternateID: map[string]*device{},
		displaced: map[string]map[*device]bool{}, sizes: map[uint32]int32{}, seed: maphash.MakeSeed(), kinds: map[unique.Handle[kind]]int32{},
	}
}

// Spelling gives the one spelling in which alternate ids are compared. It is the id's own memory if that is spelled the same.
func Spelling(alternateID string) string {
	if fdn.Spelled(alternateID) {
		return alternateID
	}
	if steps := fdn.Parse(alternateID); steps != nil {
		if spelled := steps.String(); spelled != alternateID {
			return strings.Clone(spelled) // The builder has spare room.
		}
	}
	return alternateID
}

// find takes a cm-handle id or an alternate id.
func (d *devices) find(id string) *device {
	if len(d.byHandle) == 0 {
		return nil
	}
	found := d.byHandle[id]
	if found == nil {
		found = d.byAlternateID[id]
	}
	if found == nil && fdn.IsPath(id) {
		found = d.byAlternateID[Spelling(id)]
	}
	return found
}

func (d *devices) set(handle string, next *device) {
	if old := cmp.Or(d.byHandle[handle], d.deleted[handle]); old != nil && old.needsRead {
		d.unread--
	}
	if next != nil && next.needsRead {
		d.unread++
	}
	if old := d.byHandle[handle]; old != nil {
		key := Spelling(old.AlternateID)
		d.count(old, key, -1)
		d.release(key, old)
		d.unlist(old)
	}
	delete(d.byHandle, handle)
	delete(d.deleted, handle)
	switch {
	case next == nil:
	case next.deleted:
		d.deleted[handle] = next
	default:
		key := Spelling(next.AlternateID)
		if d.byHandle[handle] = next; key != "" {
			d.claim(key, next)
		}
		d.count(next, key, +1)
		next.index, d.listed = int32(len(d.listed)), append(d.listed, located{next, key})
	}
}

func (d *devices) claim(key string, by *device) {
	if holder := d.byAlternateID[key]; holder != nil {
		if d.displaced[key] == nil {
			d.displaced[key] = map[*device]bool{}
		}
		d.displaced[key][holder] = true
	}
	d.byAlternateID[key] = by
}

func (d *devices) release(key string, by *device) {
	if d.byAlternateID[key] == by {
		delete(d.byAlternateID, key)
		for heir := range d.displaced[key] {
			d.byAlternateID[key], by = heir, heir
			heir.joined = nil // It was not told of changes to the alternate id's row.
			break
		}
	}
	if delete(d.displaced[key], by); len(d.displaced[key]) == 0 {
		delete(d.displaced, key)
	}
}

func (d *devices) count(one *device, spelled string, by int32) {
	add := func(group string) {
		hash := d.hash(group)
		if d.sizes[hash] += by; d.sizes[hash] == 0 {
			delete(d.sizes, hash)
		}
	}
	for region := range fdn.Prefixes(spelled) {
		if region != spelled { // byAlternateID has the device itself.
			add(region)
		}
	}
	if first, _, keyed := strings.Cut(spelled, "="); keyed && fdn.IsPath(spelled) {
		add(firstName(strings.TrimPrefix(first, "/")))
	}
	for name, value := range one.Properties.All() {
		add(propertyTarget(name, value))
	}
	if d.kinds[one.kind] += by; d.kinds[one.kind] == 0 {
		delete(d.kinds, one.kind)
	}
}

func (d *devices) hash(group string) uint32 { return uint32(maphash.String(d.seed, group)) }

// firstName is the group of the devices whose FDN starts with a step of that name.
func firstName(name string) string { return "first " + name }

// anyIn reports whether a region or a property's target has a device.
func (d *devices) anyIn(group string) bool {
	return d.byAlternateID[group] != nil || d.sizes[d.hash(group)] > 0
}

func propertyTarget(name, value string) string { return "@" + name + "=" + value }

func isPropertyTarget(target string) bool {
	return strings.HasPrefix(target, "@") && strings.Contains(target, "=")
}

func (s *Subscriptions) setDevice(handle string, row *inventory.Device, _ []byte) error {
	var next *device
	if row != nil {
		next = newDevice(handle, *row)
		handle = next.handle
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.touch(handle, next)
	s.devices.set(handle, next)
	return nil
}

// Facts gives what the inventory knows of a cm-handle id or an alternate id, and the cm-handle id. An unknown id is
// returned as it is.
func (s *Subscriptions) Facts(id string) (handle string, facts inventory.Facts, known bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if d := s.devices.find(id); d != nil {
		return d.handle, d.facts(), true
	}
	return id, facts, false
}

// Handle gives the cm-handle id of an alternate id. Any other id is returned as it is.
func (s *Subscriptions) Handle(id string) string {
	handle, _, _ := s.Facts(id)
	return handle
}

// DeviceRow gives a cm-handle's row in the devices table, even if the device is deleted.
func (s *Subscriptions) DeviceRow(handle []byte) (row inventory.Device, found bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, rows := range [...]map[string]*device{s.devices.byHandle, s.devices.deleted} {
		if d := rows[jsontree.View(handle)]; d != nil {
			return d.row(), true
		}
	}
	return row, false
}

// DeviceCount is the size of the inventory.
func (s *Subscriptions) DeviceCount() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.devices.byHandle)
}

// Devices yields the inventory as it was at the call, in no order. No lock is held meanwhile.
func (s *Subscriptions) Devices() iter.Seq2[string, inventory.Facts] { return factsOf(s.allDevices()) }

func factsOf(all []*device) iter.Seq2[string, inventory.Facts] {
	return func(yield func(string, inventory.Facts) bool) {
		for _, d := range all {
			if !yield(d.handle, d.facts()) {
				return
			}
		}
	}
}

// DevicesOf yields the devices that a target takes, sorted by cm-handle id.
func (s *Subscriptions) DevicesOf(target string) iter.Seq2[string, inventory.Facts] {
	all := s.allDevices()
	if target != subscription.AnyTarget {
		var parser path.Parser
		handle, filed := s.Handle(target), selectionsOf(new(registered), map[string][]int{target: nil})
		all = slices.DeleteFunc(all, func(d *device) bool {
			taken := d.handle == handle
			if parser.Reset(); len(filed) > 0 {
				filed.each(d, fdn.ParseWith(&parser, d.AlternateID), func(*selection) { taken = true })
			}
			return !taken
		})
	}
	slices.SortFunc(all, func(a, b *device) int { return strings.Compare(a.handle, b.handle) })
	return factsOf(all)
}

// allDevices lists the devices. Their facts need no lock, because a change makes a new device.
func (s *Subscriptions) allDevices() []*device {
	s.mu.RLock()
	defer s.mu.RUnlock()
	all := make([]*device, len(s.devices.listed))
	for i, one := range s.devices.listed {
		all[i] = one.device
	}
	return all
}

// ForgottenDevices lists the deleted cm-handles whose rows are no longer needed.
func (s *Subscriptions) ForgottenDevices(now time.Time) (handles []string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for handle, d := range s.devices.deleted {
		if d.row().Forgotten(now) {
			handles = append(handles, handle)
		}
	}
	return handles
}

// UnreadDevices lists the cm-handles of which NCMP's REST API has more to tell, the latest change first.
func (s *Subscriptions) UnreadDevices() (handles []string) {
	var unread []*device
	s.mu.RLock()
	for _, rows := range [...]map[string]*device{s.devices.byHandle, s.devices.deleted} {
		for _, d := range rows {
			if len(unread) == s.devices.unread {
				break
			} else if d.needsRead {
				unread = append(unread, d)
			}
		}
	}
	s.mu.RUnlock()
	slices.SortFunc(unread, func(a, b *device) int { return cmp.Compare(max(b.unread, b.Upgraded), max(a.unread, a.Upgraded)) })
	for _, d := range unread {
		handles = append(handles, d.handle)
	}
	return handles
}
