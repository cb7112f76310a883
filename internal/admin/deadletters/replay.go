package deadletters

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/routing/forward"
	"github.com/cmrelay/cmrelay/internal/settings"
)

const maxBatchBytes = 64 << 20 // the broker is the judge of a copy's size

// Options say what a replay does. The zero value only previews.
type Options struct {
	Execute bool
	Again   bool // also deliver what the ledger has
}

// Replayer delivers dead letters, by the subscriptions as they were when it was made.
type Replayer struct {
	Options
	cfg       settings.Config
	copier    *forward.Copier
	cluster   *kafka.Cluster
	producer  *kgo.Client
	ledger    *Ledger
	news      *records.Follower // of the ledger, when executing
	seen      map[[2]string]bool
	withValue map[string][]string // the ids of the letters that hold their event, by its source; read when first needed
}

// NewReplayer reads the subscriptions and the ledger. To execute, it first makes the ledger's topic.
func NewReplayer(ctx context.Context, cfg settings.Config, options Options) (*Replayer, error) {
	r := &Replayer{Options: options, cfg: cfg, seen: map[[2]string]bool{}}
	if err := r.open(ctx); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Replayer) open(ctx context.Context) (err error) {
	conn := r.cfg.Connection
	subscriptions, err := admin.ReadSubscriptions(ctx, r.cfg)
	if err != nil {
		return err
	}
	r.copier = forward.NewCopier(subscriptions, r.cfg.Names, r.cfg.KeyRule)
	if r.cluster, err = kafka.Open(conn); err != nil {
		return err
	}
	compressor, err := r.cluster.Codecs().Compressor(r.cfg.Compression)
	if err != nil {
		return err
	}
	r.producer, err = conn.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.WithCompressor(kafka.EventCompressor{Compressor: compressor}), kgo.ProducerBatchMaxBytes(maxBatchBytes), kgo.AllowIdempotentProduceCancellation())
	if err != nil {
		return err
	}
	if r.Execute {
		if err := r.cluster.Ensure(ctx, r.cfg.Names.Source, r.cfg.Names.OwnReplayed()); err != nil {
			return err
		}
		if r.news, err = records.Follow(ctx, conn, r.cfg.Names.Replayed(), records.Range{OnlyNew: true}); err != nil {
			return err
		}
	}
	r.ledger, err = ReadLedger(ctx, r.cfg)
	return err
}

// Close ends the connections.
func (r *Replayer) Close() {
	if r.cluster != nil {
		r.cluster.Close()
	}
	if r.producer != nil {
		r.producer.Close()
	}
	if r.news != nil {
		r.news.Close()
	}
}

// Replay deals with one letter. One copy's failure is an outcome; an error means that the replay can't go on.
func (r *Replayer) Replay(ctx context.Context, letter Letter) (outcomes []Outcome, err error) {
	copies, why, err := r.missed(ctx, letter)
	if err != nil {
		return nil, err
	}
	if len(copies) == 0 {
		return []Outcome{{letter.ID, letter.Topic, Skipped, why}}, nil
	}
	for _, copied := range copies {
		result, detail, err := r.replayCopy(ctx, letter.event(), copied)
		if err != nil {
			return outcomes, fmt.Errorf("replay the dead letter %s to %s: %w", letter.ID, copied.Topic, err)
		}
		outcomes = append(outcomes, Outcome{letter.ID, copied.Topic, result, detail})
	}
	return outcomes, nil
}

func (r *Replayer) replayCopy(ctx context.Context, event string, copied *kafka.Record) (Result, string, error) {
	topic := copied.Topic
	if r.seen[[2]string{event, topic}] {
		return Skipped, "an earlier letter is about the same event", nil
	}
	r.seen[[2]string{event, topic}] = true
	if before, found := r.ledger.entries[event][topic]; found && !r.Again {
		return Skipped, before.skipReason(), nil
	}
	found, err := r.cluster.Describe(ctx, topic)
	if err != nil {
		return Failed, "", err
	}
	if fault := found[topic].Fault(); fault != "" || found[topic].Partitions() == 0 {
		return Failed, "the topic can't be written to: " + cmp.Or(fault, kafka.ReasonUnavailable), nil
	}
	copied.Partition %= int32(found[topic].Partitions())
	if !r.Execute {
		return WouldDeliver, fmt.Sprintf("%d bytes, to partition %d", len(copied.Value), copied.Partition), nil
	}
	return r.deliver(ctx, event, copied)
}

func (r *Replayer) deliver(ctx context.Context, event string, copied *kafka.Record) (Result, string, error) {
	topic := copied.Topic
	before, err := r.note(ctx, event, topic, entry{At: time.Now()})
	if err != nil {
		return Failed, "", err
	}
	if before != (entry{}) && !r.Again { // another replay is running, and came first
		if before.Done {
			_, err = r.note(ctx, event, topic, before)
		}
		return Skipped, before.skipReason(), err
	}
	err = r.cluster.Codecs().Produce(ctx, r.producer, copied).FirstErr()
	if refusal, ok := errors.AsType[*kerr.Error](err); ok && !refusal.Retriable { // it is surely not in the topic
		_, err := r.note(ctx, event, topic, before)
		return Failed, fmt.Sprintf("the topic refused %d bytes: %v", len(copied.Value), refusal), err
	}
	if err == nil {
		_, err = r.note(ctx, event, topic, entry{At: time.Now(), Done: true})
	}
	return Delivered, fmt.Sprintf("partition %d, offset %d", copied.Partition, copied.Offset), err
}

// note writes a row, and returns the one just before it in the topic. So of two replays at once, one sees the other.
func (r *Replayer) note(ctx context.Context, event, topic string, e entry) (before entry, err error) {
	row, err := r.ledger.record(event, topic, e)
	if err == nil {
		err = r.cluster.Write(ctx, row)
	}
	for seen := false; err == nil && !seen; {
		var news []*kafka.Record
		news, err = r.news.Poll(ctx)
		for _, next := range news {
			if next.Offset == row.Offset {
				before, seen = r.ledger.entries[event][topic], true
			}
			err = cmp.Or(err, r.ledger.apply(next))
		}
		if !seen {
			err = cmp.Or(err, ctx.Err())
		}
	}
	return before, err
}
