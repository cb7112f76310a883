package workload

import (
	"fmt"
	"slices"
)

// maxTargets keeps a request within the limit on targets, and within Kafka's default record size.
const maxTargets = 50_000

// Subscription is one request's worth of a client's interest.
type Subscription struct {
	ID, Client       string
	Targets, Filters []string
	Synced           bool
}

// Subscriptions lists what must be subscribed before the events flow. Each names its cm-handles one by one.
func (w *Workload) Subscriptions() []Subscription {
	ids := w.Handles()
	var all []Subscription
	for index, c := range w.clients {
		var targets []string
		for handle := range w.subscribers {
			if w.subscribers[handle].has(index) {
				targets = append(targets, ids[handle])
			}
		}
		for part, chunk := range slices.Collect(slices.Chunk(targets, maxTargets)) {
			all = append(all, Subscription{
				ID: fmt.Sprintf("%s-%d", c.name, part+1), Client: c.name, Targets: chunk, Filters: c.filters(), Synced: w.IsSynced(),
			})
		}
	}
	return all
}

// filters begins with one that no edit matches and no other client has, so that clients can't share their matching.
func (c client) filters() []string {
	filters := []string{"/ran-network/NearRTRIC/ExternalFunction[@id='" + c.name + "']"}
	for i, b := range branches {
		if c.branches.has(i) {
			filters = append(filters, "/ran-network/NearRTRIC/"+b.function+"/"+b.list)
		}
	}
	return filters
}
