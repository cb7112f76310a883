package delivery

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// compressor always compresses a state's rows, whose keys repeat much, and gives other records the chosen codec.
type compressor struct {
	rows   kgo.Compressor // nil without a state
	others kgo.Compressor // nil for no compression
}

func newCompressor(cfg GroupConfig) (c compressor, err error) {
	codec, err := kafka.Compression(cfg.Compression)
	if err == nil {
		c.others, err = kgo.DefaultCompressor(codec)
	}
	if err == nil && cfg.State != nil {
		c.rows, err = kgo.DefaultCompressor(kgo.Lz4Compression())
	}
	return c, err
}

func (c compressor) Compress(dst *bytes.Buffer, records []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	// franz-go doesn't say which topic a batch is for, but only rows have no headers.
	switch first := new(kmsg.Record); {
	case c.rows != nil && first.UnsafeReadFrom(records) == nil && len(first.Headers) == 0:
		return c.rows.Compress(dst, records, flags...)
	case c.others != nil:
		return c.others.Compress(dst, records, flags...)
	}
	return records, kgo.CodecNone
}
