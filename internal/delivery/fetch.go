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

// poll fetches more records, unless a batch of them is still waiting.
func (w *worker) poll() error {
	w.mu.Lock()
	waiting, wait := Volume{}, idleInterval
	if !w.opened.IsZero() {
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
	if waiting.Records >= int64(w.group.cfg.MaxPollRecords) || waiting.Bytes >= batchBytes {
		return nil
	}
	// The consumer fetched ahead before the worker paused, so that fetch lacks the records that came during
	// the pause. Taking it now starts the next one, and both go into this batch.
	if w.paused {
		w.paused, wait = false, time.Millisecond
		if err := w.fetch(0); err != nil {
			return err
		}
	}
	return w.fetch(wait)
}

func (w *worker) fetch(wait time.Duration) error {
	ctx, cancel := context.WithTimeout(w.ctx, max(wait, 100*time.Microsecond))
	defer cancel()
	fetches := w.consumer.PollFetches(ctx)
	defer w.consumer.AllowRebalance()
	if err := ctx.Err(); err != nil && errors.Is(fetches.Err0(), err) {
		fetches = nil
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if len(fetches) > 0 {
		w.fitFetches()
	}
	var failure error
	fetches.EachTopic(func(topic kgo.FetchTopic) {
		for _, fetched := range topic.Partitions {
			p := w.partitions[fetched.Partition]
			var truncated *kgo.ErrDataLoss
			switch {
			case errors.As(fetched.Err, &truncated):
				w.group.log.Error("a broker lost records that were already read", "error", truncated)
			case fetched.Err != nil && !errors.Is(fetched.Err, kafka.ErrFetchFull):
				failure = fmt.Errorf("read %s: %w", w.group.topic, fetched.Err)
			}
			if len(fetched.Records) == 0 {
				continue
			}
			if p == nil || !p.loaded() {
				failure = errLost
				continue
			}
			p.end, p.topicID = fetched.HighWatermark, topic.TopicID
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
