package cache

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/cmrelay/cmrelay/internal/follow"
	"github.com/cmrelay/cmrelay/internal/follow/golden"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// keptTable is a table's one partition, and the place where stores keep their copies of it.
type keptTable struct {
	t          *testing.T
	place      place
	id         string
	log        []tree.Change
	tombstones time.Duration
	unrepaired bool
	unasked    error
	random     *rand.Rand
}

func newKeptTable(t *testing.T) *keptTable {
	return &keptTable{t: t, place: placeAt(t.TempDir()), id: "0a", tombstones: time.Hour, random: rand.New(rand.NewPCG(1, 2))}
}

func (k *keptTable) grow(rows int) {
	for range rows {
		row := tree.Change{Key: fmt.Sprintf("CH/1/data/n%d/", k.random.IntN(200))}
		if k.random.IntN(4) > 0 {
			row.Value = fmt.Appendf(nil, `{"format":1,"data":{"leaves":{"a":%d}}}`, k.random.Uint64())
		}
		k.log = append(k.log, row)
	}
}

func (k *keptTable) open() (*Store, error) {
	return k.place.openStore(TableState{
		Topic: "table", ID: k.id, Starts: follow.Offsets{0}, Ends: follow.Offsets{int64(len(k.log))}, Tombstones: k.tombstones,
		RowAt: func(_ int32, offset int64) (string, []byte, bool, error) {
			return k.log[offset].Key, k.log[offset].Value, true, k.unasked
		},
	}, func() bool { return k.unrepaired }, slog.New(slog.DiscardHandler))
}

// catchUp reads the table as goka's view does. Its error is the store's, and a wrong row fails the test.
func (k *keptTable) catchUp(store *Store) error {
	storage, err := store.Storage("table", 0)
	check(k.t, err)
	last, _ := storage.GetOffset(-1)
	for offset := last + 1; offset < int64(len(k.log)); offset++ {
		if err := errors.Join(storage.Set(k.log[offset].Key, k.log[offset].Value), storage.SetOffset(offset)); err != nil {
			return err
		}
	}
	want, got := map[string]string{}, map[string]string{}
	for _, row := range k.log {
		if want[row.Key] = string(row.Value); row.Value == nil {
			delete(want, row.Key)
		}
	}
	err = store.View(func(rows tree.Rows) error {
		for key, value := rows.Seek("", ""); value != nil; key, value = rows.Seek(key+"\x00", "") {
			got[key] = string(value)
		}
		return nil
	})
	if err == nil && !maps.Equal(got, want) {
		k.t.Fatalf("the store's %d rows differ from the table's %d", len(got), len(want))
	}
	return err
}

// start gives a store that has caught up, and the offset from which it read.
func (k *keptTable) start() (*Store, int64) {
	k.t.Helper()
	store, err := k.open()
	check(k.t, err)
	k.t.Cleanup(store.Close)
	from := store.Loaded()[0]
	check(k.t, k.catchUp(store))
	return store, from
}

// restart starts and stops a store, and gives the offset from which it read.
func (k *keptTable) restart() int64 {
	k.t.Helper()
	store, from := k.start()
	store.Close()
	return from
}

func (k *keptTable) files(pattern string) []string {
	found, err := filepath.Glob(filepath.Join(k.place.dir, pattern))
	check(k.t, err)
	return found
}

func TestAStoreGoesOnFromItsLastRow(t *testing.T) {
	k := newKeptTable(t)
	k.grow(100)
	k.restart()
	k.grow(100)
	if from := k.restart(); from != 99 {
		t.Errorf("it reads on from %d", from)
	}

	k.grow(100)
	k.unrepaired = true
	k.restart()
	if k.unrepaired = false; k.restart() != 199 || k.restart() != 299 {
		t.Error("a stale replica's row must be read again until it is repaired, and no longer")
	}

	k.unasked = errors.New("no broker")
	if _, err := k.open(); !errors.Is(err, k.unasked) {
		t.Errorf("without a broker, it gives %v", err)
	}
	if k.unasked = nil; k.restart() != 299 {
		t.Error("the folder was lost for a broker's fault")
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
			if from := k.restart(); from != 0 || len(k.files("*")) != 1 {
				t.Errorf("it reads on from %d, and leaves %v", from, k.files("*"))
			}
		})
	}
}

func TestAFolderInUseIsLeftAlone(t *testing.T) {
	k := newKeptTable(t)
	k.grow(100)
	k.restart()
	first, _ := k.start()
	if _, from := k.start(); from != 0 || len(k.files("*")) != 2 {
		t.Errorf("a second store reads on from %d, in one of %v", from, k.files("*"))
	}
	k.grow(10)
	check(t, k.catchUp(first))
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
		if store.Loaded()[0] == 0 || k.catchUp(store) != nil {
			noticed++
		}
		store.Close()
		k.restart()
	}
	if noticed < 25 {
		t.Errorf("only %d changes were noticed", noticed)
	}
}

// The disk is full from one operation on, each in turn, until a whole start and stop fits.
func TestAFullDiskIsAnErrorAndLeavesNoWrongRows(t *testing.T) {
	for fits, full := int64(0), true; full; fits++ {
		k := newKeptTable(t)
		k.grow(100)
		k.restart()
		var writes atomic.Int64
		healthy := k.place.disk
		k.place.disk = errorfs.Wrap(healthy, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && writes.Add(1) > fits {
				return syscall.ENOSPC
			}
			return nil
		}))
		store, err := k.open()
		if err == nil {
			for round := 0; round < 3 && err == nil; round++ {
				k.grow(50)
				err = errors.Join(k.catchUp(store), store.Checkpoint(time.Now()))
			}
			store.Close()
		}
		if err != nil && !strings.Contains(err.Error(), "--state-dir") {
			t.Errorf("after %d operations: %v", fits, err)
		}
		full, k.place.disk = writes.Load() > fits, healthy
		if k.restart(); !full && fits < 20 {
			t.Errorf("only %d operations were counted", fits)
		}
	}
}

func TestACrashLeavesAFolderThatCanBeTrusted(t *testing.T) {
	k := newKeptTable(t)
	k.grow(100)
	store, _ := k.start()
	check(t, errors.Join(store.Checkpoint(time.Now()), store.db.awaitFlush()))
	k.grow(100)
	check(t, k.catchUp(store))
	// A copy of the files of a running store is what a crash would leave.
	running := k.place.dir
	k.place.dir = t.TempDir()
	check(t, os.CopyFS(k.place.dir, os.DirFS(running)))
	if from := k.restart(); from != 99 {
		t.Errorf("it reads on from %d", from)
	}
}

func TestATemporaryStoreLeavesNothing(t *testing.T) {
	r := newFixture(t)
	check(t, r.send(edit("merge", "/a", `{"b":1}`)))
	during, _ := os.ReadDir(r.store.place.dir)
	r.store.Close()
	if after, _ := os.ReadDir(r.store.place.dir); len(during) != 1 || len(after) > 0 {
		t.Errorf("it has %v, and leaves %v", during, after)
	}
}

func TestTheCheckpointsFormat(t *testing.T) {
	golden.Check(t, "cache-checkpoint.v1.json", checkpoint{
		TopicID: "0a", Complete: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
		Partitions: []reached{{Last: 7, Sum: sumOf("key", []byte("value")), Resume: 5}, {Last: -1}},
	})
}
