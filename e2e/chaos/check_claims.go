package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// claim is a "synced" or a "current" that counts no stale or missing device, and what the client held when it came.
type claim struct {
	notice, subscription string
	partition            int32
	asOf, seen           time.Time
	contents             [handleCount]content
}

// checkClaims is for a client that takes whole devices, and keeps its terms. A notice speaks for the devices of its own partition.
func (res *result) checkClaims(h *history, f *follower) {
	leaves := leafReader{}
	for _, c := range f.claims {
		i := slices.IndexFunc(f.subscriptions, func(s *subscription) bool { return s.id == c.subscription })
		if i < 0 || slices.ContainsFunc(f.subscriptions, func(s *subscription) bool { return !s.delete.sent.IsZero() && s.delete.sent.Before(c.seen) }) {
			continue // It is unsubscribing, which takes trees away.
		}
		var checked, afterLoss bool
		for handle := range f.subscriptions[i].handles.members() {
			changes := h.changes[handle]
			due, _ := slices.BinarySearchFunc(changes, c.asOf, func(one change, asOf time.Time) int { return one.at.Compare(asOf) })
			if partitionOf(handle) != c.partition || due == 0 || h.mayMeetDeleted(handle, h.lastReport(changes[:due]), c.seen) {
				continue
			}
			checked = true
			afterLoss = afterLoss || slices.ContainsFunc(changes[:due], func(one change) bool {
				e, reported := h.event(one.event)
				return reported && (e.corrupt || h.reportedAsExpired(e))
			})
			if lacks := leaves.lacking(h, c.contents[handle], changes, due, c.seen); lacks != "" {
				res.note(falseClaim, "%s at %s, %s as of %s: CH-%d %s", c.subscription, clock(c.seen), c.notice, clock(c.asOf), handle, lacks)
			}
		}
		if checked {
			res.claims[c.notice]++
		}
		if afterLoss {
			res.claimsAfterLoss++
		}
	}
}

func partitionOf(handle int) int32 {
	return kafka.Hash(fmt.Appendf(nil, "CH-%d", handle)) % clientPartitions
}

// lastReport is when the last event of some changes was sent, or zero.
func (h *history) lastReport(changes []change) time.Time {
	for _, one := range slices.Backward(changes) {
		if e, reported := h.event(one.event); reported {
			return e.sent
		}
	}
	return time.Time{}
}

// leafReader remembers the branches that it has decoded.
type leafReader map[text]map[string]json.RawMessage

func (r leafReader) leaf(branch text, name string) string {
	members, known := r[branch]
	if !known && branch != (text{}) {
		_ = json.Unmarshal([]byte(branch.Value()), &members) // The run has encoded it.
		r[branch] = members
	}
	return string(members[name])
}

// lacking describes a reported change among the first that are due, which a copy doesn't have. The copy as a whole need
// not be any state of the device, because a load runs ahead of the events. So each leaf must have a value that the device
// has had since the leaf's last such change. Every event sets leaves, to a number of its own.
func (r leafReader) lacking(h *history, held content, changes []change, due int, seen time.Time) string {
	for b := range branchCount {
		for leaf := range ownLeaf + 1 {
			name := leafName(b, leaf)
			after := func(i int) string { return r.leaf(changes[i].tree[b].cut(b, allFacets), name) }
			last := due - 1
			for last > 0 && (changes[last].event == noEvent || after(last) == after(last-1)) {
				last--
			}
			has, found := r.leaf(held[b], name), false
			for i := last; i < len(changes) && !found; i++ {
				e, reported := h.event(changes[i].event)
				found = after(i) == has && (!reported || e.sent.Before(seen))
			}
			if e, reported := h.event(changes[last].event); !found && reported {
				return fmt.Sprintf("has %q in %s/%s, and so lacks %s", has, branchName(b), name, e)
			} else if !found {
				return fmt.Sprintf("has %q in %s/%s, and so lacks its first data", has, branchName(b), name)
			}
		}
	}
	return ""
}
