package delivery

import (
	"bytes"
	"context"
	"encoding/binary"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// resends notices that a producer has sent a batch twice in a round. A batch passes the compressor on its way into
// each request, so there was a resend if more records have passed than were ever put in batches.
type resends struct {
	kgo.Compressor
	batched, sent atomic.Int64
}

// OnProduceRecordPartitioned implements kgo.HookProduceRecordPartitioned.
func (r *resends) OnProduceRecordPartitioned(*kafka.Record, int32) { r.batched.Add(1) }

// Compress implements kgo.Compressor. In Kafka's format, each record starts with its length.
func (r *resends) Compress(dst *bytes.Buffer, records []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	var count int64
	for rest := records; len(rest) > 0; count++ {
		length, n := binary.Varint(rest)
		rest = rest[n+int(length):]
	}
	r.sent.Add(count)
	return r.Compressor.Compress(dst, records, flags...)
}

// awaitBatches waits for the records whose topics the client has yet to look up. An earlier flush could split a
// partition's records in two batches, and a second batch that is never sent would hide a resend of the first.
func (r *resends) awaitBatches(client *kgo.Client, patience time.Duration) {
	batched := func() (bool, error) { return r.batched.Load() >= client.BufferedProduceRecords(), nil }
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if kafka.Poll(ctx, batched) != nil {
		r.sent.Store(roundRecords + 1) // The counts can't be trusted, so the round is taken to have had a resend.
	}
}

func (r *resends) reset() {
	r.batched.Store(0)
	r.sent.Store(0)
}

func (r *resends) seen() bool { return r.sent.Load() > r.batched.Load() }
