package mirror

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
)

// survey is how the client's topic stood at one moment.
type survey struct {
	kafka.Topic
	records.Span
}

func (s survey) shape() shape { return shape{s.HexID(), s.Partitions()} }

func surveyOf(ctx context.Context, cluster *kafka.Cluster, topic string) (survey, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*kafka.RequestTimeout)
	defer cancel()
	found, err := cluster.Describe(ctx, topic)
	if err = cmp.Or(err, found[topic].Err); err != nil {
		return survey{}, records.Explain(topic, err)
	}
	span, err := records.SpanOf(ctx, cluster.Admin(), topic)
	if count := found[topic].Partitions(); err == nil && (len(span.Starts) < count || len(span.Ends) < count) {
		return survey{}, fmt.Errorf("not all brokers know the new partitions of %s yet", topic)
	}
	return survey{found[topic], span}, err
}

// place has the state hold the mirror's share, finds where to read each partition, and starts reading. What is
// asked for after that can't be missed.
func (r *runner) place(ctx context.Context) error {
	topic, err := surveyOf(ctx, r.cluster, r.cfg.Topic)
	if err != nil {
		return err
	}
	var numbers []int32
	for number := range int32(topic.Partitions()) {
		if r.cfg.Group == "" || slices.Contains(r.share.numbers, number) {
			numbers = append(numbers, number)
		}
	}
	if err := r.follow(topic.shape(), numbers); err != nil {
		return err
	}
	for _, number := range numbers {
		verify := func(b kafka.Bookmark) (kafka.Bookmark, error) {
			at := kafka.Partition{Topic: r.cfg.Topic, Number: number}
			verified, err := r.cluster.Verify(ctx, map[kafka.Partition]kafka.Bookmark{at: b})
			return verified[at], err
		}
		if err := r.take(number, topic.Starts[number].Offset, topic.Ends[number].Offset, verify); err != nil {
			return err
		}
	}
	from := map[int32]int64{}
	r.locked(func(s *state) {
		for number, p := range s.held {
			from[number] = p.next
		}
		s.placed = r.share.known
	})
	follower, err := records.Resume(r.cfg.Connection, r.cfg.Topic, topic.Topic, from)
	if err == nil {
		r.reader = read(ctx, follower)
	}
	return err
}

// follow brings the store and the state in line with the topic's shape.
func (r *runner) follow(topic shape, numbers []int32) error {
	if r.store != nil {
		dropped, err := r.store.claim(r.cfg.Topic, topic, digestOf(r.cfg.Subscriptions))
		if err != nil {
			return err
		} else if dropped != "" {
			r.cfg.Log.Warn("the mirror's stored copy is dropped", "folder", r.cfg.StateDir, "reason", dropped)
		}
	}
	var released []Change
	r.locked(func(s *state) {
		if s.topic == (shape{}) {
			s.topic = topic
		} else if s.topic != topic {
			released = s.reshape(topic, numbers, time.Now())
		}
	})
	r.tell(released...)
	return nil
}

// take has the state hold a partition, at an offset that the topic has.
func (r *runner) take(number int32, start, end int64, verify func(kafka.Bookmark) (kafka.Bookmark, error)) error {
	p := r.state.held[number] // Only this goroutine changes which are held.
	gained := p == nil
	if gained {
		if p = r.state.newPartition(number); r.store != nil {
			if err := r.store.load(p); err != nil {
				return err
			}
		}
		if p.next == nowhere && len(p.devices) == 0 && r.cfg.FromStart {
			p.next, p.unproven = 0, !r.cfg.ReadOnly
		}
		if p.history = end; !r.cfg.ReadOnly {
			p.resyncs.want(check)
		}
	}
	// New records get offsets that the stored copy has passed, and would be taken for repeats.
	truncated := gained && p.applied > end
	if gained && !truncated && p.last.Next > 0 {
		intact, err := verify(p.last)
		if err != nil {
			return err
		}
		truncated = intact.Next < p.last.Next
	}
	if truncated {
		r.cfg.Log.Warn("the topic has lost records that the mirror's stored copy has", "partition", number)
	} else if p.next < start && r.cfg.ReadOnly {
		return fmt.Errorf("%w: its oldest records have expired", ErrNeedsResync)
	} else if gained && p.next < start && p.savedPosition != nil {
		r.cfg.Log.Warn("records have expired that the mirror's stored copy lacks", "partition", number)
	}
	var restored []Change
	r.locked(func(s *state) {
		if p.next < start || truncated {
			p.skipTo(end)
		}
		if gained {
			restored = s.hold(p)
		}
	})
	r.tell(restored...)
	return nil
}

// polled is what one poll of the topic gave.
type polled struct {
	records []*kafka.Record
	err     error
	// next has each partition's offset after it.
	next []int64
}

// reader polls in the background, while the last records are applied.
type reader struct {
	polls <-chan polled
	stop  func()
}

func read(ctx context.Context, follower *records.Follower) *reader {
	ctx, cancel := context.WithCancel(ctx)
	polls, done := make(chan polled), make(chan struct{})
	go func() {
		defer close(done)
		defer follower.Close()
		for {
			var got polled
			got.records, got.err = follower.Poll(ctx)
			got.next = follower.Next()
			select {
			case polls <- got:
			case <-ctx.Done():
				return
			}
		}
	}()
	return &reader{polls, func() {
		cancel()
		<-done
	}}
}
