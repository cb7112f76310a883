package delivery

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// rowCompressor always compresses a state's rows, whose keys repeat much, and gives other records the chosen codec.
// franz-go doesn't say which topic a batch is for, but only rows have no headers.
type rowCompressor struct {
	rows, others kgo.Compressor // others is nil for no compression
}

func newRowCompressor(others kgo.CompressionCodec) (c rowCompressor, err error) {
	if c.rows, err = kgo.DefaultCompressor(kgo.Lz4Compression()); err == nil {
		c.others, err = kgo.DefaultCompressor(others)
	}
	return c, err
}

func (c rowCompressor) Compress(dst *bytes.Buffer, records []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	var first kmsg.Record
	switch err := first.UnsafeReadFrom(records); {
	case err == nil && len(first.Headers) == 0:
		return c.rows.Compress(dst, records, flags...)
	case c.others != nil:
		return c.others.Compress(dst, records, flags...)
	}
	return records, kgo.CodecNone
}
