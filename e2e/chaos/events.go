package main

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// The network has the cm-handles CH-0, CH-1 and so on, each with the branches /p/c0, /p/c1 and so on.
// Events and subscriptions are sets of those, so the checker needs no path matching.
const (
	handleCount = 24
	branchCount = 10
	// endBranch changes only in the last event of each cm-handle.
	endBranch = branchCount - 1
	// Nobody takes these two of every device for good, so who wants them depends on the inventory.
	regionBranch, siteBranch = 7, 8

	allHandles  set = 1<<handleCount - 1
	allBranches set = 1<<branchCount - 1
)

// set holds the numbers of cm-handles or of branches.
type set uint32

func setOf(members ...int) set {
	var s set
	for _, m := range members {
		s |= 1 << m
	}
	return s
}

func (s set) has(member int) bool { return s&(1<<member) != 0 }

func (s set) members() iter.Seq[int] {
	return func(yield func(int) bool) {
		for m := 0; s>>m != 0; m++ {
			if s.has(m) && !yield(m) {
				return
			}
		}
	}
}

func (s set) String() string { return fmt.Sprint(slices.Collect(s.members())) }

func (s set) names(format string) []string {
	var names []string
	for m := range s.members() {
		names = append(names, fmt.Sprintf(format, m))
	}
	return names
}

func handleOf(id string) int { return slices.Index(allHandles.names("CH-%d"), id) }

// event is one record that was sent to the source.
type event struct {
	id       int
	handle   int
	branches set
	nested   set       // those of the branches that share the value of one edit of /p
	sent     time.Time // just before the producer got it
	// A corrupt event is not JSON, and a withheld one is never sent. The device has changed all the same.
	corrupt, withheld bool

	// What a read_committed reader finds in the source.
	committed bool
	partition int32
	offset    int64
	read      time.Time
}

// record is the event as a client of these branches must get it.
func (e event) record(wanted set) *kgo.Record {
	var edits, nested []string
	for b := range (e.branches & wanted).members() {
		target, value := fmt.Sprint("/p/c", b), fmt.Sprintf(`{%q:%d,%q:%d}`, leafName(b, ownLeaf), e.id, leafName(b, e.setSlot()), e.id)
		if slot, deletes := e.deletedSlot(); deletes {
			edits = append(edits, harness.Edit("delete", target+"/"+leafName(b, slot), ""))
		}
		switch {
		case e.nested.has(b):
			nested = append(nested, fmt.Sprintf(`"c%d":%s`, b, value))
		case e.replaces(b):
			edits = append(edits, harness.Edit("replace", target, value))
		default:
			edits = append(edits, harness.Edit("merge", target, value))
		}
		if e.reshapes(b) {
			edits = append(edits, e.reshaping().edit(b))
		}
	}
	if len(nested) > 0 {
		edits = append(edits, harness.Edit("merge", "/p", "{"+strings.Join(nested, ",")+"}"))
	}
	record := harness.Event(fmt.Sprintf("CH-%d", e.handle), e.id, edits...)
	if e.corrupt {
		record.Value = bytes.Replace(record.Value, []byte(":"), nil, 1)
	}
	return record
}

// arrival is one committed record of a client's topic.
type arrival struct {
	event    int
	branches set
	digest   uint64
	seen     time.Time
}

func arrivalOf(record *kgo.Record, seen time.Time) arrival {
	a := arrival{event: harness.ID(record), digest: digest(record), seen: seen}
	for b := range byte(branchCount) {
		if bytes.Contains(record.Value, []byte{'"', 'b', '0' + b, '"'}) {
			a.branches |= setOf(int(b))
		}
	}
	return a
}

func digest(record *kgo.Record) uint64 {
	h := fnv.New64a()
	fmt.Fprintf(h, "%s\x00%s\x00%s", record.Key, record.Headers, record.Value)
	return h.Sum64()
}
