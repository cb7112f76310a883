package mirror

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/codecs/versioned/golden"
	"github.com/cmrelay/cmrelay/internal/kafka"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStore(t *testing.T) *store {
	s, err := openStore(t.TempDir())
	must(t, err)
	t.Cleanup(s.close)
	s.db.NoSync = true // The test's crashes lose no file.
	_, err = s.claim("topic", shape{"t", 2}, "terms")
	must(t, err)
	return s
}

// restored is a mirror of partition 0 that starts with what a store has.
func restored(t *testing.T, from *store) *fixture {
	f := holding(t)
	f.stored = true
	p := f.newPartition(0)
	must(t, from.load(p))
	p.next = max(p.next, 0)
	f.hold(p)
	return f
}

func (f *fixture) saveTo(to *store) {
	rows, err := f.held[0].takeUnsaved()
	if must(f.t, err); rows != nil {
		must(f.t, to.save([]*partitionRows{rows}))
	}
}

// summary has all that a program could see of a mirror.
func (f *fixture) summary() string {
	p := f.held[0]
	text := fmt.Sprint(f.list((*partition).missing), f.list((*partition).stale), p.reloading, p.asOf.UnixMilli())
	for _, handle := range on(0, 4) {
		if d := p.devices[handle]; d != nil {
			text += fmt.Sprintf("\n%s %s %d %s %t", handle, d.alternateID, d.changed.UnixMilli(), d.root.appendJSON(nil), p.resyncs.wanted(handle))
		}
	}
	return text
}

// randomPartition has snapshots in parts, between which come other devices' records. Most edits would not fit twice.
func randomPartition(random *rand.Rand) (records []*kafka.Record) {
	handles, parts, entries := on(0, 4), map[string]int{}, map[string]int{}
	for offset := range 150 {
		handle := handles[random.IntN(len(handles))]
		notice := stream.Notice{Subscription: id, Handle: handle}
		entry := func(headers ...string) *kafka.Record {
			entries[handle]++
			value := fmt.Sprintf(`{"l":[{"k":%d,"v":"<%s>"}]}`, entries[handle], strings.Repeat("é", random.IntN(400)))
			return recordOf(handle, edit("create", fmt.Sprintf(`["l",{"k":%d}]`, entries[handle]), value), headers...)
		}
		var record *kafka.Record
		switch choice := random.IntN(40); {
		case parts[handle] > 0:
			record = entry(stream.SnapshotHeader, fmt.Sprint(4-parts[handle], "/3"))
			parts[handle]--
		case choice < 5:
			stale := []string{"", "", stream.Unloaded, "expired"}[random.IntN(4)]
			record, parts[handle] = recordOf(handle, edit("replace", `[]`, `{"n":1.50}`), stream.SnapshotHeader, "1/3", stream.StaleHeader, stale), 2
		case choice < 9:
			record = recordOf(handle, edit("delete", fmt.Sprintf(`["l",{"k":%d}]`, entries[handle]), "null"))
		case choice == 9:
			notice.Notice, notice.StaleGap = stream.Gap, random.IntN(2) == 0
		case choice == 10:
			notice.Notice = stream.Repaired
		case choice == 11:
			notice.Notice = stream.DeviceRemoved
		case choice == 12:
			notice.Notice, notice.Handle, notice.StaleGap = stream.Gap, "", random.IntN(3) > 0
		case choice == 13:
			notice = stream.Notice{Notice: stream.Synced, Subscription: id, RequestID: "r", AsOf: time.Unix(int64(offset), 0), Missing: handles[3:]}
		default:
			record = entry(stream.AlternateIDHeader, fmt.Sprint("/ME=", offset))
		}
		if record == nil {
			record = notice.Record()
		}
		record.Offset, record.Timestamp = int64(offset), time.Unix(int64(offset), 0)
		records = append(records, record)
	}
	return records
}

func TestAMirrorThatCrashesAnywhereEndsAsOneThatNeverDid(t *testing.T) {
	amidSnapshots := 0
	for seed := range uint64(15) {
		random := rand.New(rand.NewPCG(seed, 0))
		records, steady := randomPartition(random), holding(t, 0)
		var summaries []string
		for _, record := range records {
			steady.record(record)
			summaries = append(summaries, steady.summary())
		}
		disk := newStore(t)
		for f := restored(t, disk); f.held[0].next < int64(len(records)); {
			p := f.held[0]
			f.record(records[p.next])
			if got, want := f.summary(), summaries[max(p.next, p.applied)-1]; got != want {
				t.Fatalf("seed %d, offset %d: the mirror has\n%s\nwant\n%s", seed, p.next-1, got, want)
			}
			if random.IntN(3) == 0 {
				f.saveTo(disk)
			}
			if random.IntN(15) == 0 {
				f = restored(t, disk)
				amidSnapshots += len(f.held[0].partial)
			}
		}
	}
	if amidSnapshots == 0 {
		t.Error("no crash came amid a snapshot")
	}
}

func TestSavingAChangeCostsTheSameInALargeCopy(t *testing.T) {
	written := func(devices, bytes int) int64 {
		disk := newStore(t)
		f, handles := restored(t, disk), on(0, devices)
		for _, handle := range handles {
			f.snapshot(handle, fmt.Sprintf(`{"n":0,"bulk":%q}`, strings.Repeat("x", bytes)))
		}
		f.saveTo(disk)
		before := disk.db.Stats()
		for n := range 20 {
			f.change(handles[0], edit("replace", `["n"]`, fmt.Sprintf(`{"n":%d}`, n)))
			f.saveTo(disk)
		}
		after := disk.db.Stats()
		return after.TxStats.GetPageAlloc() - before.TxStats.GetPageAlloc()
	}
	if small, large, many := written(1, 5000), written(3, 1<<20), written(1000, 5000); large > 2*small || many > 2*small {
		t.Errorf("20 changes write %d bytes in a small copy, %d beside large trees, and %d beside many", small, large, many)
	}
}

func TestStoredChangesNeverOutgrowTheirTree(t *testing.T) {
	disk := newStore(t)
	f, handle := restored(t, disk), on(0, 1)[0]
	f.snapshot(handle, `{"n":0}`)
	for n := range 300 {
		f.change(handle, edit("replace", `["n"]`, fmt.Sprintf(`{"n":%d}`, n)))
		f.saveTo(disk)
	}
	again := restored(t, disk)
	if again.holds(handle, `{"n":299}`); again.held[0].devices[handle].changeBytes > foldBytes {
		t.Errorf("%d bytes of changes are stored", again.held[0].devices[handle].changeBytes)
	}
}

func TestARestartAsksAgainOnlyForAReloadThatWasNotAccepted(t *testing.T) {
	disk := newStore(t)
	f := restored(t, disk)
	f.held[0].skipTo(5)
	underWay := f.due(f.now)
	f.saveTo(disk)
	restored(t, disk).asks("partitions [0]")
	underWay.done(false)
	f.saveTo(disk)
	restored(t, disk).asks("nothing")
}

func TestAStoredCopyWhoseTopicWasTruncatedIsReloaded(t *testing.T) {
	disk := newStore(t)
	f, handle := restored(t, disk), on(0, 1)[0]
	f.snapshot(handle, `{"n":0}`)
	f.change(handle, edit("replace", `["n"]`, `{"n":1}`))
	f.saveTo(disk)
	// The copy has two records. A topic may have grown again since it lost one.
	for topic, stale := range map[[2]int64]string{{1, 1}: "[" + handle + "]", {1, 3}: "[" + handle + "]", {2, 2}: "[]"} {
		intact, end := topic[0], topic[1]
		again := holding(t)
		r := &runner{Mirror: &Mirror{cfg: Config{Log: again.log}, state: again.state}, store: disk}
		must(t, r.take(0, 0, end, func(kafka.Bookmark) (kafka.Bookmark, error) { return kafka.At(intact), nil }))
		if again.lists("[]", stale); again.held[0].next != end {
			t.Errorf("a topic that ends at %d is read from %d", end, again.held[0].next)
		}
	}
}

func TestAStoreOfSomethingElseIsEmptied(t *testing.T) {
	for want, other := range map[string]identity{
		"":                              {Topic: "topic", shape: shape{"t", 2}, Subscriptions: "terms"},
		"it is of the topic topic":      {Topic: "other", shape: shape{"t", 2}, Subscriptions: "terms"},
		"the topic was made again":      {Topic: "topic", shape: shape{"u", 2}, Subscriptions: "terms"},
		"the topic got more partitions": {Topic: "topic", shape: shape{"t", 3}, Subscriptions: "terms"},
		"it is of other subscriptions":  {Topic: "topic", shape: shape{"t", 2}, Subscriptions: "other"},
	} {
		first := newStore(t)
		f := restored(t, first)
		f.snapshot(on(0, 1)[0], `{}`)
		f.saveTo(first)
		first.close()
		disk, err := openStore(first.dir)
		must(t, err)
		got, err := disk.claim(other.Topic, other.shape, other.Subscriptions)
		if kept := len(restored(t, disk).held[0].devices) > 0; err != nil || got != want || kept != (want == "") || disk.identity.Instance != first.identity.Instance {
			t.Errorf("%+v gives %q, %v, and keeps the tree: %t; want %q", other, got, err, kept, want)
		}
		disk.close()
	}
}

func TestAFolderThatCannotBeReadIsRefused(t *testing.T) {
	later := newStore(t)
	must(t, later.db.Update(func(tx *bolt.Tx) error {
		return tx.Bucket([]byte(mirrorBucket)).Put([]byte(identityKey), []byte(`{"format":2,"data":{}}`))
	}))
	later.close()
	if _, err := openStore(later.dir); !errors.Is(err, versioned.ErrLaterFormat) {
		t.Errorf("a later format gives %v", err)
	}
	good := newStore(t)
	f := restored(t, good)
	for _, handle := range on(0, 50) {
		f.snapshot(handle, fmt.Sprintf(`{"bulk":%q}`, strings.Repeat("x", 3000)))
	}
	f.saveTo(good)
	file, err := os.ReadFile(good.db.Path())
	must(t, err)
	head := 8 * os.Getpagesize()
	for name, damaged := range map[string][]byte{
		"junk": []byte(strings.Repeat("junk", 5000)), "cut short": file[:head], "zeroed": append(file[:head:head], make([]byte, len(file)-head)...),
	} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, "mirror.db"), damaged, 0o600))
		if _, err := openStore(dir); err == nil || !strings.Contains(err.Error(), dir) {
			t.Errorf("a file that is %s gives %v", name, err)
		}
	}
}

func TestStoredFormats(t *testing.T) {
	day := time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC)
	golden.Check(t, "identity.v1.json", identity{Topic: "cm-events-A", shape: shape{"0a", 2}, Subscriptions: "5e", Instance: "cmrelay-mirror-X"})
	golden.Check(t, "position.v1.json", positionRow{Next: 40, Last: kafka.Bookmark{Next: 39, Epoch: 1, Time: 19}, Unfinished: map[string]int64{"CH-1": 37}, Round: 2, Reloading: true, Unasked: true, AsOf: day})
	golden.Check(t, "marks.v1.json", marks{Missing: true, Stale: true, Plain: true, Doubt: doubt{true, day}})
	golden.Check(t, "tree.v1.json", treeRow{AlternateID: "/ME=1", Time: 17, Unloaded: true, Round: 2, Tree: json.RawMessage(`{"n":1.50}`)})
	golden.Check(t, "change.v1.json", changeRow{AlternateID: "/ME=1", Time: 18, Edits: []storedEdit{
		{"replace", []Step{{"l", []Key{{"k", json.RawMessage(`1`)}}}, {Member: "v"}}, json.RawMessage(`{"v":"<2>"}`)},
	}})
}
