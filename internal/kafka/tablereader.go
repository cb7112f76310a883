package kafka

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// emptyFetches is how many fetches in a row must bring nothing before compaction is taken to have left nothing.
const emptyFetches = 3

// ErrCutOff means that rows which were read may have been deleted unseen.
var ErrCutOff = errors.New("the table could not be read for so long that tombstones may have been missed")

// TableReader reads one partition of a compacted topic, and must be closed. It has connections of its own, because a
// broker answers one request at a time on each, and this reader's may wait for long.
func (c *Cluster) TableReader(partition Partition) (*TableReader, error) {
	client, err := c.Client()
	return c.tableReader(&Reader{client: client, partition: partition, decompressor: NewDecompressor()}), err
}

func (c *Cluster) tableReader(reader *Reader) *TableReader {
	return &TableReader{cluster: c, Reader: reader, last: At(0), answered: time.Now().Round(0)}
}

// Of starts anew on any partition of the table, over the same connections. Only one of the readers may read at a time.
func (r *TableReader) Of(number int32) *TableReader {
	return r.cluster.tableReader(&Reader{client: r.client, partition: Partition{Topic: r.partition.Topic, Number: number}, decompressor: r.decompressor})
}

// TableReader is a Reader with a client of its own, and knows when what it has read can no longer be trusted.
type TableReader struct {
	*Reader
	cluster *Cluster
	last    Bookmark // of the last record
	// answered is by the wall clock, which goes on while the machine is suspended.
	answered time.Time
	// failed is set from an error until the next answer, and empty counts the fetches that brought nothing short of the end.
	failed bool
	empty  int
}

// Close ends the reader's connections.
func (r *TableReader) Close() { r.client.Close() }

// ReadWithRetries is Reader.Read, tried again until it works, or until what was read before can no longer be trusted.
func (r *TableReader) ReadWithRetries(ctx context.Context, offset int64, wait time.Duration, log *slog.Logger) (got Chunk, err error) {
	stopped := Retry(ctx, func() error {
		// A retriable error is usually a new leader, and others wait for the table, so the first retry comes at once.
		if got, err = r.read(ctx, offset, wait); kerr.IsRetriable(err) {
			got, err = r.read(ctx, offset, wait)
		}
		_, truncated := errors.AsType[*TruncatedError](err)
		if truncated || errors.Is(err, ErrCutOff) || errors.Is(err, ErrRecreated) || errors.Is(err, kerr.OffsetOutOfRange) {
			return nil
		}
		return err
	}, WarnOfRetry(log, "a table can't be read"))
	return got, errors.Join(stopped, err)
}

func (r *TableReader) read(ctx context.Context, offset int64, wait time.Duration) (Chunk, error) {
	got, err := r.readFrom(ctx, offset, wait)
	// No broker restarts and no leader changes without failing a fetch.
	if outOfRange := errors.Is(err, kerr.OffsetOutOfRange); outOfRange || err == nil && r.failed {
		if failure := r.checkLast(ctx); failure != nil {
			err = failure
		}
	}
	if err == nil && offset > 0 {
		err = r.checkSilence(ctx, wait)
	}
	if err == nil {
		got.Next, err = r.passCompacted(ctx, offset, got)
	}
	if r.failed = err != nil; r.failed {
		return Chunk{}, err
	}
	if r.answered = time.Now().Round(0); len(got.Records) > 0 {
		r.last = After(got.Records[len(got.Records)-1])
	}
	return got, nil
}

func (r *TableReader) readFrom(ctx context.Context, offset int64, wait time.Duration) (Chunk, error) {
	if r.last.Next == 0 { // It may go on from another reader.
		last, err := r.identify(ctx, At(offset))
		if err != nil {
			return Chunk{}, err
		}
		r.last = last
	}
	return r.Read(ctx, offset, wait)
}

func (r *TableReader) checkLast(ctx context.Context) error {
	verified, err := r.Verify(ctx, r.last)
	if err == nil && verified.Next < r.last.Next {
		return &TruncatedError{r.partition, verified.Next, r.last.Next}
	}
	return err
}

// checkSilence fails if the last answer is too long ago. The other half of the tombstones' time is for catching up.
func (r *TableReader) checkSilence(ctx context.Context, wait time.Duration) error {
	silence := time.Since(r.answered)
	if !r.failed && silence < wait+time.Second {
		return nil
	}
	retention, err := r.cluster.TombstoneRetention(ctx, r.partition.Topic)
	if err == nil && silence > retention/2 {
		return ErrCutOff
	}
	return err
}

// passCompacted gives the offset to read next. A fetch short of the end brings nothing if compaction has left nothing
// there, but also if the broker's storage was slow. The broker's index of timestamps tells the two apart.
func (r *TableReader) passCompacted(ctx context.Context, offset int64, got Chunk) (int64, error) {
	if got.Next > offset || got.stable <= offset {
		r.empty = 0
		return got.Next, nil
	}
	later, err := r.offsetAt(ctx, max(0, r.last.Time+1))
	latest, _ := r.offsetAt(ctx, atLatestTime) // Not every broker knows this question.
	if r.empty++; err == nil && r.empty >= emptyFetches && max(later, latest) < offset {
		return got.stable, nil
	}
	Sleep(ctx, 10*time.Millisecond*time.Duration(min(r.empty, 25)))
	return offset, err
}
