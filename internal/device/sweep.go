package device

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/routing"
)

const (
	// A batch sweeps for sweepBesideEvents while events are coming, since they wait for it, and otherwise for sweepAlone.
	sweepBesideEvents = 4 * time.Millisecond
	sweepAlone        = 40 * time.Millisecond
	// sweepBytes bounds the snapshots of one batch in the same way.
	sweepBytes = 8 << 20
)

// queued is a device to reconcile, and the round in which the reason for that was noticed.
type queued struct {
	handle string
	round  uint64
}

// queue has each device once, and the earliest rounds first.
type queue struct {
	items []queued
	has   map[string]struct{}
}

func (q *queue) push(item queued) {
	if q.has == nil {
		q.has = map[string]struct{}{}
	}
	_, found := q.has[item.handle]
	q.has[item.handle] = struct{}{}
	if n := len(q.items); n > 0 && item.round < q.items[n-1].round { // It has been taken before, and comes back.
		item.round = min(item.round, q.items[0].round)
		q.items = slices.Insert(q.items, 0, item)
	} else if !found {
		q.items = append(q.items, item)
	}
}

func (q *queue) pop() (item queued, found bool) {
	if len(q.items) == 0 {
		return item, false
	}
	item, q.items = q.items[0], q.items[1:]
	if delete(q.has, item.handle); len(q.items) == 0 {
		*q = queue{}
	}
	return item, true
}

// hasFrom reports whether any item is of a round or an earlier one.
func (q *queue) hasFrom(round uint64) bool { return len(q.items) > 0 && q.items[0].round <= round }

// queueChanges queues the devices that the tables' new rows reach, and those of clients whose topics are new.
func (o *Owner) queueChanges(tick bool) {
	changes := o.streams.TakeChanges()
	var all []string
	for _, p := range o.partitions {
		if !p.unswept && !changes.All {
			continue
		}
		if all == nil {
			all = o.allHandles()
		}
		for _, handle := range all {
			if PartitionOf(handle, o.Partitions) == p.number {
				p.everything.push(queued{handle, o.round})
			}
		}
		p.unswept = false
	}
	o.queue(changes.Devices, func(p *partition) *queue { return &p.changed })
	for client, reach := range changes.Clients {
		o.queue(*reach, func(p *partition) *queue { return &p.work(client).queue })
	}
	if tick || changes.Clients != nil {
		o.limits.forgetOld()
		o.queueNewTopics()
	}
}

// allHandles lists the devices that may need a tree or a row.
func (o *Owner) allHandles() []string {
	if len(o.streams.Names()) == 0 {
		return o.Subscriptions.SyncedHandles()
	}
	return o.streams.Handles(routing.Everywhere())
}

func (o *Owner) queue(reach routing.Reach, of func(*partition) *queue) {
	for _, handle := range o.streams.Handles(reach) {
		if p := o.partitions[PartitionOf(handle, o.Partitions)]; p != nil && routing.Cacheable(handle) {
			of(p).push(queued{handle, o.round})
		}
	}
}

func (o *Owner) queueNewTopics() {
	seen := map[string]uint32{}
	for _, p := range o.partitions {
		for _, client := range o.streams.Names() {
			old, known := o.topics[client]
			out, works := p.output(client)
			if seen[client] = old; works {
				seen[client] = topicFingerprint(out.topic)
			}
			if known && seen[client] != old {
				o.queue(o.streams.ReachOf(client), func(p *partition) *queue { return &p.work(client).queue })
			}
		}
		break // All partitions see the same topics.
	}
	o.topics = seen
}

// sweep reconciles queued devices for a moment. It serves the queues in turn, so that a long one delays no other.
func (o *Owner) sweep() error {
	deadline, bytes := time.Now().Add(sweepAlone), sweepBytes
	if time.Since(o.lastLive) < time.Second {
		deadline, bytes = time.Now().Add(sweepBesideEvents), sweepBytes/10
	}
	type source struct {
		*partition
		next func() (queued, bool)
	}
	var sources []source
	for _, p := range o.partitions {
		sources = append(sources, source{p, p.changed.pop}, source{p, p.everything.pop})
		for client, work := range p.clients {
			if work.release(p); work.idle() {
				delete(p.clients, client)
			} else {
				sources = append(sources, source{p, work.next})
			}
		}
	}
	rand.Shuffle(len(sources), func(i, j int) { sources[i], sources[j] = sources[j], sources[i] })
	for first := true; len(sources) > 0; {
		if !first && time.Now().After(deadline) || o.counts.SnapshotBytes > bytes {
			o.busy = true
			return nil
		}
		from := sources[0]
		item, found := from.next()
		if sources = sources[1:]; !found {
			continue
		}
		sources, from.visited, first = append(sources, from), append(from.visited, item), false
		if err := from.reconcile(item); err != nil {
			return err
		}
	}
	return nil
}
