package delivery

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

const (
	// budgetMemory is how long a topic's refusals are remembered. After that, larger batches are tried again.
	budgetMemory = 5 * time.Minute
	// maxRefusals is how many copies in a row a topic may refuse before it is suspended.
	maxRefusals = 10
	// rememberedRefusals is for how many of a partition's records Rejection.Again is known.
	rememberedRefusals = 256
)

var errRefused = errors.New("refuses a record that can't be left out")

// Rejection is a record that a broker refused for what it is, so that trying again is useless.
type Rejection struct {
	Source   *kafka.Record // the input that it came of
	Refused  kafka.Record
	TooLarge bool
	Err      error
	// Again is set when another copy of the same input has been rejected before.
	Again bool
	// AfterCommit is as a Run's.
	AfterCommit func(func())
}

// refused deals with a record whose batch the broker would not take. Batches are halved until they pass or the offender is alone.
func (w *worker) refused(out *outgoing) error {
	// A transaction can go on only if none of the batch was written. An earlier try may have
	// been, if its answer was lost and the topic's rules have changed since.
	if w.producer.resends.seen() {
		return errRedo
	}
	to := out.to
	if kafka.TooLarge(out.err) || to.round.Records == 1 {
		to.budgetUntil = time.Now().Add(budgetMemory)
	}
	switch {
	case to.round.Records > 1:
		to.budget = int(to.round.Bytes / 2)
	case !out.holdable:
		return w.substitute(out)
	case w.group.cfg.State != nil:
		if !w.group.cfg.State.Refused(out.rejection()) {
			w.group.faults.refusing(to.topic)
		}
		return errRedo
	case out.notice:
		out.sent = true // Its copy is a dead letter, and there is no other way to tell the topic.
	case to.topic == w.group.cfg.Holding.Required:
		return w.suspendRefusing(to)
	default:
		out.refused = true
		to.refusals++
		to.undecided++
		if notices := w.group.cfg.Holding.Notices; notices != nil && to.refusals < maxRefusals {
			out.notices = new(notices(out.rejection()))
		}
	}
	return nil
}

// decideRefusals tells whether refused copies are at fault, or their topic. A copy is if the topic has taken
// a later one, or if there is no later one to try. The topic is if it has refused too many in a row.
func (w *worker) decideRefusals(last bool) (err error) {
	for i := 0; i < len(w.outbox.queue) && err == nil; i++ {
		out := &w.outbox.queue[i]
		switch to := out.to; {
		case !out.refused || out.sent || out.notices != nil && len(*out.notices) > 0:
		case to.undecided >= maxRefusals && to.refusals > 0, last && to.refusals >= maxRefusals:
			err = w.suspendRefusing(to)
		case last, to.refusals == 0:
			to.undecided--
			err = w.substitute(out)
		}
	}
	return err
}

func (w *worker) suspendRefusing(to *destination) error {
	f := w.group.faults.refusing(to.topic)
	to.budget = topicBytes // It will take large batches once it is mended.
	passed := slices.ContainsFunc(w.outbox.queue, func(out outgoing) bool { return out.to == to && !out.sent && out.number < to.lastSent })
	if passed && w.group.cfg.Transactional { // The later copy that another partition has taken would come twice.
		return errRedo
	}
	w.holdUnsent(func(out *outgoing) (fault, bool) { return f, out.to == to })
	return nil
}

func (out *outgoing) rejection() Rejection {
	refused := kafka.Record{Topic: out.to.topic, Key: out.content.Key, Headers: out.content.Headers, Value: out.value}
	return Rejection{Source: out.source, Refused: refused, TooLarge: kafka.TooLarge(out.err), Err: out.err}
}

// substitute replaces a refused record by the one that the Rejected hook names.
func (w *worker) substitute(out *outgoing) error {
	var substitute *kafka.Record
	if w.group.cfg.Rejected != nil {
		r := out.rejection()
		r.Again = out.holdable && w.partitions[out.source.Partition].noteRefusal(out.source.Offset)
		r.AfterCommit = func(f func()) { w.afterCommit = append(w.afterCommit, f) }
		substitute = w.group.cfg.Rejected(r)
	}
	switch {
	case substitute == nil && kafka.TooLarge(out.err):
		return fmt.Errorf("the topic %s %w, of %d bytes before compression: raise its max.message.bytes: %w", out.to.topic, errRefused, out.size, out.err)
	case substitute == nil:
		return fmt.Errorf("the topic %s %w: check its settings: %w", out.to.topic, errRefused, out.err)
	}
	*out = outgoing{source: out.source, content: substitute, value: substitute.Value, hash: kafka.Hash(substitute.Key), stage: out.stage, number: out.number}
	w.outbox.address(out, substitute.Topic)
	return nil
}

// noteRefusal notes that a copy of the record at an offset was refused, and reports whether one had been before.
func (p *partition) noteRefusal(offset int64) (again bool) {
	if again = slices.Contains(p.refused, offset); !again {
		p.refused = slices.Concat(p.refused[max(0, len(p.refused)-rememberedRefusals):], []int64{offset})
	}
	return again
}
