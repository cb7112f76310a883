package match

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/fdn"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// Copy is what one client gets of an event. Value is the event's own bytes when nothing is cut out, and nil
// if the copy is not wanted.
type Copy struct {
	Client string
	Value  []byte
}

// Counts tells how often matching did something other than pass or skip an edit.
type Counts struct {
	Cut           int // copies with something cut out
	Withheld      int // edits whose value or target a filter needed, and that could not be read
	KeyMismatches int // edits with keys that could not be compared with a filter's
	UnknownNodes  int // edits in which matching met a node that the device's schema lacks
}

// Matcher makes the copies of one event at a time, and reuses its memory. The zero value works.
type Matcher struct {
	Counts Counts // added to by Copies; the caller reads and resets it
	// Wanted, if set, is asked before each copy is made, with about its size. Copies can be far larger in all than their event.
	Wanted func(client string, size int) bool
	// AllOperations gives clients the operations that they have excluded too, as a snapshot needs.
	AllOperations bool
	// OnlyClients leaves every copy without its value, which is much faster for an event of many edits. Counts.Cut stays as it is.
	OnlyClients bool

	walker      walker
	parser      path.Parser
	alternateID string
	grouping
	cutter cutter
	spans  []jsontree.Span
	joined []int32
	selection
	granting

	copies  []Copy
	cuts    orderedMap[[]byte] // this event's cut values, by their spans
	cutKeys []byte
	arena   []byte
}

// maxArena bounds the memory for cut values that a Matcher keeps.
const maxArena = 16 << 20

// match returns one Copy for each client, on either route, that the scanned event has something for.
func (m *Matcher) match(e *notification.Event, device Device) []Copy {
	m.copies = m.copies[:0]
	if device.Unsubscribed() {
		return nil
	}
	if m.open(e, device); device.Exact != nil {
		if targets := m.targetsOf(device); targets != fdn.PlainTargets {
			device.Named = device.Exact(targets)
		}
	}
	m.cuts.reset()
	m.cutKeys = m.cutKeys[:0]
	for byClient := m.hitsByClient(device); len(byClient) > 0; {
		n := 1
		for n < len(byClient) && byClient[n].client == byClient[0].client {
			n++
		}
		m.copyFor(byClient[:n])
		byClient = byClient[n:]
	}
	for i := range e.Edits() {
		flags := m.walker.all[i].flags
		if flags&flagWithheld != 0 {
			m.Counts.Withheld++
		}
		if flags&flagKeyMismatch != 0 {
			m.Counts.KeyMismatches++
		}
		if flags&flagUnknownNode != 0 {
			m.Counts.UnknownNodes++
		}
	}
	return m.copies
}

// Release lets the matcher reuse the memory of all cut values that it has returned.
func (m *Matcher) Release() {
	if m.arena = m.arena[:0]; cap(m.arena) > maxArena {
		m.arena = nil
	}
}

// copyFor adds the copy for one client's hits, if the client gets any. Clients with the same single scope share the work.
func (m *Matcher) copyFor(byClient []clientHits) {
	client, whole := byClient[0].client, m.walker.event.Bytes()
	subscribed, narrowed := m.applyGrant(byClient)
	if len(subscribed) == 0 {
		return
	}
	shared := &m.byScope[subscribed[0].scopeHits]
	if len(subscribed) > 1 || narrowed {
		m.joined = m.hitIDsOf(m.joined, subscribed)
		shared = &scopeHits{hitIDs: m.joined}
	}
	if narrowed && !m.narrow(shared) {
		shared.value, shared.written = m.cutTwice(subscribed), true
	}
	size := len(shared.value)
	if m.OnlyClients {
		if size > 0 || !shared.written && m.selectsAny(shared.hitIDs) {
			m.copies = append(m.copies, Copy{Client: client})
		}
		return
	}
	if !shared.written {
		switch {
		case !m.selectFor(shared.hitIDs):
			shared.written = true
		case len(m.spans) == 0:
			shared.value, shared.written, size = whole, true, len(whole)
		default:
			size = m.cutSize()
		}
	}
	if size == 0 {
		return
	}
	if !shared.written || &shared.value[0] != &whole[0] {
		m.Counts.Cut++
	}
	one := Copy{Client: client}
	if m.Wanted == nil || m.Wanted(client, size) {
		if !shared.written {
			shared.value, shared.written = m.write(size), true
		}
		one.Value = shared.value
	}
	m.copies = append(m.copies, one)
}

// cutSize is the most bytes that the event has without m.spans. In base64, a span takes away more than its length.
func (m *Matcher) cutSize() int {
	event, cut := m.walker.event, 0
	for _, span := range m.spans {
		cut += int(span.End - span.Start)
	}
	if event.Body().TextLen() != len(event.Bytes()) {
		cut = cut / 3 * 4
	}
	return len(event.Bytes()) - cut
}

// hitIDsOf joins the hits of some scopes, in the order of their edits. It reuses the memory of joined.
func (m *Matcher) hitIDsOf(joined []int32, scopes []clientHits) []int32 {
	joined = joined[:0]
	for _, c := range scopes {
		joined = append(joined, m.byScope[c.scopeHits].hitIDs...)
	}
	if hits := m.walker.hits; len(scopes) > 1 {
		slices.SortFunc(joined, func(a, b int32) int { return cmp.Compare(hits[a].edit, hits[b].edit) })
	}
	return joined
}

// write returns the event without m.spans, which has at most size bytes. Equal cuts of one event share their bytes.
func (m *Matcher) write(size int) []byte {
	start := len(m.cutKeys)
	for _, span := range m.spans {
		m.cutKeys = binary.LittleEndian.AppendUint64(m.cutKeys, uint64(span.Start)<<32|uint64(span.End))
	}
	value := m.cuts.add(jsontree.View(m.cutKeys[start:]))
	if *value != nil {
		m.cutKeys = m.cutKeys[:start]
		return *value
	}
	if size > maxArena/8 { // It would leave much of an arena unused.
		*value = m.walker.event.AppendWithout(make([]byte, 0, size), m.spans)
		return *value
	}
	// If the copy does not fit, a new arena is started, because earlier copies still point into the old one.
	if cap(m.arena)-len(m.arena) < size {
		m.arena = make([]byte, 0, max(size, min(2*cap(m.arena), maxArena)))
	}
	start = len(m.arena)
	m.arena = m.walker.event.AppendWithout(m.arena, m.spans)
	*value = slices.Clip(m.arena[start:])
	return *value
}
