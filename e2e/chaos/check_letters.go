package main

import (
	"fmt"
	"slices"
)

// lettersPerRefusal bounds a client's dead letters each time that its topic refuses all copies. A worker may write nine
// before it suspends the topic, and so may each worker that takes over.
const lettersPerRefusal = 100

// checkLetters returns the events that have a sound dead letter for a client. Only those excuse a missing copy.
func (res *result) checkLetters(h *history, c *client, p expectation) map[int]bool {
	withValue := map[int]bool{}
	for _, l := range h.letters {
		withValue[l.event] = withValue[l.event] || !l.valueOmitted
	}
	lettered, perRefusal := map[int]bool{}, map[*outage]int{}
	for _, l := range h.letters {
		if l.topic != c.topic {
			continue
		}
		e, _ := h.event(l.event)
		o := c.refusal(e, l)
		note := func(f finding, detail string) { res.note(f, "%s has a dead letter of %s: %s", c.name, e, detail) }
		switch {
		case !e.committed || p.allowed(e, l.seen) == 0:
			note(wrongLetter, "the event is not for this client")
		case o == nil || l.cause != "too-large" && l.cause != "rejected":
			note(wrongLetter, "nothing was done to cause "+l.cause)
		case !h.holdsOriginal(l, e):
			note(wrongLetter, "it has another key, header, value or source")
		case !withValue[e.id]:
			note(wrongLetter, "no dead letter has the value")
		case lettered[e.id]:
			note(repeated, "it is not the first")
		default:
			lettered[e.id] = true
			note(deadLettered, l.cause)
			if perRefusal[o]++; perRefusal[o] == lettersPerRefusal+1 {
				note(wrongLetter, fmt.Sprintf("after %d others, the topic should be suspended", lettersPerRefusal))
			}
		}
	}
	return lettered
}

// checkStrayLetters finds dead letters that are about no client's copy.
func (res *result) checkStrayLetters(h *history) {
	for _, l := range h.letters {
		if e, _ := h.event(l.event); e.corrupt && (l.cause == "unreadable" || l.cause == "uncached") {
			res.note(deadLettered, "%s is corrupt", l.source)
		} else if l.cause == "uncached" && res.setAside[l.event] {
			res.note(deadLettered, "%s is of a device that was deleted", l.source)
		} else if !slices.ContainsFunc(h.clients, func(c *client) bool { return c.topic == l.topic }) {
			res.note(wrongLetter, "%s is a dead letter as %s, for the topic %q", l.source, l.cause, l.topic)
		}
	}
}

// refusal finds the latest time of refusing that can have caused a dead letter.
func (c *client) refusal(e event, l deadLetter) *outage {
	for _, o := range slices.Backward(c.outages) {
		if o.refusing && o.from.Before(l.seen) && e.sent.Before(o.to.Add(staleMetadata)) {
			return o
		}
	}
	return nil
}

func (h *history) holdsOriginal(l deadLetter, e event) bool {
	original := e.record(allBranches)
	if l.valueOmitted {
		original.Value = nil
	}
	// With splitting, the header may name a record of the split topic.
	return l.digest == digest(original) && (h.split || l.source == fmt.Sprintf("%s/%d/%d", h.source, e.partition, e.offset))
}
