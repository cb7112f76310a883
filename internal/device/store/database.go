package store

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
)

const (
	// Rows are given to a database in batches of at most this size.
	pendingRows  = 5000
	pendingBytes = 1 << 20
	// memtableRowBytes is about what a row takes there besides its key and value.
	memtableRowBytes = 50
	// blockCacheBytes is how much of its files a database keeps at hand.
	blockCacheBytes = 8 << 20
	// retryPause keeps Pebble from spinning: it repeats a failed flush or compaction at once, until it is closed.
	retryPause = 10 * time.Millisecond
)

// tuning fits a database to its use. memtable is how much it gathers before it writes a file.
type tuning struct {
	memtable int
	filter   pebble.FilterPolicy
}

// tuningFor gives the store itself more than a draft's files, of which there may be several. The store's memtable is
// also the most that is read again after a crash.
func tuningFor(kind string) tuning {
	if kind == temporaryKind {
		return tuning{memtable: 4 << 20}
	}
	const bitsPerKey = 10
	return tuning{memtable: 8 << 20, filter: bloom.FilterPolicy(bitsPerKey)}
}

// database is a Pebble database in a folder of its own. It has no write-ahead log, because Kafka is the log: after a
// crash it has all batches up to some point, and none after that.
// The first fault ends it, and its folder is then deleted.
type database struct {
	folder *folder
	pebble *pebble.DB
	// working ends with the first fault, which is its cause.
	working context.Context
	fail    context.CancelCauseFunc

	memtable  int
	unflushed int
	flushed   <-chan struct{} // closed when the last flush is done; nil before the first
}

// openDatabase takes the folder over, and deletes it if it can't be opened.
func openDatabase(in *folder, tuned tuning) (*database, error) {
	d := &database{folder: in, memtable: tuned.memtable}
	d.working, d.fail = context.WithCancelCause(context.Background())
	options := &pebble.Options{
		FS: watchedDisk{in.disk, d.fail}, Lock: in.lock, DisableWAL: true, FormatMajorVersion: pebble.FormatTableFormatV6,
		// Pebble counts its memtables against its cache.
		MemTableSize: uint64(tuned.memtable), CacheSize: int64(3*tuned.memtable + blockCacheBytes),
		// Writers wait in flush instead, where a fault wakes them.
		MemTableStopWritesThreshold: math.MaxInt32, L0StopWritesThreshold: math.MaxInt32,
		Logger: faultLogger{d.fail}, Merger: newMerger(),
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) {
				d.fail(err)
				time.Sleep(retryPause)
			},
			DataCorruption: func(info pebble.DataCorruptionInfo) { d.fail(info.Details) },
		},
	}
	// Reads are spread over all files, so merging one for being read often would never pay.
	options.Experimental.ReadSamplingMultiplier = -1
	// The other levels follow the first.
	options.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.FastestCompression }
	options.Levels[0].FilterPolicy = tuned.filter
	// If a file's index rounded up each block's last key, a seek would often read the page before the one it wants.
	options.Comparer = new(*pebble.DefaultComparer)
	options.Comparer.Separator = func(to, last, _ []byte) []byte { return append(to, last...) }
	err := in.removeLogs()
	if err == nil {
		d.pebble, err = pebble.Open(in.path, options)
	}
	if err != nil {
		in.delete()
		return nil, cmp.Or(context.Cause(d.working), err)
	}
	if err := context.Cause(d.working); err != nil {
		d.close(false)
		return nil, err
	}
	return d, nil
}

// faultLogger turns what Pebble would die of into a fault.
type faultLogger struct{ fail func(error) }

func (faultLogger) Infof(string, ...any)                {}
func (faultLogger) Errorf(string, ...any)               {}
func (l faultLogger) Fatalf(format string, args ...any) { l.fail(fmt.Errorf(format, args...)) }

// check takes an error for a fault, and gives the first fault that there has been.
func (d *database) check(err error) error {
	if err != nil {
		d.fail(err)
	}
	if d.working.Err() == nil {
		return nil
	}
	return fmt.Errorf("the cache's files in %s failed: check --state-dir: %w", d.folder.path, context.Cause(d.working))
}

func full(batch *pebble.Batch) bool {
	return batch.Len() >= pendingBytes || batch.Count() >= pendingRows
}

// write applies a batch, which is then empty again. Only one goroutine at a time may write or flush.
func (d *database) write(batch *pebble.Batch) error {
	defer batch.Reset()
	if err := d.check(nil); err != nil {
		return err
	}
	size := batch.Len() + int(batch.Count())*memtableRowBytes
	if d.unflushed += size; d.unflushed > d.memtable {
		if err := d.flush(); err != nil {
			return err
		}
		d.unflushed = size
	}
	return d.check(d.pebble.Apply(batch, pebble.NoSync))
}

// flush starts to put all that was written on disk. It waits for the flush before, so that memory stays bounded.
func (d *database) flush() error {
	err := d.awaitFlush()
	if err == nil {
		d.flushed, err = d.pebble.AsyncFlush()
		d.unflushed = 0
	}
	return d.check(err)
}

func (d *database) awaitFlush() error {
	if d.flushed != nil {
		select {
		case <-d.flushed:
		case <-d.working.Done():
		}
	}
	return d.check(nil)
}

// close leaves the folder for a later start if that is wanted and nothing has failed.
func (d *database) close(keep bool) {
	keep = keep && d.flush() == nil && d.awaitFlush() == nil
	if err := d.pebble.Close(); keep && d.check(err) == nil {
		d.folder.release()
	} else {
		d.folder.delete()
	}
}

// seekKey is where a seek starts. No row has the empty key, and Pebble's own checks refuse to seek to it.
func seekKey(from string) []byte { return []byte(cmp.Or(from, "\x00")) }
