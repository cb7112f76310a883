package main

import "fmt"

// checkPlugin compares what the plugin is left sending with what is subscribed in the end.
func (res *result) checkPlugin(h *history) {
	asked := map[flow]pluginRequest{}
	for _, r := range h.told {
		for _, f := range r.flows {
			if asked[f] = r; r.stop {
				delete(asked, f)
			}
		}
	}
	wanted := map[flow]bool{}
	for _, c := range h.clients {
		for _, s := range c.subscriptions {
			if c.name == commonClient || !s.create.accepted() || !s.delete.sent.IsZero() {
				continue
			}
			if h.pending[s.id] {
				res.note(leftPending, "the last reply for %s has pending targets", s.id)
			}
			for _, f := range h.flowsOf(s) {
				if _, found := asked[f]; !found && !wanted[f] {
					res.note(notAsked, "%s wants %s of %s", s.id, f.filter, f.handle)
				}
				wanted[f] = true
			}
		}
	}
	for f, r := range asked {
		if !wanted[f] {
			res.note(notStopped, "nobody wants %s of %s, which was asked for at %s", f.filter, f.handle, clock(r.seen))
		}
	}
	res.pluginRequests, res.flows = len(h.told), len(wanted)
}

// flowsOf lists what a subscription wants of the devices as they are in the end. A cm-handle that it names counts even
// if no lifecycle event has told of it, but not once its device is deleted.
func (h *history) flowsOf(s *subscription) (flows []flow) {
	filters := s.filters()
	if filters == nil {
		filters = []string{"/"}
	} else {
		filters = s.part().spell(conditional.askedFor)
	}
	for handle, placements := range h.placements {
		taken := s.handles.has(handle) && s.handles != allHandles
		if len(placements) > 0 {
			last := placements[len(placements)-1]
			taken = !last.deleted && s.handles.has(handle) || s.takes(last)
		}
		for _, filter := range filters {
			if taken {
				flows = append(flows, flow{fmt.Sprintf("CH-%d", handle), filter})
			}
		}
	}
	return flows
}
