package workload

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
)

// A device of the synced workload has, in each of the branches, some entries with settings. That makes 20 kB.
const (
	entries  = 8
	settings = 34
	leaves   = len(branches) * entries * settings
	// firstChanged is above every value that a device starts with. An event writes its number plus this, so each edit changes its leaf.
	firstChanged = 1_000_000
)

// leaf numbers the settings of a device.
type leaf uint16

func leafAt(branch, entry, setting int) leaf { return leaf((branch*entries+entry)*settings + setting) }

func (l leaf) branch() int  { return int(l) / settings / entries }
func (l leaf) entry() int   { return int(l) / settings % entries }
func (l leaf) name() string { return fmt.Sprintf("setting%02d", int(l)%settings) }

// affixes stand around the number that is a leaf's value. Every second leaf is a string.
func (l leaf) affixes() (before, after string) {
	if l%2 == 1 {
		return `"profile-`, `"`
	}
	return "", ""
}

// change is a new value of one leaf.
type change struct {
	leaf  leaf
	value uint32
}

// appendMember appends the change as a member of a JSON object.
func (c change) appendMember(b []byte) []byte {
	before, after := c.leaf.affixes()
	b = append(append(append(b, '"'), c.leaf.name()...), `":`...)
	return append(appendNumber(b, before, int(c.value)), after...)
}

// changesOf gives what an event of the synced workload changes: one leaf in each of the branches.
func (w *Workload) changesOf(number int) (changes [len(branches)]change) {
	rng := splitMix(mix(^uint64(w.rngOf(number))))
	for branch := range changes {
		changes[branch] = change{leafAt(branch, rng.intN(entries), rng.intN(settings)), uint32(firstChanged + number)}
	}
	return changes
}

func appendChange(b []byte, c change, place int) []byte {
	names := &branches[c.leaf.branch()]
	b = appendNumber(b, `{"edit-id":"edit-`, place+1)
	b = append(append(b, `","operation":"merge","target":"ran-network:ran-network/NearRTRIC[@id='1']/`...), names.function...)
	b = append(append(b, `[@id='1']/`...), names.list...)
	b = appendNumber(b, `[@id='`, c.leaf.entry())
	return append(c.appendMember(append(b, `']","value":{"attributes":{`...)), `}}}`...)
}

// layout is the JSON of any device, cut at each leaf's number. It has the order in which cmrelay gives a tree.
type layout struct {
	leaves []leaf
	before []string // one for each of those
	end    string
}

func newLayout() *layout {
	l, text := new(layout), `{"ran-network:ran-network":{"NearRTRIC":[{"id":"1"`
	for _, branch := range [...]int{0, 2, 1} { // by name
		text += fmt.Sprintf(`,%q:[{"id":"1",%q:[`, branches[branch].function, branches[branch].list)
		for entry := range entries {
			text += fmt.Sprintf(`{"id":"%d","attributes":{`, entry)
			for setting := range settings {
				at := leafAt(branch, entry, setting)
				before, after := at.affixes()
				l.leaves, l.before = append(l.leaves, at), append(l.before, fmt.Sprintf("%s%q:%s", text, at.name(), before))
				text = after + ","
			}
			text = strings.TrimSuffix(text, ",") + "}},"
		}
		text = strings.TrimSuffix(text, ",") + "]}]"
	}
	l.end = text + "}]}}"
	return l
}

// read gives the values in a device's JSON, and what follows that. It reports false for any other tree.
func (l *layout) read(text []byte) (values [leaves]uint32, rest []byte, ok bool) {
	for i, at := range l.leaves {
		if text, ok = bytes.CutPrefix(text, []byte(l.before[i])); !ok {
			return values, nil, false
		}
		digits := bytes.IndexAny(text, `",}`)
		value, err := strconv.ParseUint(string(text[:max(0, digits)]), 10, 32)
		if err != nil {
			return values, nil, false
		}
		values[at], text = uint32(value), text[digits:]
	}
	rest, ok = bytes.CutPrefix(text, []byte(l.end))
	return values, rest, ok
}

// firstValue differs between devices, so that their data doesn't compress away.
func (w *Workload) firstValue(handle int, at leaf) uint32 {
	return uint32(mix(^w.seed+uint64(handle*leaves+int(at))) % firstChanged)
}

// Tree is the data that a device of the synced workload starts with.
func (w *Workload) Tree(handle int) []byte {
	b := make([]byte, 0, 21_000)
	for i, at := range w.layout.leaves {
		b = appendNumber(b, w.layout.before[i], int(w.firstValue(handle, at)))
	}
	return append(b, w.layout.end...)
}

// Module is the YANG of the synced workload's devices.
func Module() string {
	var text strings.Builder
	text.WriteString(`module ran-network { yang-version 1.1; namespace "urn:ran-network"; prefix rn;
		grouping keyed { leaf id { type string; } } grouping entry { uses keyed; container attributes {`)
	for at := range leaf(settings) {
		fmt.Fprintf(&text, " leaf %s { type %s; }", at.name(), [...]string{"uint32", "string"}[at%2])
	}
	text.WriteString(" } } container ran-network { list NearRTRIC { key id; uses keyed; list ExternalFunction { key id; uses keyed; }")
	for _, b := range branches {
		fmt.Fprintf(&text, " list %s { key id; uses keyed; list %s { key id; uses entry; } }", b.function, b.list)
	}
	return text.String() + " } } }"
}
