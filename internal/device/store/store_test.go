package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/cmrelay/cmrelay/codecs/versioned/golden"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// keptTable is a table's one partition, and the folder where stores keep their copies of it.
type keptTable struct {
	t          *testing.T
	state      stateDir
	id         string
	log        []tree.Change
	tombstones time.Duration
	random     *rand.Rand
	// first is the log's start, and away is why it can't be read.
	first int64
	away  error
	// taken counts the records of the last catchUp.
	taken     int
	truncated bool
}

func newKeptTable(t *testing.T) *keptTable {
	return &keptTable{t: t, state: stateDir{t.TempDir(), unsynced{vfs.Default}}, id: "0a", tombstones: time.Hour, random: rand.New(rand.NewPCG(1, 2))}
}

// unsynced is a disk that doesn't wait for its hardware. No test here cuts the power.
type unsynced struct{ vfs.FS }

func (d unsynced) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := d.FS.Create(name, category)
	return unsyncedFile{file}, err
}

func (d unsynced) OpenDir(name string) (vfs.File, error) {
	dir, err := d.FS.OpenDir(name)
	return unsyncedFile{dir}, err
}

type unsyncedFile struct{ vfs.File }

func (unsyncedFile) Sync() error     { return nil }
func (unsyncedFile) SyncData() error { return nil }

func (k *keptTable) grow(rows int) {
	for range rows {
		row := tree.Change{Key: fmt.Sprintf("CH/1/data/n%d/", k.random.IntN(200))}
		if k.random.IntN(4) > 0 {
			row.Value = fmt.Appendf(nil, `{"format":1,"data":{"leaves":{"a":%d}}}`, k.random.Uint64())
		}
		k.log = append(k.log, row)
	}
}

func (k *keptTable) record(offset int) *kafka.Record {
	return &kafka.Record{Offset: int64(offset), Key: []byte(k.log[offset].Key), Value: k.log[offset].Value}
}

func (k *keptTable) open() (*Store, error) {
	return k.state.open(Table{Topic: "table", ID: k.id, Tombstones: k.tombstones}, slog.New(slog.DiscardHandler))
}

// catchUp restores a partition from the log. Its error is the store's, and a wrong row fails the test.
func (k *keptTable) catchUp(store *Store, partition int32) error {
	k.taken = 0
	err := store.Restore(k.t.Context(), partition, Log{
		Start: k.first, End: int64(len(k.log)),
		Read: func(_ context.Context, offset int64) (got kafka.Chunk, _ error) {
			for got.Next = offset; got.Next < min(offset+30, int64(len(k.log))); got.Next++ {
				got.Records = append(got.Records, k.record(int(got.Next)))
			}
			return got, k.away
		},
		RecordAt:  func(_ context.Context, offset int64) (*kafka.Record, error) { return k.record(int(offset)), k.away },
		Truncated: func(int64, int64) error { k.truncated = true; return nil },
		Take: func(record *kafka.Record) (tree.Change, bool, error) {
			k.taken++
			return tree.Change{Key: string(record.Key), Value: record.Value}, true, nil
		},
	})
	if err != nil {
		return err
	}
	want := map[string]string{}
	for _, row := range k.log[k.first:] {
		if want[row.Key] = string(row.Value); row.Value == nil {
			delete(want, row.Key)
		}
	}
	rows := store.Rows(partition)
	defer rows.Close()
	if got := all(rows); rows.Err() == nil && !maps.Equal(got, want) {
		k.t.Fatalf("the store's %d rows differ from the table's %d", len(got), len(want))
	}
	return rows.Err()
}

func all(rows tree.Rows) map[string]string {
	found := map[string]string{}
	for key, value := rows.Seek("", ""); value != nil; key, value = rows.Seek(key+"\x00", "") {
		found[key] = string(value)
	}
	return found
}

// from is the offset from which the last catchUp read.
func (k *keptTable) from() int { return len(k.log) - k.taken }

// start gives a store that has caught up, and that is closed with the test.
func (k *keptTable) start() *Store {
	k.t.Helper()
	store, err := k.open()
	check(k.t, err)
	k.t.Cleanup(store.Close)
	check(k.t, k.catchUp(store, 0))
	return store
}

// restart starts and stops a store, and gives the offset from which it read.
func (k *keptTable) restart() int {
	k.t.Helper()
	store, err := k.open()
	check(k.t, err)
	defer store.Close()
	check(k.t, k.catchUp(store, 0))
	return k.from()
}

func (k *keptTable) files(pattern string) []string {
	found, err := filepath.Glob(filepath.Join(k.state.dir, pattern))
	check(k.t, err)
	return found
}

func TestAStoreGoesOnFromItsLastRow(t *testing.T) {
	k := newKeptTable(t)
	k.grow(100)
	k.restart()
	k.grow(100)
	if from := k.restart(); from != 100 {
		t.Errorf("it reads on from %d", from)
	}

	k.away = errors.New("no broker")
	store, err := k.open()
	check(t, err)
	if err := k.catchUp(store, 0); !errors.Is(err, k.away) {
		t.Errorf("without a broker, it gives %v", err)
	}
	store.Close()
	if k.away = nil; k.restart() != 200 {
		t.Error("the folder was lost for a broker's fault")
	}
}

func TestWhatAnOwnerHasCommittedIsNotReadAgain(t *testing.T) {
	k := newKeptTable(t)
	k.grow(100)
	store := k.start()
	rows := store.Rows(0)
	defer rows.Close()
	before, draft := all(rows), rows.Draft(rows)
	k.grow(100)
	for _, row := range k.log[100:] {
		draft.Set(row.Key, row.Value)
	}
	rows.Keep(draft, k.record(199))
	if !maps.Equal(all(rows), before) {
		t.Error("rows that were opened before the commit have changed")
	}
	k.grow(10)
	if check(t, k.catchUp(store, 0)); k.from() != 200 {
		t.Errorf("it reads on from %d", k.from())
	}
}

func TestDroppingAPartitionLeavesItsNeighbours(t *testing.T) {
	k := newKeptTable(t)
	store := k.start()
	k.grow(100)
	for partition := range int32(3) {
		check(t, k.catchUp(store, partition))
	}
	check(t, store.Drop(1))
	dropped := store.Rows(1)
	defer dropped.Close()
	if left := store.Partitions(); !slices.Equal(left, []int32{0, 2}) || len(all(dropped)) > 0 {
		t.Errorf("it has the partitions %v, and %d rows of the dropped one", left, len(all(dropped)))
	}
	for partition, want := range []int{100, 0, 100} {
		if check(t, k.catchUp(store, int32(partition))); k.from() != want {
			t.Errorf("partition %d is read from %d", partition, k.from())
		}
	}
}

func TestAFolderIsNotTrusted(t *testing.T) {
	each := func(pattern string, harm func(file string) error) func(*keptTable) {
		return func(k *keptTable) {
			for _, file := range k.files("*/" + pattern) {
				check(k.t, harm(file))
			}
		}
	}
	halve := func(file string) error {
		info, err := os.Stat(file)
		check(t, err)
		return os.Truncate(file, info.Size()/2)
	}
	for name, change := range map[string]func(*keptTable){
		"of a topic that was made again":       func(k *keptTable) { k.id = "0b" },
		"of a topic without an id":             func(k *keptTable) { k.id = "" },
		"ahead of the topic":                   func(k *keptTable) { k.log = k.log[:99] },
		"ahead of a topic that has grown back": func(k *keptTable) { k.log = k.log[:90]; k.grow(50) },
		"behind the topic's start":             func(k *keptTable) { k.grow(50); k.first = 120 },
		"of an earlier release":                (*keptTable).storeEarlierCheckpoint,
		"older than the tombstones":            func(k *keptTable) { k.tombstones = time.Nanosecond },
		"without its rows":                     each("*.sst", os.Remove),
		"with half of its rows":                each("*.sst", halve),
		"without its manifest":                 each("MANIFEST*", os.Remove),
		"with half of its manifest":            each("MANIFEST*", halve),
	} {
		t.Run(name, func(t *testing.T) {
			k := newKeptTable(t)
			k.grow(100)
			k.restart()
			change(k)
			if from := k.restart(); from != int(k.first) || len(k.files("*")) != 1 {
				t.Errorf("it reads on from %d, and leaves %v", from, k.files("*"))
			}
			if k.truncated != strings.HasPrefix(name, "ahead of") {
				t.Errorf("a truncation is told of: %t", k.truncated)
			}
		})
	}
}

// storeEarlierCheckpoint gives the folder the checkpoint that commit ecf11e5 kept, at its key.
func (k *keptTable) storeEarlierCheckpoint() {
	store, err := k.open()
	check(k.t, err)
	defer store.Close()
	check(k.t, store.db.pebble.Set([]byte("\x00checkpoint"), golden.Read(k.t, "cache-checkpoint.v1.json"), pebble.NoSync))
}

func TestAFolderInUseIsLeftAlone(t *testing.T) {
	k := newKeptTable(t)
	k.grow(100)
	k.restart()
	first := k.start()
	if k.start(); k.from() != 0 || len(k.files("*")) != 2 {
		t.Errorf("a second store reads on from %d, in one of %v", k.from(), k.files("*"))
	}
	k.grow(10)
	check(t, k.catchUp(first, 0))
}

func TestAChangedByteNeverGivesAWrongRow(t *testing.T) {
	var noticed int
	for seed := range uint64(30) {
		k := newKeptTable(t)
		k.grow(1000)
		k.restart()
		random := rand.New(rand.NewPCG(seed, 0))
		file := k.files([]string{"*/*.sst", "*/*.sst", "*/MANIFEST*"}[seed%3])[0]
		data, err := os.ReadFile(file)
		check(t, err)
		data[random.IntN(len(data))] ^= 1 << random.IntN(8)
		check(t, os.WriteFile(file, data, 0o600))

		store, err := k.open()
		check(t, err)
		if k.catchUp(store, 0) != nil || k.from() == 0 {
			noticed++
		}
		store.Close()
		k.restart()
	}
	if noticed < 25 {
		t.Errorf("only %d changes were noticed", noticed)
	}
}

// The disk fails at each operation in turn, until a whole start and stop fits.
func TestAFullDiskIsAnErrorAndLeavesNoWrongRows(t *testing.T) {
	for name, fails := range map[string]func(operation, first int64) bool{
		"for good":     func(operation, first int64) bool { return operation >= first },
		"for a moment": func(operation, first int64) bool { return operation == first },
	} {
		t.Run(name, func(t *testing.T) {
			for first, full := int64(1), true; full; first++ {
				k := newKeptTable(t)
				k.grow(100)
				k.restart()
				var writes atomic.Int64
				healthy := k.state.disk
				k.state.disk = errorfs.Wrap(healthy, errorfs.InjectorFunc(func(op errorfs.Op) error {
					if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && fails(writes.Add(1), first) {
						return syscall.ENOSPC
					}
					return nil
				}))
				store, err := k.open()
				if err == nil {
					for round := 0; round < 3 && err == nil; round++ {
						k.grow(50)
						err = errors.Join(k.catchUp(store, 0), store.Checkpoint([]int32{0}))
					}
					store.Close()
				}
				if err != nil && !strings.Contains(err.Error(), "--state-dir") {
					t.Errorf("at operation %d: %v", first, err)
				}
				full, k.state.disk = writes.Load() >= first, healthy
				if k.restart(); !full && first < 20 {
					t.Errorf("only %d operations were counted", first)
				}
			}
		})
	}
}

func TestACrashLeavesAFolderThatCanBeTrusted(t *testing.T) {
	k := newKeptTable(t)
	k.grow(100)
	store := k.start()
	check(t, errors.Join(store.Checkpoint([]int32{0}), store.db.awaitFlush()))
	k.grow(100)
	check(t, k.catchUp(store, 0))
	// A copy of the files of a running store is what a crash would leave.
	running := k.state.dir
	k.state.dir = t.TempDir()
	check(t, os.CopyFS(k.state.dir, os.DirFS(running)))
	if from := k.restart(); from != 100 {
		t.Errorf("it reads on from %d", from)
	}
}

func TestTheCheckpointsFormat(t *testing.T) {
	golden.Check(t, "cache-checkpoint.v3.json", checkpoint{
		TopicID: "0a", CaughtUp: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Last: 7, Sum: sumOf(&kafka.Record{Key: []byte("key"), Value: []byte("value")}),
	})
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
