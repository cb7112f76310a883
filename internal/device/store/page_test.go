package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// pagesOf gives the size of each page of partition 0, and the most patches that one has.
func pagesOf(store *Store) (sizes []int, patches int) {
	rows := store.Rows(0)
	defer rows.Close()
	for key, value := rows.Seek("", ""); value != nil; key, value = rows.Seek(rows.page(key).end, "") {
		p := rows.page(key)
		sizes, patches = append(sizes, len(p.text)), max(patches, int(p.text[0]))
	}
	return sizes, patches
}

// commit keeps what change does to a draft, as the record with a number and at that many milliseconds.
func commit(t *testing.T, store *Store, number int, change func(*Rows, *tree.Draft)) {
	rows := store.Rows(0)
	defer rows.Close()
	draft := rows.Draft(rows)
	defer draft.Close()
	change(rows, draft)
	rows.Keep(draft, &kafka.Record{Offset: int64(number), Timestamp: time.UnixMilli(int64(number))})
	check(t, rows.Err())
}

func TestPagesAreLikeASortedMap(t *testing.T) {
	for seed := range uint64(2) {
		store, random := newKeptTable(t).start(), rand.New(rand.NewPCG(seed, 0))
		values, written := map[string]string{}, map[string]int{}
		devices := []string{"/", "d/", "d-/", "d0/", "d00/", "d1/", "e/"} // These are close to each other's ends.
		someKey := func() string { return fmt.Sprintf("%s1/n%d/", devices[random.IntN(len(devices))], random.IntN(100)) }
		for number := 1; number <= 90; number++ {
			before := maps.Clone(values)
			commit(t, store, number, func(rows *Rows, draft *tree.Draft) {
				for range []int{1, 5, 5, 20, 400}[random.IntN(5)] {
					key := someKey()
					old := values[key]
					switch kind, at := random.IntN(200), random.IntN(len(old)+1); {
					case kind == 0:
						prefix := key[:strings.Index(key, "/")+1]
						draft.Drop(prefix)
						maps.DeleteFunc(values, func(key, _ string) bool { return strings.HasPrefix(key, prefix) })
						continue
					case kind < 30:
						delete(values, key)
						draft.Set(key, nil)
						continue
					case kind < 34:
						values[key] = strings.Repeat("large", 30_000)
					case kind < 80:
						values[key] = strings.Repeat(fmt.Sprint(number), 1+random.IntN(700))
					default:
						values[key] = old[:at] + fmt.Sprint(random.IntN(1000)) + old[min(len(old), at+random.IntN(4)):]
					}
					if draft.Set(key, []byte(values[key])); random.IntN(2) == 0 {
						rows.Hold(key)
					}
				}
			})
			for key, value := range values {
				if value != before[key] {
					written[key] = number
				}
			}
			switch random.IntN(20) {
			case 0:
				check(t, store.Compact(t.Context(), 0))
			case 1, 2, 3:
				check(t, errors.Join(store.db.flush(), store.db.awaitFlush()))
			}
			rows, keys := store.Rows(0), slices.Sorted(maps.Keys(values))
			for range 20 {
				key := someKey()
				prefix, want := key[:random.IntN(len(key)+1)], ""
				if i, _ := slices.BinarySearch(keys, key); i < len(keys) && strings.HasPrefix(keys[i], prefix) {
					want = keys[i]
				}
				if got, value := rows.Seek(key, prefix); got != want || string(value) != values[want] || string(rows.Get(key)) != values[key] {
					t.Fatalf("seed %d, commit %d: from %s it finds %q, and not %q, or has a wrong value", seed, number, key, got, want)
				}
				if at := rows.Written(key); values[key] == "" != at.IsZero() || !at.IsZero() && at.UnixMilli() != int64(written[key]) {
					t.Fatalf("seed %d, commit %d: %s was written at %d, and not at %s", seed, number, key, written[key], at)
				}
			}
			if number%10 == 0 && !maps.Equal(all(rows), values) {
				t.Fatalf("seed %d: the rows differ after commit %d", seed, number)
			}
			check(t, rows.Err())
			rows.Close()
		}
	}
}

func TestADeviceHasPagesOfItsOwnThatStaySmall(t *testing.T) {
	store := newKeptTable(t).start()
	load := func(number int, device string, rows int) {
		commit(t, store, number, func(_ *Rows, draft *tree.Draft) {
			for row := range rows {
				draft.Set(fmt.Sprintf("%s/1/%04d/", device, row), make([]byte, 1000))
			}
		})
	}
	for number, device := range []string{"c", "a", "b"} {
		load(number, device, 20)
	}
	if sizes, _ := pagesOf(store); len(sizes) != 3 || slices.Min(sizes) != slices.Max(sizes) {
		t.Errorf("three devices of one size have pages of %v bytes", sizes)
	}
	load(3, "b", 3000)
	for number := range 200 { // One row grows a little at a time.
		commit(t, store, 4+number, func(_ *Rows, draft *tree.Draft) { draft.Set("a/1/0000/", make([]byte, 1000+200*number)) })
		if sizes, patches := pagesOf(store); slices.Max(sizes) > largestPage || patches > mostPatches {
			t.Fatalf("a page has %d bytes, and one has %d patches", slices.Max(sizes), patches)
		}
	}
	commit(t, store, 300, func(_ *Rows, draft *tree.Draft) { draft.Drop("") })
	if sizes, _ := pagesOf(store); len(sizes) > 0 {
		t.Errorf("an empty partition has pages of %v bytes", sizes)
	}
}

func TestAPatchForAnotherPageIsAFault(t *testing.T) {
	store := newKeptTable(t).start()
	commit(t, store, 1, func(_ *Rows, draft *tree.Draft) { draft.Set("a/", bytes.Repeat([]byte("x"), 100)) })
	rows := store.Rows(0)
	var other patch
	other.start(50)
	other.splice(30, 1, []byte("y"))
	err := store.db.pebble.Merge(rows.pageKey("a0"), other.finish(), pebble.NoSync)
	rows.Close()
	check(t, err)
	rows = store.Rows(0)
	defer rows.Close()
	if value := rows.Get("a/"); value != nil || !errors.Is(rows.Err(), errMisfit) {
		t.Errorf("it gives %q, and the fault %v", value, rows.Err())
	}
}
