package kafka

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// TableReader reads one partition of a compacted topic, and must be closed. It has connections of its own, because a
// broker answers one request at a time on each, and this reader's may wait for long.
func (c *Cluster) TableReader(partition Partition) (*TableReader, error) {
	client, err := c.Client()
	return &TableReader{Reader{client: client, partition: partition, decompressor: NewDecompressor(), table: true}}, err
}

// TableReader is a Reader with a client of its own.
type TableReader struct{ Reader }

// Close ends the reader's connections.
func (r *TableReader) Close() { r.client.Close() }

// ReadWithRetries is Read, tried again until it works, or until what was read before can no longer be trusted.
func (r *TableReader) ReadWithRetries(ctx context.Context, offset int64, wait time.Duration, log *slog.Logger) (got Chunk, err error) {
	stopped := Retry(ctx, func() error {
		// A retriable error is usually a new leader, and others wait for the table, so the first retry comes at once.
		if got, err = r.Read(ctx, offset, wait); kerr.IsRetriable(err) {
			got, err = r.Read(ctx, offset, wait)
		}
		if errors.Is(err, ErrRecreated) || errors.Is(err, kerr.OffsetOutOfRange) {
			return nil
		}
		return err
	}, WarnOfRetry(log, "a table can't be read"))
	return got, errors.Join(stopped, err)
}
