package deadletters

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/routing/forward"
)

// Result is what became of one copy.
type Result string

// The results.
const (
	WouldDeliver Result = "would-deliver"
	Delivered    Result = "delivered"
	Skipped      Result = "skipped"
	Failed       Result = "failed"
)

// Outcome tells of one copy of a letter or, without a topic, of why it has none.
type Outcome struct {
	Letter string `json:"letter"`
	Topic  string `json:"topic,omitempty"`
	Result Result `json:"result"`
	Detail string `json:"detail,omitempty"`
}

// missed makes the copies that the forwarder would make today, for those who missed the event. With none, it says why.
func (r *Replayer) missed(ctx context.Context, letter Letter) (copies []*kafka.Record, why string, err error) {
	if letter.Cause == deadletter.Uncached {
		return nil, "only the cache missed it: cmrelay cache load brings that up to date", nil
	}
	if letter.Cause == deadletter.UnreadableLifecycle {
		return nil, "only the inventory missed it: cmrelay device import brings that up to date", nil
	}
	if !slices.Contains([]deadletter.Cause{deadletter.Unreadable, deadletter.TooLarge, deadletter.Rejected}, letter.Cause) {
		return nil, "it is not an event", nil
	}
	names := r.cfg.Names
	if _, isClients := names.ClientOf(letter.Topic); letter.Topic != "" && letter.Topic != names.Common && !isClients {
		return nil, letter.Topic + " is neither a client's topic nor the common topic, with these settings", nil
	}
	event, err := r.original(ctx, letter)
	if err != nil && !errors.Is(err, records.ErrNoTopic) {
		return nil, "", err
	}
	if event == nil {
		return nil, fmt.Sprintf("it was written without its %s, and the source no longer has the event", letter.Omitted), nil
	}
	r.copier.Release()
	result := r.copier.Copies(event, func(topic string, _ int) bool { return letter.Topic == "" || letter.Topic == topic })
	add := func(c forward.Copy) {
		// Partition holds the hash until the topic's number of partitions is known.
		copies = append(copies, &kafka.Record{Topic: c.Topic, Partition: c.Hash, Key: c.Content.Key, Headers: c.Content.Headers, Value: c.Value})
	}
	if letter.Topic != "" && letter.Topic == names.Common {
		add(forward.Copy{Topic: names.Common, Content: event, Value: event.Value, Hash: result.Hash})
		return copies, "", nil
	}
	if result.Unreadable != nil {
		return nil, fmt.Sprint("it is still unreadable: ", result.Unreadable), nil //nolint:nilerr // only this letter is skipped
	}
	for _, c := range result.Copies {
		add(c)
	}
	return copies, "nobody who missed it subscribes to it now", nil
}

func (e entry) skipReason() string {
	at := e.At.UTC().Format(time.RFC3339)
	if e.Done {
		return "it was replayed at " + at + "; --again repeats it"
	}
	return "a replay began at " + at + " and may have delivered it; --again repeats it"
}

// original finds a letter's event. When many topics refuse one event, only the first of its letters has the value.
func (r *Replayer) original(ctx context.Context, letter Letter) (*kafka.Record, error) {
	event, err := letter.original(ctx, r.cfg.Connection)
	if event != nil || letter.Omitted != deadletter.OmittedValue {
		return event, err
	}
	if r.withValue == nil {
		r.withValue = map[string][]string{}
		err := Each(ctx, r.cfg, Selection{}, func(l Letter) error {
			if l.Omitted == "" {
				r.withValue[l.Source] = append(r.withValue[l.Source], l.ID)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	for _, id := range r.withValue[letter.Source] {
		record, err := recordAt(ctx, r.cfg.Connection, r.cfg.Names.DeadLetters(), id)
		if err != nil {
			return nil, err
		}
		if record == nil {
			continue
		}
		if first := letterOf(record); letter.describes(first.Record) {
			return first.original(ctx, r.cfg.Connection)
		}
	}
	return nil, err
}
