package loadtest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/loadtest/workload"
)

// stallTimeout is how long a forwarder may deliver nothing before the rest counts as lost.
const stallTimeout = 90 * time.Second

// Run is one sequence of events through a fixture whose topics were empty, and the check of every copy.
type Run struct {
	// Progress, if set, is told about once a second how far a step is.
	Progress func(line string)

	fixture  *Fixture
	verifier *workload.Verifier
	producer *kgo.Client
	sent     int
	failure  atomic.Pointer[error]
	reported time.Time

	reader  *kgo.Client // nil until Verify or Pace
	reading sync.WaitGroup
}

// NewRun starts a run of a forwarder. If common is set, the common topic must get every event too.
func (f *Fixture) NewRun(common bool) (*Run, error) {
	producer, err := f.conn.Client(kgo.DefaultProduceTopic(f.Names.Source), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerLinger(time.Millisecond), kgo.ProducerBatchMaxBytes(128<<10), kgo.RecordDeliveryTimeout(stallTimeout))
	if err != nil {
		return nil, err
	}
	return &Run{fixture: f, verifier: f.Workload.NewVerifier(common), producer: producer}, nil
}

// Close ends the run's connections.
func (r *Run) Close() {
	r.producer.Close()
	if r.reader != nil {
		r.reader.Close()
		r.reading.Wait()
	}
}

func (r *Run) report(line func() string) {
	if r.Progress != nil && time.Since(r.reported) >= time.Second {
		r.reported = time.Now()
		r.Progress(line())
	}
}

func (r *Run) send(ctx context.Context, count int, due time.Time) {
	note := func(_ *kgo.Record, err error) {
		if err != nil {
			r.failure.Store(new(err))
		}
	}
	first := r.verifier.Expect(count, due)
	for number := first; number < first+count; number++ {
		r.producer.Produce(ctx, r.fixture.Workload.Event(number), note)
	}
	r.sent += count
}

func (r *Run) flush(ctx context.Context) error {
	err := r.producer.Flush(ctx)
	if failure := r.failure.Load(); failure != nil {
		return fmt.Errorf("write to %s: %w", r.fixture.Names.Source, *failure)
	}
	return err
}

// Fill writes a backlog to the source.
func (r *Run) Fill(ctx context.Context, events int) error {
	for left := events; left > 0 && ctx.Err() == nil && r.failure.Load() == nil; left -= 1000 {
		r.send(ctx, min(left, 1000), time.Time{})
		r.report(func() string { return fmt.Sprintf("writing a backlog: %d of %d events", r.sent, events) })
	}
	return r.flush(ctx)
}

// Window is the measured part of the work on a backlog.
type Window struct {
	Events  float64
	Elapsed time.Duration
	CPU     time.Duration
}

// Rate is in events a second.
func (w Window) Rate() float64 { return w.Events / w.Elapsed.Seconds() }

// CPUPerEvent is in microseconds.
func (w Window) CPUPerEvent() float64 { return w.CPU.Seconds() * 1e6 / w.Events }

// Drain watches a forwarder work through the backlog, and measures it once the share warmUp is done.
// It follows the outputs' end offsets, so it needs no help from the forwarder and reads nothing yet.
func (r *Run) Drain(ctx context.Context, warmUp float64, cpu func() time.Duration) (Window, error) {
	type sample struct {
		done float64
		at   time.Time
		cpu  time.Duration
	}
	copies := float64(r.verifier.Tally().Lost)
	var first, last sample
	for last.at = time.Now(); last.done < 0.98; {
		if !kafka.Sleep(ctx, 50*time.Millisecond) {
			return Window{}, ctx.Err()
		}
		ends, err := r.fixture.admin.ListEndOffsets(ctx, r.fixture.outputs()...)
		now := sample{at: time.Now(), cpu: cpu()}
		ends.Each(func(end kadm.ListedOffset) { now.done += float64(end.Offset) / copies })
		switch {
		case errors.Join(err, ends.Error()) == nil && now.done > last.done:
			// A short backlog may end with the first sample after the warm-up. The window then starts at the sample before.
			if first.at.IsZero() && now.done >= 0.98 {
				first = last
			} else if first.at.IsZero() && now.done >= warmUp {
				first = now
			}
			last = now
		case time.Since(last.at) > stallTimeout:
			return Window{}, errors.Join(fmt.Errorf("forwarding stands still at %.0f%%", 100*last.done), err)
		case last.done == 0:
			last.cpu = now.cpu
		}
		r.report(func() string { return fmt.Sprintf("forwarding flat out: %.0f%%", 100*min(1, last.done)) })
	}
	return Window{Events: (min(1, last.done) - first.done) * float64(r.sent), Elapsed: last.at.Sub(first.at), CPU: last.cpu - first.cpu}, nil
}

// Burst writes a backlog for a forwarder that is running, and measures all the work until the last copy is read.
// Unlike Drain it suits the synced path, whose first stage would finish within a warm-up.
func (r *Run) Burst(ctx context.Context, events int, cpu func() time.Duration) (Window, error) {
	if err := r.startReading(); err != nil {
		return Window{}, err
	}
	start, before := time.Now(), cpu()
	if err := r.Fill(ctx, events); err != nil {
		return Window{}, err
	}
	left, changed := r.verifier.Tally().Lost, time.Now()
	for left > 0 && kafka.Sleep(ctx, 10*time.Millisecond) {
		if now := r.verifier.Tally().Lost; now != left {
			left, changed = now, time.Now()
		} else if time.Since(changed) > stallTimeout {
			return Window{}, fmt.Errorf("forwarding stands still with %d copies to come", left)
		}
		r.report(func() string { return fmt.Sprintf("forwarding flat out: %d copies to come", left) })
	}
	return Window{Events: float64(events), Elapsed: time.Since(start), CPU: cpu() - before}, ctx.Err()
}

func (r *Run) startReading() (err error) {
	if r.reader != nil {
		return nil
	}
	clients := map[string]int{}
	for i, topic := range r.fixture.outputs() {
		clients[topic] = workload.Common + i
	}
	// The embedded broker needs the limit of a fetch to be above the sum of the limits of its partitions.
	r.reader, err = r.fixture.conn.Client(kgo.ConsumeTopics(r.fixture.outputs()...), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxPartitionBytes(256<<10), kgo.FetchMaxBytes(96<<20), kgo.FetchMaxWait(500*time.Millisecond))
	if err != nil {
		return err
	}
	r.reading.Go(func() {
		// Fetch errors need no handling, because a copy that can't be read counts as lost.
		for fetches := r.reader.PollFetches(context.Background()); !fetches.IsClientClosed(); fetches = r.reader.PollFetches(context.Background()) {
			now := time.Now()
			fetches.EachPartition(func(p kgo.FetchTopicPartition) {
				if len(p.Records) > 0 {
					r.verifier.Observe(clients[p.Topic], p.Records, now)
				}
			})
		}
	})
	return nil
}

// Verify reads the outputs until every copy is there, or none has come for a long time.
func (r *Run) Verify(ctx context.Context) (workload.Tally, error) {
	if err := r.startReading(); err != nil {
		return workload.Tally{}, err
	}
	var tally workload.Tally
	// The loop polls once more after the last copy, so that a late repeat is counted.
	for changed := time.Now(); kafka.Sleep(ctx, 200*time.Millisecond); {
		now := r.verifier.Tally()
		if now != tally {
			tally, changed = now, time.Now()
		} else if tally.Lost == 0 || time.Since(changed) > stallTimeout {
			return r.verifier.Compare(), nil
		}
		r.report(func() string {
			return fmt.Sprintf("verifying: %d copies read, %d to come", tally.Delivered, tally.Lost)
		})
	}
	return tally, ctx.Err()
}

// DeleteClientTopic deletes a client's topic, and expects nothing more in it.
func (r *Run) DeleteClientTopic(ctx context.Context, client int) error {
	topic := r.fixture.outputs()[client-workload.Common]
	r.verifier.Ignore(client)
	r.reader.PurgeTopicsFromClient(topic)
	return r.fixture.delete(ctx, []string{topic})
}
