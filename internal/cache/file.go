package cache

import (
	"os"
	"sync/atomic"

	"go.etcd.io/bbolt"
)

const (
	cacheBucket = "rows"
	// Rows are written to a file in batches of at most this size.
	pendingRows  = 5000
	pendingBytes = 4 << 20
)

func openUnnamed(dir string) (*bbolt.DB, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return bbolt.Open(dir, 0, &bbolt.Options{
		NoSync: true, NoGrowSync: true, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType,
		InitialMmapSize: 1 << 30, // growing the map waits for all readers
		OpenFile: func(dir string, _ int, _ os.FileMode) (*os.File, error) {
			file, err := os.CreateTemp(dir, "cache-")
			if err != nil {
				return nil, err
			}
			return file, os.Remove(file.Name())
		},
	})
}

const (
	// residentBytes is about how much of a file stays in the process's memory.
	residentBytes = 16 << 20
	// touchBytes is a guess at the pages that finding a row brings in.
	touchBytes = 4 << 10
)

// mapping keeps a file's memory map from making the process as large as the file.
type mapping struct{ touched atomic.Int64 }

// touch counts the use of a row. It takes a transaction because the map can't move while one is open.
func (m *mapping) touch(tx *bbolt.Tx, bytes int) {
	if m.touched.Add(int64(bytes+touchBytes)) < residentBytes {
		return
	}
	if m.touched.Store(0); tx.Size() > residentBytes {
		releasePages(tx.DB().Info().Data, tx.Size())
	}
}
