package kafka

import (
	"errors"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// FetchBudget is about how many bytes one fetch may decompress to. Kafka's own limits count compressed
// bytes, and repetitive events can be ten thousand times larger than that.
const FetchBudget = 8 << 20

// ErrFetchFull is a partition's error when a fetch has no room for its first batch. The next fetch asks for it again.
var ErrFetchFull = errors.New("the fetch has decompressed all that it may")

// Decompressor stops decompressing once FetchBudget is spent. franz-go keeps the batches before that
// point, and fetches the rest again. The first batch always passes, so reading always gets on.
type Decompressor struct {
	codecs        kgo.Decompressor
	before, after atomic.Int64
}

// NewDecompressor makes a Decompressor for one client.
func NewDecompressor() *Decompressor { return &Decompressor{codecs: kgo.DefaultDecompressor()} }

// Decompress implements kgo.Decompressor.
func (d *Decompressor) Decompress(batch []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if d.after.Load() >= FetchBudget {
		return nil, ErrFetchFull
	}
	records, err := d.codecs.Decompress(batch, codec)
	d.before.Add(int64(len(batch)))
	d.after.Add(int64(len(records)))
	return records, err
}

// Reset gives the next fetch a new budget, and tells how many bytes have become how many since the last call.
func (d *Decompressor) Reset() (compressed, decompressed int64) {
	return d.before.Swap(0), d.after.Swap(0)
}
