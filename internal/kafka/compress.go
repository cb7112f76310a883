package kafka

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// The levels to which a cluster's refusals bring compression down. Some clusters take only gzip.
const (
	anyCodec = iota
	onlyGzip
	noCodec
)

// Codecs makes compressors, and remembers what one cluster has refused. Its zero value is ready for use.
type Codecs struct {
	level atomic.Int32
	// tight has the encoders for batches that nothing else makes small enough.
	tight sync.Pool
	last  atomic.Pointer[compressed]
}

// Level is to be asked before a write whose error may go to Refused.
func (c *Codecs) Level() int32 { return c.level.Load() }

// Refused reports whether a write failed for its codec, and will get another when it is made again.
func (c *Codecs) Refused(level int32, err error) bool {
	if level == noCodec || !errors.Is(err, kerr.UnsupportedCompressionType) && !errors.Is(err, kerr.UnsupportedForMessageFormat) {
		return false
	}
	c.level.CompareAndSwap(level, level+1)
	return true
}

// Produce is ProduceSync for a client with one of these compressors. It gives the records that failed.
func (c *Codecs) Produce(ctx context.Context, client *kgo.Client, records ...*Record) (failed kgo.ProduceResults) {
	for len(records) > 0 {
		level, results := c.Level(), client.ProduceSync(ctx, records...)
		records = nil
		for _, result := range results {
			if c.Refused(level, result.Err) {
				records = append(records, result.Record)
			} else if result.Err != nil {
				failed = append(failed, result)
			}
		}
	}
	return failed
}

// Compressor has one codec, or what the cluster takes in its place.
type Compressor struct {
	codecs       *Codecs
	chosen, gzip kgo.Compressor // chosen is nil for none
}

// Compressor makes one for a codec as --compression names it.
func (c *Codecs) Compressor(name string) (*Compressor, error) {
	codec, known := map[string]kgo.CompressionCodec{
		"": kgo.NoCompression(), "none": kgo.NoCompression(), "gzip": kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}[name]
	if !known {
		return nil, fmt.Errorf("unknown compression %q", name)
	}
	chosen, err := kgo.DefaultCompressor(codec, kgo.GzipCompression()) // The second is for brokers that are too old for zstd.
	gzip, gzipErr := kgo.DefaultCompressor(kgo.GzipCompression())
	return &Compressor{codecs: c, chosen: chosen, gzip: gzip}, errors.Join(err, gzipErr)
}

// Compress implements kgo.Compressor.
func (c *Compressor) Compress(dst *bytes.Buffer, records []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	switch level := c.codecs.Level(); {
	case c.chosen == nil || level == noCodec:
		return records, kgo.CodecNone
	case level == onlyGzip:
		return c.gzip.Compress(dst, records, flags...)
	}
	return c.chosen.Compress(dst, records, flags...)
}

// EventCompressor is a Compressor for others' events, which may have fitted the source only as their producer compressed them.
type EventCompressor struct{ *Compressor }

// attempt is all that decides what comes of a large batch.
type attempt struct {
	digest     [sha256.Size]byte
	gzip, zstd bool
}

type compressed struct {
	attempt
	records []byte
	codec   kgo.CompressionCodecType
}

// Compress implements kgo.Compressor. A batch that is still too large for a usual topic gets gzip, which every client
// reads, and if that is not enough, zstd with a long window.
func (c EventCompressor) Compress(dst *bytes.Buffer, records []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	first, codec := c.Compressor.Compress(dst, records, flags...)
	level := c.codecs.Level()
	if len(first) <= SafeBatchBytes || level == noCodec {
		return first, codec
	}
	next := c.again(records, attempt{
		digest: sha256.Sum256(records),
		gzip:   codec != kgo.CodecGzip && codec != kgo.CodecZstd,
		zstd:   level == anyCodec && !slices.Contains(flags, kgo.CompressDisableZstd),
	})
	if next.records == nil || len(next.records) >= len(first) {
		return first, codec
	}
	return next.records, next.codec
}

// again remembers its last result, since an event's copies are mostly the same bytes.
func (c EventCompressor) again(records []byte, how attempt) *compressed {
	if last := c.codecs.last.Load(); last != nil && last.attempt == how {
		return last
	}
	result := &compressed{attempt: how}
	if how.gzip {
		result.records, result.codec = c.gzip.Compress(new(bytes.Buffer), records)
	}
	if how.zstd && (result.records == nil || len(result.records) > SafeBatchBytes) {
		if tight := c.codecs.tightly(records); result.records == nil || len(tight) < len(result.records) {
			result.records, result.codec = tight, kgo.CodecZstd
		}
	}
	if len(result.records) <= MaxRecordBytes {
		c.codecs.last.Store(result)
	}
	return result
}

// tightly looks back further than the zstd of Java's clients does by default. franz-go's looks back only 64 KiB.
func (c *Codecs) tightly(records []byte) []byte {
	encoder, pooled := c.tight.Get().(*zstd.Encoder)
	if !pooled {
		// Only a bad option fails.
		encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithWindowSize(8<<20), zstd.WithEncoderConcurrency(1))
	}
	defer c.tight.Put(encoder)
	return encoder.EncodeAll(records, make([]byte, 0, SafeBatchBytes))
}
