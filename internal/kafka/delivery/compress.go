package delivery

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// compressor always compresses a state's rows, whose keys repeat much, and gives other records the chosen codec.
type compressor struct {
	rows   *kafka.Compressor // nil without a state
	others kafka.EventCompressor
}

func newCompressor(codecs *kafka.Codecs, cfg GroupConfig) (c compressor, err error) {
	if c.others.Compressor, err = codecs.Compressor(cfg.Compression); err == nil && cfg.State != nil {
		c.rows, err = codecs.Compressor("lz4")
	}
	return c, err
}

func (c compressor) Compress(dst *bytes.Buffer, records []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	// franz-go doesn't say which topic a batch is for, but only rows have no headers.
	if first := new(kmsg.Record); c.rows != nil && first.UnsafeReadFrom(records) == nil && len(first.Headers) == 0 {
		return c.rows.Compress(dst, records, flags...)
	}
	return c.others.Compress(dst, records, flags...)
}
