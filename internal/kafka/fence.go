package kafka

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
)

// Tables are written outside transactions, so nothing at the broker stops a replica that was frozen
// from waking and writing an old row over a new one. Each row therefore names the input record that
// led to it. The partition's owner writes them in input order, so readers drop a row that goes back.

const (
	positionHeader = "cmrelay-position"
	// maxSteps is the room that one input offset takes in a position.
	maxSteps = 1_000_000
)

// position stamps a row. The topic's id keeps a new input topic, whose offsets start again, from looking old.
func position(topicID [16]byte, offset int64) Header {
	return Header{Key: positionHeader, Value: fmt.Appendf(nil, "%x/%d", topicID[:8], offset)}
}

type mark struct {
	at     int64 // the row's own offset
	topic  string
	offset int64
	key    string
}

// fence remembers the newest position in one partition of a table.
type fence struct {
	mu sync.Mutex
	// marks reaches back further than the rows that goka may have been sent and thrown away.
	marks []mark
}

// admit reports whether a row is as new as all before it, and no second version of the last.
func (f *fence) admit(row *Record) bool {
	i := slices.IndexFunc(row.Headers, func(h Header) bool { return h.Key == positionHeader })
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
	var newest mark
	if n := len(f.marks); n > 0 {
		newest = f.marks[n-1]
	}
	if newest.topic != string(topic) {
		newest = mark{topic: string(topic)}
	}
	// Two replicas that worked on one input may have come to different verdicts. The first stands.
	if offset < newest.offset || offset == newest.offset && newest.key == string(row.Key) {
		return false
	}
	if len(f.marks) == 4*tableBuffer {
		f.marks = slices.Delete(f.marks, 0, 2*tableBuffer)
	}
	f.marks = append(f.marks, mark{at: row.Offset, topic: newest.topic, offset: offset, key: string(row.Key)})
	return true
}

// rewind forgets rows from offset on, which are about to be read again.
func (f *fence) rewind(offset int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.marks = slices.DeleteFunc(f.marks, func(m mark) bool { return m.at >= offset })
}

// staleRows holds the keys whose last record in a table was dropped. Compaction would keep just
// that record, so the table's owner must write these rows again.
type staleRows struct {
	mu   sync.Mutex
	keys map[string]map[string]struct{}
}

func (s *staleRows) note(row *Record, fresh bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if fresh {
		delete(s.keys[row.Topic], string(row.Key))
		return
	}
	if s.keys == nil {
		s.keys = map[string]map[string]struct{}{}
	}
	if s.keys[row.Topic] == nil {
		s.keys[row.Topic] = map[string]struct{}{}
	}
	s.keys[row.Topic][string(row.Key)] = struct{}{}
}

// StaleRows lists the keys of a table that its owner should write again.
func (c *Cluster) StaleRows(table string) []string {
	c.stale.mu.Lock()
	defer c.stale.mu.Unlock()
	return slices.Collect(maps.Keys(c.stale.keys[table]))
}
