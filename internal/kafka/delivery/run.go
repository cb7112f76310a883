package delivery

import (
	"context"
	"iter"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// Run is consecutive records of one input partition, as they were written, and the way out for
// what comes of them. It is valid until the handler that got it returns.
type Run struct {
	worker    *worker
	partition *partition
	records   []*kafka.Record
	// taken is how many of the records the callback has been given.
	taken int
	// resumed is set when the records are read again, for these suspended topics alone.
	resumed cursors
	err     error // of Flush
}

// Records yields the run's records. It stops early when enough output is waiting; the rest come in a later run.
func (r *Run) Records() iter.Seq[*kafka.Record] {
	return func(yield func(*kafka.Record) bool) {
		for i, record := range r.records {
			if i > 0 && r.worker.full() {
				return
			}
			r.taken = i + 1
			if !record.Attrs.IsControl() && !yield(record) {
				return
			}
		}
	}
}

// Ahead has all records that Records may yield, to prepare for them.
func (r *Run) Ahead() []*kafka.Record { return r.records }

// Context ends when the replica stops, or this worker leaves the group.
func (r *Run) Context() context.Context { return r.worker.ctx }

// RunInfo tells a handler where a run comes from.
type RunInfo struct {
	// Worker numbers the worker, from 0. A worker has one run at a time.
	Worker int
	// Flushed is set when all output of this worker's earlier runs is sent, so that its memory can be used again.
	Flushed bool
	// Again is set when the records were handed over before, and now only the held copies are wanted.
	Again bool
	// TopicID tells this input topic from an earlier one of the same name.
	TopicID [16]byte
	// Shift, added to an offset, tells a record from one that a truncation has taken.
	Shift int64
}

// Info describes the run.
func (r *Run) Info() RunInfo {
	return RunInfo{
		Worker: r.worker.number, Flushed: len(r.worker.outbox.queue) == 0, Again: r.resumed != nil,
		TopicID: r.partition.topicID, Shift: r.partition.shift,
	}
}

// AfterCommit calls f once this run is committed, and never if it isn't.
func (r *Run) AfterCommit(f func()) { r.worker.afterCommit = append(r.worker.afterCommit, f) }

// Admit reports whether a topic that may be suspended is to get a copy of the current record now. If so,
// Copy must follow. If not, the copy is held or was delivered before, and need not be made.
func (r *Run) Admit(topic string, size int) bool {
	w, offset := r.worker, r.Record().Offset
	fits := size <= smallCopy || w.outbox.admitted == 0 || w.outbox.admitted+size <= admittedBytes
	if r.resumed != nil {
		h := r.resumed[topic]
		if h == nil || offset < h.Offset {
			return false
		}
		if !fits {
			h.Offset = offset
			delete(r.resumed, topic)
			return false
		}
		h.Events = max(0, h.Events-1)
	} else if w.held(r.partition, topic, offset) {
		return false
	} else if !fits {
		r.partition.hold(topic, offset, deferred())
		return false
	}
	w.outbox.admitted += size
	return true
}

// Copy writes the key and headers of content, with this value, to a topic that Admit or Topic has allowed.
// The hash, from kafka.Hash, picks the partition.
func (r *Run) Copy(topic string, content *kafka.Record, value []byte, hash int32) {
	r.add(topic, outgoing{content: content, value: value, hash: hash, holdable: true})
}

// Flush writes what the outbox holds, so that a handler can stream more output than fits in memory.
// It is not for a group that holds copies. After an error the handler must return.
func (r *Run) Flush() error {
	if r.err == nil {
		r.err = r.worker.flush()
	}
	return r.err
}

// Write writes a record to a topic that cmrelay can't do without. The hash picks the partition.
// The record has its offset once it is written.
func (r *Run) Write(record *kafka.Record, hash int32) {
	r.add(record.Topic, outgoing{content: record, value: record.Value, hash: hash})
}

// WriteRow writes a row of a table that has no transactions, under any key, to the partition of the current record.
func (r *Run) WriteRow(row *kafka.Record) {
	source := r.Record()
	row.Headers = append(row.Headers, position(r.partition.topicID, (source.Offset+r.partition.shift)*positionsPerOffset))
	r.add(row.Topic, outgoing{content: row, value: row.Value, hash: source.Partition, row: true})
}

func (r *Run) add(topic string, out outgoing) {
	out.source, r.partition.wrote = r.Record(), true
	r.worker.outbox.add(topic, out)
}

// Record is the record that the callback has now, as it was written.
func (r *Run) Record() *kafka.Record { return r.records[r.taken-1] }
