package delivery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// A worker has two fetches and a batch in memory. These limits count compressed bytes, and kafka.FetchBudget the others.
const (
	// batchBytes is about a batch of usual events. A worker with few partitions takes more from each to get it.
	batchBytes          = 640 << 10
	partitionFetchBytes = 256 << 10
	fetchBytes          = 4 << 20
)

// fetchWait is how long a broker may hold a fetch without records. A newly assigned partition waits for the next fetch.
const fetchWait = 500 * time.Millisecond

// poll fetches more records, unless a batch of them is still waiting.
func (w *worker) poll() error {
	w.mu.Lock()
	waiting, wait := Volume{}, idleInterval
	if state := w.group.cfg.State; state != nil {
		if wait = stateInterval; state.Due() {
			wait = 0
		}
	} else if !w.opened.IsZero() {
		wait = commitInterval - time.Since(w.opened)
	}
	for _, p := range w.partitions {
		for _, record := range p.waiting()[:min(len(p.waiting()), w.group.cfg.MaxPollRecords)] {
			waiting.Records, waiting.Bytes = waiting.Records+1, waiting.Bytes+int64(len(record.Value))
		}
		if waiting.Records > 0 || len(w.resumable(p)) > 0 {
			wait = 0
		}
	}
	w.mu.Unlock()
	if w.truncated && waiting.Records == 0 {
		return w.stopTruncated()
	}
	if w.truncated || waiting.Records >= int64(w.group.cfg.MaxPollRecords) || waiting.Bytes >= batchBytes {
		return nil
	}
	due := 0
	if w.paused {
		w.consumer.ResumeFetchTopics(w.group.topic)
		w.paused, due = false, 1
	}
	if w.woken {
		return w.fetchOnTick(due)
	}
	return w.take(w.answers(wait))
}

// fetchOnTick gets all that has come up to now. due is the number of brokers that have just been asked.
//
// The consumer asks a broker again as soon as its answer is taken. That fetch returns with the first record, long before
// the next tick, and so needs another after it. A worker that reads from one broker saves it by pausing in time.
func (w *worker) fetchOnTick(due int) error {
	deadline := time.Now().Add(w.group.ticker.patience())
	early := w.consumer.PollFetches(nil) //nolint:staticcheck // without a context it doesn't wait
	err := w.take(early)
	due += len(early)
	for alone := due == 1; due > 0 && err == nil; {
		answers := w.answers(time.Until(deadline))
		if w.paused = alone && len(answers) > 0; w.paused {
			w.consumer.PauseFetchTopics(w.group.topic)
		}
		if err, due = w.take(answers), due-len(answers); len(answers) == 0 {
			break
		}
	}
	return err
}

// answers gives those that the consumer has, or waits for one. take must follow.
func (w *worker) answers(wait time.Duration) kgo.Fetches {
	ctx, cancel := context.WithTimeout(w.ctx, max(wait, 100*time.Microsecond))
	defer cancel()
	fetches := w.consumer.PollFetches(ctx)
	if err := ctx.Err(); err != nil && errors.Is(fetches.Err0(), err) {
		return nil
	}
	return fetches
}

// take gives the partitions their records, and only then lets them move to another member.
func (w *worker) take(fetches kgo.Fetches) (failure error) {
	defer w.consumer.AllowRebalance()
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(fetches) > 0 {
		w.fitFetches()
	}
	if err := w.verify(fetches); err != nil {
		return err
	}
	fetches.EachTopic(func(topic kgo.FetchTopic) {
		for _, fetched := range topic.Partitions {
			p := w.partitions[fetched.Partition]
			switch {
			case errors.As(fetched.Err, new(*kgo.ErrDataLoss)):
				w.truncated = true
			case fetched.Err != nil && !errors.Is(fetched.Err, kafka.ErrFetchFull):
				failure = fmt.Errorf("read %s: %w", w.group.topic, fetched.Err)
			}
			if len(fetched.Records) == 0 || w.truncated {
				continue
			}
			if p == nil || !p.loaded() {
				failure = errLost
				continue
			}
			p.end = fetched.HighWatermark
			p.receive(fetched.Records, fetched.LogStartOffset)
		}
	})
	w.skipEmptied()
	return failure
}

// fitFetches asks for as many compressed bytes as will fit the budget once they are decompressed. The
// broker then serves the partitions in turn, whereas the decompressor would always cut off the same ones.
func (w *worker) fitFetches() {
	limit := min(fetchBytes, 2*w.fetchLimit)
	if compressed, decompressed := w.decompressor.Reset(); decompressed >= kafka.FetchBudget {
		limit = int32(max(1, min(fetchBytes, compressed*kafka.FetchBudget/decompressed)))
	}
	w.fetchLimit = limit
	w.consumer.UpdateFetchMaxBytes(limit, min(limit, int32(max(partitionFetchBytes, batchBytes/max(1, len(w.partitions))))))
}
