package delivery

import (
	"fmt"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// flush empties the outbox. When it returns nil, each record is written, replaced or held.
func (w *worker) flush() error {
	for start, first := time.Now(), true; len(w.outbox.queue) > 0; first = false {
		var err error
		if !first {
			err = w.cutShort(time.Since(start))
		}
		if err == nil && len(w.outbox.queue) > 0 {
			err = w.sendRound()
		}
		if err != nil {
			return err
		}
		w.outbox.sweep()
	}
	return nil
}

func (w *worker) sendRound() error {
	round := w.outbox.nextRound()
	if len(round) == 0 { // Only refused copies are left.
		return w.decideRefusals(true)
	}
	// A record after a row, such as a reply, may promise that the row counts. Readers drop a row from a
	// worker that was replaced, so the worker first makes sure that it is still a member.
	if w.wroteRows && !round[0].row {
		if err := w.confirmMembership(); err != nil {
			return err
		}
	}
	w.wroteRows = round[0].row
	codecs := w.group.cluster.Codecs()
	level := codecs.Level()
	if err := w.producer.send(round); err != nil {
		return err
	}
	var failed []*outgoing
	undecided := false
	for _, out := range round {
		switch to := out.to; {
		case out.err == nil:
			if err := w.checkSoleWriter(out); err != nil {
				return err
			}
			out.sent, to.lastSent = true, max(to.lastSent, out.number)
			if !out.notice { // A topic that takes only notices still refuses copy after copy.
				to.refusals = 0
			}
			to.written.Records++
			to.written.Bytes += int64(len(out.value))
		case codecs.Refused(level, out.err): // It goes in the next round.
		case kafka.RefusesContent(out.err):
			if err := w.refused(out); err != nil {
				return err
			}
		default:
			failed = append(failed, out)
		}
		undecided = undecided || out.to.undecided > 0
	}
	if len(failed) > 0 {
		if err := w.suspend(failed, len(failed) < len(round)); err != nil {
			return err
		}
	}
	if undecided {
		return w.decideRefusals(false)
	}
	return nil
}

// cutShort ends a flush that takes too long, by holding copies that can wait. They follow between live batches.
func (w *worker) cutShort(took time.Duration) error {
	overdue := w.group.cfg.Transactional && w.overdue()
	switch {
	case w.group.cfg.State != nil: // It has no cursors.
	case overdue && w.throttle.left() > 0 && w.past.batchLimit > smallBatch:
		return errRedo // A quota is no topic's fault, and a smaller batch will fit.
	case overdue || took > w.group.cfg.SessionTimeout/20:
		// A topic that takes only small batches needs many rounds. A copy that a later one has passed can't be held.
		w.holdUnsent(func(out *outgoing) (fault, bool) {
			return deferred(), (overdue || out.to.budget < topicBytes) && out.number > out.to.lastSent && !out.refused
		})
		w.outbox.sweep()
	}
	return nil
}

// holdUnsent takes the copies that pick chooses out of the outbox, and moves their topics' cursors back to them.
func (w *worker) holdUnsent(pick func(*outgoing) (fault, bool)) {
	for i := range w.outbox.queue {
		out := &w.outbox.queue[i]
		if !out.holdable || out.sent {
			continue
		}
		if f, ok := pick(out); ok {
			w.partitions[out.source.Partition].hold(out.to.topic, out.source.Offset, f)
			if out.sent = true; out.refused {
				out.to.undecided--
			}
		}
	}
}

// suspend holds the copies for topics that are to blame for a failed round. If none is, the fault is the worker's.
func (w *worker) suspend(failed []*outgoing, othersPassed bool) error {
	cause := fmt.Errorf("write to %s: %w", failed[0].to.topic, failed[0].err)
	suspects, catchingUp := map[string]error{}, false
	for _, out := range failed {
		if out.holdable {
			suspects[out.to.topic] = out.err
			catchingUp = catchingUp || w.partitions[out.source.Partition].cursors[out.to.topic] != nil
		}
	}
	if len(suspects) == 0 || w.group.faults == nil {
		return cause
	}
	// If every topic of a round failed, the brokers are the likelier cause, unless the round had only one topic.
	blamed := w.group.faults.blame(w.ctx, suspects, othersPassed || catchingUp || len(suspects) == 1)
	if len(blamed) == 0 {
		return cause
	}
	// Some of the topic's partitions may have taken later copies. Those would come twice.
	if w.group.cfg.Transactional {
		return errRedo
	}
	w.holdUnsent(func(out *outgoing) (fault, bool) {
		f, ok := blamed[out.to.topic]
		return f, ok
	})
	return w.openProducer(w.ctx)
}
