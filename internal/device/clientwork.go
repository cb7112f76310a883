package device

// clientWork is what a partition has yet to do for one client.
type clientWork struct {
	name  string
	queue queue
	// waiting has the devices that wait for a barrier, or for the client's topic to work. ready has those of them that
	// need wait no longer, and lastBarrier is the latest that any waits for.
	waiting     map[string]wait
	ready       []queued
	lastBarrier uint64
	// released is the barrier that had been passed when ready was last filled. again is set if a device has since come that waits for none.
	released uint64
	again    bool
	// nextBatch has the devices to queue once this batch is committed.
	nextBatch []queued
	// unsure has the devices that the client has asked for, and of which it has no snapshot of a load or a stale one.
	// loading has, with its round, each of them whose first load is under way.
	unsure  map[string]State
	loading map[string]uint64

	questions []*openQuestion
}

type wait struct {
	round uint64
	// barrier is 0 if the device waits only for the topic.
	barrier uint64
}

func (p *partition) work(client string) *clientWork {
	if p.clients[client] == nil {
		p.clients[client] = &clientWork{name: client, waiting: map[string]wait{}, unsure: map[string]State{}, loading: map[string]uint64{}}
	}
	return p.clients[client]
}

func (w *clientWork) idle() bool {
	return len(w.queue.items)+len(w.waiting)+len(w.ready)+len(w.nextBatch)+len(w.unsure)+len(w.questions) == 0
}

// forget takes a device out. w may be nil.
func (w *clientWork) forget(handle string) {
	if w != nil {
		delete(w.waiting, handle)
		delete(w.unsure, handle)
		delete(w.loading, handle)
	}
}

// passed reports whether a barrier has passed that began after the device first asked this.
func (w *clientWork) passed(item queued, p *partition) bool {
	known, found := w.waiting[item.handle]
	if !found {
		known.round = item.round
	}
	if known.barrier == 0 {
		known.barrier = p.barriers.next()
		w.waiting[item.handle], w.lastBarrier = known, known.barrier
	}
	return known.barrier <= p.passedFor(w.name)
}

// wait keeps a device until release finds that it can go on.
func (w *clientWork) wait(item queued) {
	known, found := w.waiting[item.handle]
	if !found || item.round < known.round {
		known.round = item.round
	}
	w.waiting[item.handle], w.again = known, w.again || known.barrier <= w.released
}

// waitAgain voids the barrier that a device waits for, if it does.
func (w *clientWork) waitAgain(handle string, barrier uint64) {
	if known, found := w.waiting[handle]; found {
		w.waiting[handle], w.lastBarrier = wait{known.round, barrier}, barrier
	}
}

// release readies the waiting devices that can go on. It looks at them only when something has changed.
func (w *clientWork) release(p *partition) {
	for _, item := range w.nextBatch {
		w.waitAgain(item.handle, p.barriers.next())
		w.queue.push(item)
	}
	if w.nextBatch = nil; len(w.ready) > 0 || len(w.waiting) == 0 {
		return
	}
	passed := p.passedFor(w.name)
	if _, works := p.output(w.name); !works || passed == w.released && !w.again {
		return
	}
	w.released, w.again = passed, false
	for handle, known := range w.waiting {
		if known.barrier <= passed {
			w.ready = append(w.ready, queued{handle, known.round})
		}
	}
}

// next gives the device to reconcile next. Those that have waited come first, which keeps their number small.
func (w *clientWork) next() (item queued, found bool) {
	if n := len(w.ready); n > 0 {
		item, w.ready = w.ready[n-1], w.ready[:n-1]
		return item, true
	}
	return w.queue.pop()
}

// owesFrom reports whether anything of a round, or of an earlier one, is yet to be done.
func (w *clientWork) owesFrom(round uint64) bool {
	if w.queue.hasFrom(round) || len(w.nextBatch) > 0 {
		return true
	}
	for _, known := range w.waiting {
		if known.round <= round {
			return true
		}
	}
	return false
}

// loadsFrom reports whether a first load of a round, or of an earlier one, is under way.
func (w *clientWork) loadsFrom(round uint64) bool {
	for _, since := range w.loading {
		if since <= round {
			return true
		}
	}
	return false
}
