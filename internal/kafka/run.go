package kafka

import (
	"context"
	"iter"

	"github.com/lovoo/goka"
)

// Run is consecutive records of one input partition, as they were written, and the way out for
// what comes of them. It is valid until the goka callback that got it returns.
type Run struct {
	worker    *worker
	partition *partition
	records   []*Record
	// taken is how many of the records the callback has been given.
	taken int
	// resumed is set when the records are read again, for these suspended topics alone.
	resumed holds
}

// RunOf is the run behind a goka callback's message, which stands for the run's first record.
func RunOf(ctx goka.Context) *Run {
	return ctx.Context().Value(sessionKey{}).(*session).claims[ctx.Partition()].run
}

// Records yields the run's records. It stops early when enough output is waiting; the rest come in a later run.
func (r *Run) Records() iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		for i, record := range r.records {
			if i > 0 && r.worker.outbox.full() {
				return
			}
			r.taken = i + 1
			if !record.Attrs.IsControl() && !yield(record) {
				return
			}
		}
	}
}

// Context ends when the replica stops, or this worker leaves the group.
func (r *Run) Context() context.Context { return r.worker.ctx }

// Worker numbers the worker, from 0. A worker has one run at a time, and the values that it was
// given to write are free again when a run is First.
func (r *Run) Worker() int { return r.worker.number }

// First reports whether all that this worker's earlier runs wrote has left.
func (r *Run) First() bool { return len(r.worker.outbox.queue) == 0 }

// Again reports whether these records were handed over before, and now only held copies are wanted.
func (r *Run) Again() bool { return r.resumed != nil }

// TopicID tells this input topic from an earlier one of the same name.
func (r *Run) TopicID() [16]byte { return r.partition.topicID }

// AfterCommit calls f once this run is committed, and never if it isn't.
func (r *Run) AfterCommit(f func()) { r.worker.afterCommit = append(r.worker.afterCommit, f) }

// Copy writes the key and headers of content, with this value, to a topic that may be suspended.
// The hash, from Hash, picks the partition.
func (r *Run) Copy(topic string, content *Record, value []byte, hash int32) {
	source := r.Record()
	if r.Again() {
		h := r.resumed[topic]
		if h == nil || source.Offset < h.Offset {
			return
		}
		h.Events = max(0, h.Events-1)
	} else if r.worker.held(r.partition, topic, source.Offset) {
		return
	}
	r.worker.outbox.add(topic, outgoing{source: source, content: content, value: value, hash: hash, holdable: true})
}

// Write writes a record to a topic that cmrelay can't do without. The hash picks the partition.
func (r *Run) Write(record *Record, hash int32) {
	r.worker.outbox.add(record.Topic, outgoing{source: r.Record(), content: record, value: record.Value, hash: hash})
}

// WriteRow writes a row of the group's table, under any key, to the partition of the current record.
// A record that is applied in steps numbers them, so that a stale replica can't take the table back to an earlier one.
func (r *Run) WriteRow(row *Record, step int) {
	source := r.Record()
	row.Headers = append(row.Headers, position(r.partition.topicID, source.Offset*maxSteps+int64(step)))
	r.worker.outbox.add(row.Topic, outgoing{source: source, content: row, value: row.Value, hash: source.Partition, row: true})
}

// Record is the record that the callback has now, as it was written.
func (r *Run) Record() *Record { return r.records[r.taken-1] }

// gokaProducer adds what a callback emits to the batch in hand. Its promises are kept at once:
// if the write fails, so does the batch, and goka's state is thrown away.
type gokaProducer struct {
	sessions *sessions
	table    string
}

func (p gokaProducer) Close() error { return nil }

func (p gokaProducer) Emit(topic, key string, value []byte) *goka.Promise {
	return p.EmitWithHeaders(topic, key, value, nil)
}

func (p gokaProducer) EmitWithHeaders(topic, key string, value []byte, headers goka.Headers) *goka.Promise {
	record := &Record{Topic: topic, Key: []byte(key), Value: value}
	for name, value := range headers {
		record.Headers = append(record.Headers, Header{Key: name, Value: value})
	}
	if run := p.sessions.emitting.Load(); topic == p.table {
		run.WriteRow(record, 0)
	} else {
		run.Write(record, Hash(record.Key))
	}
	_, keep := goka.NewPromiseWithFinisher()
	return keep(nil, nil)
}
