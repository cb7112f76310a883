package follow

import (
	"context"
	"slices"
	"sync"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// maxPending bounds how many of a feed's records are read ahead of its table. Beyond that, every event waits.
const maxPending = 10_000

// Pending names the rows that the feed's topic changes, and whose changes may not be in the replica's table yet.
type Pending struct {
	mu         sync.RWMutex
	partitions map[kafka.Partition]*tail
	// These count the changes that have each name.
	keys, aliases map[string]int
}

// tail is what was read of a partition beyond the table.
type tail struct {
	reader  *kafka.Reader
	next    int64
	changes []change
}

type change struct {
	offset     int64
	key, alias string
}

// HasKey reports whether the row of this key is to change.
func (p *Pending) HasKey(key []byte) bool { return p.keys[string(key)] > 0 }

// HasAlias reports whether a row is to have this other name.
func (p *Pending) HasAlias(alias string) bool { return p.aliases[alias] > 0 }

func newPending() *Pending {
	return &Pending{partitions: map[kafka.Partition]*tail{}, keys: map[string]int{}, aliases: map[string]int{}}
}

// read reports whether all changes from applied up to ends are known now.
func (p *Pending) read(ctx context.Context, cluster *kafka.Cluster, applied, ends offsets, names func(*kafka.Record) (key, alias string)) bool {
	var behind int64
	for partition, end := range ends {
		behind += max(0, end-applied[partition])
	}
	if behind > maxPending {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, feedTimeout)
	defer cancel()
	p.mu.Lock()
	defer p.mu.Unlock()
	for partition, end := range ends {
		t := p.partitions[partition]
		if t == nil {
			t = &tail{reader: cluster.Reader(partition)}
			p.partitions[partition] = t
		}
		p.forget(t, applied[partition])
		for t.next < end {
			got, err := t.reader.Read(ctx, t.next, feedPoll)
			if err != nil || got.Next <= t.next { // The latter is behind an open transaction.
				return false
			}
			for _, record := range got.Records {
				key, alias := names(record)
				t.changes = append(t.changes, change{record.Offset, key, alias})
				count(p.keys, key, +1)
				count(p.aliases, alias, +1)
			}
			t.next = got.Next
		}
	}
	return true
}

// forget drops the changes that the table has.
func (p *Pending) forget(t *tail, applied int64) {
	done := 0
	for ; done < len(t.changes) && t.changes[done].offset < applied; done++ {
		count(p.keys, t.changes[done].key, -1)
		count(p.aliases, t.changes[done].alias, -1)
	}
	t.next, t.changes = max(t.next, applied), slices.Delete(t.changes, 0, done)
}

func count(counts map[string]int, name string, by int) {
	if counts[name] += by; counts[name] == 0 || name == "" {
		delete(counts, name)
	}
}
