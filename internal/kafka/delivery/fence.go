package delivery

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// Tables are written outside transactions, so nothing at the broker stops a replica that was frozen
// from waking and writing an old row over a new one. Each row therefore names the input record that
// led to it. The partition's owner writes them in input order, so readers drop a row that goes back.
//
// The owner's own row may be the one that they drop, if the other replica's came just before it. So the
// owner goes on only while the table has no row but those that it has recovered or written.

const (
	positionHeader = "cmrelay-position"
	// positionsPerOffset is the scale of the positions that tables have stored.
	positionsPerOffset = 1_000_000
	// MaxRewind is how many admitted rows a reader may throw away and read again.
	MaxRewind = 256
)

// position stamps a row. The topic's id keeps a new input topic, whose offsets start again, from looking old.
func position(topicID [16]byte, offset int64) kafka.Header {
	value := append(hex.AppendEncode(make([]byte, 0, 32), topicID[:8]), '/')
	return kafka.Header{Key: positionHeader, Value: strconv.AppendInt(value, offset, 10)}
}

// admitted is a row that a Fence has let through.
type admitted struct {
	at     int64 // the row's own offset
	topic  string
	offset int64
	key    string
}

// Fence remembers the newest position in one partition of a table.
type Fence struct {
	mu sync.Mutex
	// recent has more rows than a reader can have fetched and not applied, so Rewind always finds its place.
	recent []admitted
}

// Admit reports whether a row counts. It doesn't if it comes of an earlier input than the last row, or repeats that row's key and input.
func (f *Fence) Admit(row *kafka.Record) bool {
	i := slices.IndexFunc(row.Headers, func(h kafka.Header) bool { return h.Key == positionHeader })
	if i < 0 {
		return true
	}
	topic, digits, _ := bytes.Cut(row.Headers[i].Value, []byte("/"))
	offset, err := strconv.ParseInt(string(digits), 10, 64)
	if err != nil {
		return true
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	var newest admitted
	if n := len(f.recent); n > 0 {
		newest = f.recent[n-1]
	}
	if newest.topic != string(topic) {
		newest = admitted{topic: string(topic)}
	}
	// Two replicas that worked on one input may have come to different verdicts. The first stands.
	if offset < newest.offset || offset == newest.offset && newest.key == string(row.Key) {
		return false
	}
	if len(f.recent) == 4*MaxRewind {
		f.recent = slices.Delete(f.recent, 0, 2*MaxRewind)
	}
	f.recent = append(f.recent, admitted{at: row.Offset, topic: newest.topic, offset: offset, key: string(row.Key)})
	return true
}

// Rewind forgets rows from offset on, which are about to be read again.
func (f *Fence) Rewind(offset int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.recent = slices.DeleteFunc(f.recent, func(m admitted) bool { return m.at >= offset })
}

// findTableEnd comes before the handler recovers the group's table, so the handler knows every row before that offset.
func (w *worker) findTableEnd() error {
	if w.group.cfg.Table == "" {
		return nil
	}
	table := kafka.Partition{Topic: w.group.cfg.Table}
	ends, err := w.group.cluster.EndOffsets(w.ctx, table)
	w.tableEnd = ends[table]
	return err
}

// checkSoleWriter fails if a row that was just written doesn't follow the last one that the handler knows. Then nothing
// that rests on the row is sent. The next worker recovers the table, and answers from the rows that count.
func (w *worker) checkSoleWriter(out *outgoing) error {
	if !out.row || out.to.topic != w.group.cfg.Table {
		return nil
	}
	if out.content.Offset != w.tableEnd {
		return fmt.Errorf("another replica has written to %s at offset %d", out.to.topic, w.tableEnd)
	}
	w.tableEnd++
	return nil
}
