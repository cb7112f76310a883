package delivery

import (
	"context"
	"maps"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// Replay asks for a topic's copies again from a time on. It is only a cursor that is set back.
type Replay struct {
	// Name and Number tell it from every other.
	Name   string
	Number int64
	Topic  string
	From   time.Time
}

// replays has the number of each replay that a partition has started, by name. It is committed with the cursors, so
// that each starts once. It is replaced, never changed.
type replays map[string]int64

func (h *Holding) replays() (list []Replay, numbers replays) {
	if h == nil || h.Replays == nil {
		return nil, nil
	}
	if list = h.Replays(); len(list) > 0 {
		numbers = replays{}
	}
	for _, r := range list {
		numbers[r.Name] = r.Number
	}
	return list, numbers
}

// replaysDue reports whether a partition has a replay to start, or one to forget.
func (w *worker) replaysDue() bool {
	_, numbers := w.group.cfg.Holding.replays()
	for _, p := range w.partitions {
		if p.loaded() && !maps.Equal(p.replays, numbers) {
			return true
		}
	}
	return false
}

// startReplays sets cursors back for the replays that are new.
func (w *worker) startReplays() error {
	list, numbers := w.group.cfg.Holding.replays()
	for _, p := range w.partitions {
		if !p.loaded() || !w.preparedFor(p) {
			continue
		}
		for _, r := range list {
			if p.replays[r.Name] != r.Number {
				if err := w.startReplay(p, r); err != nil {
					return err
				}
			}
		}
		p.replays = numbers
	}
	return nil
}

func (w *worker) startReplay(p *partition, r Replay) error {
	ctx, cancel := context.WithTimeout(w.ctx, w.group.cfg.SessionTimeout/5)
	defer cancel()
	offset, err := w.group.cluster.OffsetAt(ctx, kafka.Partition{Topic: p.topic, Number: p.number}, r.From)
	if err == nil && offset >= 0 && offset < p.next {
		p.hold(r.Topic, offset, deferred())
		p.cursors[r.Topic].end = 0 // Any record up to the live offset may be for it.
	}
	return err
}
