package gokaclient

import (
	"maps"
	"slices"
	"sync"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// staleRows holds the keys whose last record in a table was dropped. Compaction would keep just
// that record, so the table's owner must write these rows again.
type staleRows struct {
	mu   sync.Mutex
	keys map[string]map[string]struct{}
}

func (s *staleRows) note(row *kafka.Record, fresh bool) {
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
func (c *Client) StaleRows(table string) []string {
	c.stale.mu.Lock()
	defer c.stale.mu.Unlock()
	return slices.Collect(maps.Keys(c.stale.keys[table]))
}
