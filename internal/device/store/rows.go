package store

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

const (
	// recentPages is how many pages one Rows has at hand. An edit in a large device passes several.
	recentPages = 8
	// mostHeldBytes bounds the rows that one Rows holds, each of which takes about heldRowBytes more.
	mostHeldBytes, heldRowBytes = 16 << 20, 128
)

// Rows is one partition as it was at one instant, for one goroutine. tree.Rows has no errors, so after a fault all rows
// seem absent: ask Err before using what came of them.
type Rows struct {
	store     *Store
	partition int32
	revision  uint64
	prefix    []byte
	at        *pebble.Iterator // nil after a fault
	scratch   scratch
	// recent has the page that was used last first.
	recent    []*page
	held      map[string]place
	heldBytes int
	// large is the end of the latest device that was found to need more than its last page.
	large string
	// key is the buffer that pageKey uses again.
	key []byte
}

// place is a row, or the lack of one, with all that a patch of it must know.
type place struct {
	value   []byte
	written int64
	offset  int

	pageEnd           string
	pageSize, patches int
}

// Rows gives a partition as it is now.
func (s *Store) Rows(partition int32) *Rows {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rows(partition)
}

func (s *Store) rows(partition int32) *Rows {
	r := &Rows{store: s, partition: partition, revision: s.revisions[partition], prefix: keyOf(pageKey, partition), held: map[string]place{}}
	s.open.Add(1)
	r.scratch.overflowTo(s.dir)
	at, err := s.db.pebble.NewIter(&pebble.IterOptions{LowerBound: r.prefix, UpperBound: keyOf(pageKey, partition+1)})
	if r.at = at; err != nil {
		s.db.fail(err)
	}
	return r
}

// Draft starts changes on top of these rows or of another draft. Large ones wait in files beside the store's.
func (r *Rows) Draft(below tree.Rows) *tree.Draft { return tree.NewDraft(below, r.scratch.overflow) }

// Err is the first fault of the store or of a draft's files. They share a disk, so either ends the store, and other
// replicas take its partitions.
func (r *Rows) Err() error { return r.store.db.check(r.scratch.err) }

// Hold says that a row which was just read is going to change, so that Keep need not fetch its page again.
func (r *Rows) Hold(key string) {
	if r.heldBytes < mostHeldBytes {
		at := r.place(key)
		r.held[key], r.heldBytes = at, r.heldBytes+len(key)+len(at.value)+heldRowBytes
	}
}

// Keep gives the store the changes of a draft on these rows, once they are committed. last is the last of them in the
// topic, and they all have its time. The store can't go on without them, so any fault ends it.
func (r *Rows) Keep(draft *tree.Draft, last *kafka.Record) {
	rows := func(yield func(tree.Change, int64) bool) {
		for row := range draft.Changes() {
			if r.Err() != nil || !yield(row, last.Timestamp.UnixMilli()) {
				break
			}
		}
		_ = r.Err() // This keeps the checkpoint from being written.
	}
	_ = r.store.write(r, rows, last) // The store keeps the fault.
}

// Close lets go of the instant.
func (r *Rows) Close() {
	defer r.store.open.Done()
	for _, p := range r.recent {
		r.store.idlePages.Put(p)
	}
	if r.recent = nil; r.at != nil {
		_ = r.store.db.check(r.at.Close()) // The store keeps the fault.
	}
}

// pageKey is valid until the next call.
func (r *Rows) pageKey(end string) []byte {
	r.key = append(append(r.key[:0], r.prefix...), end...)
	return r.key
}

// page gives the page that a key belongs to. It is valid until the next call.
func (r *Rows) page(key string) *page {
	i := slices.IndexFunc(r.recent, func(p *page) bool { return p.covers(key) })
	if i < 0 {
		if len(r.recent) < recentPages {
			r.recent = append(r.recent, r.store.idlePages.Get().(*page))
		}
		i = len(r.recent) - 1
		r.fetch(r.recent[i], key)
	}
	p := r.recent[i]
	copy(r.recent[1:], r.recent[:i])
	r.recent[0] = p
	return p
}

func (r *Rows) fetch(p *page, key string) {
	last := deviceEnd(key)
	if r.at != nil && last != r.large {
		// To Pebble a whole key is a prefix, and only this kind of seek skips files by their filters.
		if r.read(p, r.at.SeekPrefixGE(r.pageKey(last))) && p.from <= key {
			return
		}
		r.large = last
	}
	// The limit keeps the seek from passing all the dropped pages that follow the device.
	if r.at != nil && r.read(p, r.at.SeekGEWithLimit(r.pageKey(key+"\x00"), slices.Concat(r.prefix, []byte(last), []byte{0})) == pebble.IterValid) && p.end <= last {
		p.from = min(p.from, key)
	} else {
		*p = page{from: key, end: last, text: p.text[:0], rows: p.rows[:0]}
	}
}

// nextDevice gives the first key of the devices from a key on, which has no slash. It is empty if there is none.
func (r *Rows) nextDevice(from string) string {
	p := r.store.idlePages.Get().(*page)
	defer r.store.idlePages.Put(p)
	if r.at != nil && r.read(p, r.at.SeekGE(r.pageKey(from+"\x00"))) {
		return p.from
	}
	return ""
}

// read takes the page at which a seek has ended, if it has found one.
func (r *Rows) read(p *page, found bool) bool {
	var err error
	if found {
		p.end, p.text = string(r.at.Key()[len(r.prefix):]), append(p.text[:0], r.at.Value()...)
		err = p.index()
	}
	if err = cmp.Or(r.at.Error(), err); err != nil {
		r.store.db.fail(err)
		return false
	} else if found {
		p.from = string(p.key(0))
	}
	return found
}

func (r *Rows) place(key string) place {
	if at, held := r.held[key]; held {
		return at
	}
	p := r.page(key)
	i, found := p.search(key)
	at := place{offset: p.offset(i), pageEnd: p.end, pageSize: p.offset(len(p.rows))}
	if len(p.text) > 0 {
		at.patches = int(p.text[0])
	}
	if found {
		at.value, at.written = p.value(i), p.written(i)
	}
	return at
}

// Get implements tree.Rows.
func (r *Rows) Get(key string) []byte { return r.place(key).value }

// Written is the time of a row's record, or the zero time if there is no such row.
func (r *Rows) Written(key string) time.Time {
	if at := r.place(key); at.value != nil && at.written > 0 {
		return time.UnixMilli(at.written).UTC()
	}
	return time.Time{}
}

// Seek implements tree.Rows.
func (r *Rows) Seek(from, prefix string) (string, []byte) {
	for {
		p := r.page(from)
		if i, _ := p.search(from); i < len(p.rows) {
			if key := p.key(i); len(key) >= len(prefix) && string(key[:len(prefix)]) == prefix {
				return string(key), p.value(i)
			}
			return "", nil
		}
		if from = p.end; strings.HasPrefix(from, prefix) && !strings.Contains(from, "/") {
			from = r.nextDevice(from)
		}
		if from == "" || !strings.HasPrefix(from, prefix) {
			return "", nil
		}
	}
}

// TemporaryDraft starts an empty table that keeps large changes in a folder. fault gives the first fault of its files.
func TemporaryDraft(dir string) (draft *tree.Draft, fault func() error) {
	files := new(scratch)
	files.overflowTo(stateDirAt(dir))
	return tree.NewDraft(nil, files.overflow), func() error { return files.err }
}
