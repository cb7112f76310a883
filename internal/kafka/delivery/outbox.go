package delivery

import (
	"bytes"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

const (
	// A round is the records that are produced together, with at most one batch for each partition.
	// Its limits bound a worker's memory.
	roundRecords = 20_000
	roundBytes   = 8 << 20
	// One event with many large copies can pass roundBytes by far. Past admittedBytes, the copies
	// that are larger than smallCopy are held, and delivered a few at a time between live batches.
	admittedBytes = 32 << 20
	smallCopy     = 16 << 10
	// topicBytes is a round's share for one topic: under Kafka's default limit for a batch.
	topicBytes = 1_000_000
	// recordOverhead is at least what framing adds to a record.
	recordOverhead = 64
)

// outgoing is a record that waits to be written.
type outgoing struct {
	to      *destination
	source  *kafka.Record // the input that it comes of
	content *kafka.Record // has its key and headers
	value   []byte
	err     error
	size    int
	stage   int
	number  int // counts the records that the outbox has taken
	hash    int32
	// holdable is set when the topic may be suspended.
	holdable bool
	row      bool // of the group's table
	sent     bool
	// refused is set when the topic has refused this copy alone. It waits for the verdict on the copies after it.
	refused bool
	// notice is set for a record that tells of a refused copy. notices are those that this copy is yet to be followed by.
	notice  bool
	notices *[]*kafka.Record
}

// destination is what a worker knows of one topic that it writes to.
type destination struct {
	topic string
	// budget is the bytes that one round may send. It shrinks while the topic refuses batches.
	budget      int
	budgetUntil time.Time
	// round is what the current round has taken; closed keeps later records behind one that didn't fit.
	round   Volume
	closed  bool
	written Volume // since the last commit
	// lastSent is the number of the latest record that the topic has taken.
	lastSent int
	// refusals counts the copies that it has refused since then, and undecided those of them that are still in the outbox.
	refusals, undecided int
}

// outbox keeps a batch's output in order, and deals it out in rounds.
type outbox struct {
	queue        []outgoing
	bytes        int
	limit        int // of bytes, at which the batch ends
	admitted     int // the bytes of the copies that Run.Admit has let in
	taken        int
	round        []*outgoing
	destinations map[string]*destination

	sequence []string
	stages   map[string]int // by input key
	rowStage int
	lastRow  int // one more than its index in the queue, or 0

	// The copies of one event share their key and headers, so those are measured once.
	measured     *kafka.Record
	measuredSize int
}

func (o *outbox) init(sequence []string) {
	o.destinations, o.sequence, o.stages = map[string]*destination{}, sequence, map[string]int{}
}

func (o *outbox) full() bool { return len(o.queue) >= roundRecords || o.bytes >= o.limit }

func (o *outbox) add(topic string, out outgoing) {
	o.taken++
	out.number = o.taken
	o.address(&out, topic)
	if slices.Contains(o.sequence, topic) {
		o.schedule(&out)
	}
	if o.bytes += out.size; out.row && o.supersedes(&out) {
		o.bytes -= o.queue[o.lastRow-1].size
		o.queue[o.lastRow-1] = out
		return
	}
	if o.queue = append(o.queue, out); out.row {
		o.lastRow = len(o.queue)
	}
}

// supersedes reports whether a row may take the place of the row before it. No other row lies between the two, so
// whatever part of the rows a crash leaves is still the table as it was after some input record.
func (o *outbox) supersedes(row *outgoing) bool {
	if o.lastRow == 0 {
		return false
	}
	last := &o.queue[o.lastRow-1]
	return last.stage == row.stage && last.to == row.to && last.hash == row.hash && bytes.Equal(last.content.Key, row.content.Key)
}

// schedule gives a record the first stage for its topic that is not before its input key's last write.
func (o *outbox) schedule(out *outgoing) {
	last := o.stages[string(out.source.Key)]
	out.stage = last
	if out.row { // rows stay in input order, which the fence relies on
		out.stage = max(last, o.rowStage)
	}
	for o.sequence[out.stage%len(o.sequence)] != out.to.topic {
		out.stage++
	}
	if out.row {
		o.rowStage = out.stage
	}
	if out.stage != last {
		o.stages[string(out.source.Key)] = out.stage
	}
}

// address gives a record its destination and its size.
func (o *outbox) address(out *outgoing, topic string) {
	if out.to = o.destinations[topic]; out.to == nil {
		out.to = &destination{topic: topic, budget: topicBytes}
		o.destinations[topic] = out.to
	}
	if o.measured != out.content {
		o.measured, o.measuredSize = out.content, recordOverhead+len(out.content.Key)
		for _, h := range out.content.Headers {
			o.measuredSize += len(h.Key) + len(h.Value) + 4
		}
	}
	out.size = o.measuredSize + len(out.value)
}

// nextRound takes what may go now: of the lowest stage, and for each topic a prefix within its
// budget, or one record. So a partition gets one batch a round, and a refusal can't reorder it.
func (o *outbox) nextRound() []*outgoing {
	stage := o.queue[0].stage
	for i := range o.queue {
		out := &o.queue[i]
		stage = min(stage, out.stage)
		out.to.round, out.to.closed = Volume{}, false
	}
	o.round = o.round[:0]
	for i, bytes := 0, 0; i < len(o.queue) && len(o.round) < roundRecords && bytes < 2*roundBytes; i++ {
		out := &o.queue[i]
		to := out.to
		if out.stage != stage || to.closed || out.refused {
			continue
		}
		if to.round.Records > 0 && int(to.round.Bytes)+out.size > to.budget {
			to.closed = true
			continue
		}
		to.round.Records++
		to.round.Bytes += int64(out.size)
		bytes += out.size
		o.round = append(o.round, out)
	}
	return o.round
}

// addNotices puts a refused copy's notices right after it, so that they are in order with the other copies.
func (o *outbox) addNotices(i int) {
	refused := o.queue[i]
	o.queue[i].notices = nil
	for _, record := range slices.Backward(*refused.notices) {
		out := outgoing{source: refused.source, content: record, value: record.Value, hash: refused.hash, number: refused.number, holdable: true, notice: true}
		o.address(&out, refused.to.topic)
		o.queue = slices.Insert(o.queue, i+1, out)
	}
}

// sweep drops what needs no more sending.
func (o *outbox) sweep() {
	for i := len(o.queue) - 1; i >= 0; i-- {
		if o.queue[i].notices != nil && !o.queue[i].sent {
			o.addNotices(i)
		}
	}
	o.queue = slices.DeleteFunc(o.queue, func(out outgoing) bool { return out.sent })
	if o.lastRow = 0; len(o.queue) == 0 {
		o.bytes, o.admitted, o.rowStage, o.measured = 0, 0, 0, nil
		clear(o.stages)
	}
}

// settle returns what was written since the last commit, and forgets idle topics and old budgets.
func (o *outbox) settle() map[string]Volume {
	written, now := map[string]Volume{}, time.Now()
	for topic, to := range o.destinations {
		if to.written.Records > 0 {
			written[topic] = to.written
		}
		if now.After(to.budgetUntil) {
			to.budget = topicBytes
			if to.written.Records == 0 {
				delete(o.destinations, topic)
			}
		}
		to.written = Volume{}
	}
	return written
}

// discard forgets the output of an aborted transaction.
func (o *outbox) discard() {
	clear(o.queue)
	o.queue = o.queue[:0]
	o.sweep()
	for _, to := range o.destinations {
		to.written, to.undecided = Volume{}, 0
	}
}
