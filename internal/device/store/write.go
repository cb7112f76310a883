package store

import (
	"iter"

	"github.com/cockroachdb/pebble/v2"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// mostPatches bounds what a read of a busy page has to merge. After so many, the page is written whole.
// One with a single large row may have fewer, since each costs a copy of the page.
const mostPatches = 32

// write takes a partition's committed rows, sorted by key, each with the time of its record. last is the one that the
// topic has last. A crash may leave only some of them, and the rest are then read from the topic.
func (s *Store) write(onto *Rows, rows iter.Seq2[tree.Change, int64], last *kafka.Record) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := pageWriter{batch: s.db.pebble.NewBatch(), rows: onto}
	defer func() {
		_ = w.batch.Close() // It only gives memory back.
		if w.rows != onto {
			w.rows.Close()
		}
	}()
	for row, written := range rows {
		// A patch fits only the page that it was made for.
		if old := w.rows; old.revision != s.revisions[old.partition] {
			if w.rows = s.rows(old.partition); old != onto {
				old.Close()
			}
		}
		if w.add(row, written); full(w.batch) || len(w.patch.text) >= pendingBytes {
			w.finishPage()
			s.revisions[onto.partition]++
			if err := s.db.write(w.batch); err != nil {
				return err
			}
		}
	}
	w.finishPage()
	s.revisions[onto.partition]++
	at := s.checkpoints[onto.partition]
	if last.Offset > at.Last {
		at.Last, at.Sum = last.Offset, sumOf(last)
	}
	return s.setCheckpoint(w.batch, onto.partition, at)
}

// pageWriter turns changed rows into changed pages. It ignores the errors of its batch, as only an indexed one has any.
type pageWriter struct {
	batch *pebble.Batch
	rows  *Rows
	// first is the first changed row of the page at hand, and at is its place. patch is empty while there is none.
	first string
	at    place
	patch patch
	// These buffers are used again for each row and page.
	old, fresh []byte
	whole      page
}

func (w *pageWriter) add(row tree.Change, written int64) {
	at := w.rows.place(row.Key)
	if len(w.patch.text) == 0 || at.pageEnd != w.at.pageEnd {
		w.finishPage()
		w.first, w.at = row.Key, at
		w.patch.start(at.pageSize)
	}
	w.fresh = appendHead(w.fresh[:0], row.Key, row.Value, written)
	switch valueStart := headBytes + len(row.Key); {
	case at.value != nil && row.Value != nil:
		w.old = appendHead(w.old[:0], row.Key, at.value, at.written)
		w.patch.replace(at.offset, w.old, w.fresh)
		w.patch.replace(at.offset+valueStart, at.value, row.Value)
	case at.value != nil:
		w.patch.splice(at.offset, valueStart+len(at.value), nil)
	case row.Value != nil:
		w.fresh = append(append(w.fresh, row.Key...), row.Value...)
		w.patch.splice(at.offset, 0, w.fresh)
	}
}

func (w *pageWriter) finishPage() {
	if len(w.patch.text) == 0 {
		return
	}
	text, size := w.patch.finish(), w.patch.size
	switch w.patch.text = text[:0]; {
	case w.patch.passed == 0: // Nothing has changed.
	case size == firstRow: // Its keys now belong to the device's next page.
		_ = w.batch.Delete(w.rows.pageKey(w.at.pageEnd), nil)
	case len(text) > size/2, size > max(largestPage, w.at.pageSize), w.at.patches >= mostPatches*largestPage/max(size, largestPage):
		w.rewrite(text)
	default:
		_ = w.batch.Merge(w.rows.pageKey(w.at.pageEnd), text, nil)
	}
}

// rewrite writes the page at hand whole, or the pages that it becomes.
func (w *pageWriter) rewrite(patch []byte) {
	old := w.rows.page(w.first).text
	if len(old) == 0 {
		old = make([]byte, firstRow)
	}
	var err error
	if w.whole.text, _, err = appendPatched(w.whole.text[:0], old, patch); err == nil {
		err = w.whole.index()
	}
	if w.whole.end = w.at.pageEnd; w.rows.store.db.check(err) != nil {
		return
	}
	for end, rows := range w.whole.split() {
		w.fresh = append(append(w.fresh[:0], 0), rows...)
		_ = w.batch.Set(w.rows.pageKey(end), w.fresh, nil)
	}
}
