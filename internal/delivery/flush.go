package delivery

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// budgetMemory is how long a topic's limit on batches is believed before larger ones are tried again.
const budgetMemory = 5 * time.Minute

var errNoAnswer = errors.New("the broker did not acknowledge it in time")

// Rejection is a record that a broker refused for what it is, so that trying again is useless.
type Rejection struct {
	Source   *kafka.Record // the input that it came of
	Refused  kafka.Record
	TooLarge bool
	Err      error
	// AfterCommit is as a Run's.
	AfterCommit func(func())
}

func tooLarge(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
}

func recordsFault(err error) bool {
	return tooLarge(err) || errors.Is(err, kerr.InvalidRecord) || errors.Is(err, kerr.CorruptMessage) || errors.Is(err, kerr.InvalidTimestamp)
}

// flush empties the outbox. When it returns nil, each record is written, replaced or held.
func (w *worker) flush() error {
	for wroteRows := false; len(w.outbox.queue) > 0; {
		round := w.outbox.nextRound()
		// A record after a row, such as a reply, may promise that the row counts. Readers drop a row from a
		// worker that was replaced, so the worker first makes sure that it is still a member.
		if wroteRows && !round[0].row {
			if err := w.confirmMembership(); err != nil {
				return err
			}
		}
		wroteRows = round[0].row
		if err := w.producer.send(round); err != nil {
			return err
		}
		var failed []*outgoing
		for _, out := range round {
			switch {
			case out.err == nil:
				out.sent = true
				out.to.written.Records++
				out.to.written.Bytes += int64(len(out.value))
			case recordsFault(out.err):
				if err := w.refused(out); err != nil {
					return err
				}
			default:
				failed = append(failed, out)
			}
		}
		if len(failed) > 0 {
			if err := w.suspend(failed, len(failed) < len(round)); err != nil {
				return err
			}
		}
		for _, out := range round {
			out.err = nil
		}
		w.outbox.sweep()
	}
	return nil
}

// refused deals with a record whose batch the broker would not take. The broker wrote none of the
// batch, so the transaction can go on. Batches are halved until they pass or the offender is alone.
func (w *worker) refused(out *outgoing) error {
	to := out.to
	if to.round.Records > 1 {
		to.budget = int(to.round.Bytes / 2)
		if tooLarge(out.err) {
			to.budgetUntil = time.Now().Add(budgetMemory)
		}
		return nil
	}
	var substitute *kafka.Record
	if w.group.cfg.Rejected != nil {
		substitute = w.group.cfg.Rejected(Rejection{
			Source:      out.source,
			Refused:     kafka.Record{Topic: to.topic, Key: out.content.Key, Headers: out.content.Headers, Value: out.value},
			TooLarge:    tooLarge(out.err),
			Err:         out.err,
			AfterCommit: func(f func()) { w.afterCommit = append(w.afterCommit, f) },
		})
	}
	if substitute == nil {
		return fmt.Errorf("write to %s: %w", to.topic, out.err)
	}
	*out = outgoing{source: out.source, content: substitute, value: substitute.Value, hash: kafka.Hash(substitute.Key), stage: out.stage}
	w.outbox.address(out, substitute.Topic)
	return nil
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
	for i := range w.outbox.queue {
		out := &w.outbox.queue[i]
		if f, ok := blamed[out.to.topic]; ok && !out.sent {
			w.partitions[out.source.Partition].hold(out.to.topic, out.source.Offset, f)
			out.sent = true
		}
	}
	return w.openProducer(w.ctx)
}
