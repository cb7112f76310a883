package mirror

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// shape tells a topic from an earlier one of its name, and decides on which partition a device is.
type shape struct {
	ID         string `json:"topicId"`
	Partitions int    `json:"partitions"`
}

// state is all that a mirror knows and decides. It does no I/O, and takes no lock.
type state struct {
	log           *slog.Logger
	subscriptions map[string]*progress
	topic         shape
	held          map[int32]*partition
	broadcasts    broadcasts
	// stored is set if the mirror has a store.
	stored bool
	// placed is set while held is the mirror's whole share of the topic.
	placed bool
	// started is set once the requests with which the mirror began are answered.
	started bool
	// checkAt is when to ask which devices are stale, or zero while that is known.
	checkAt time.Time
	// patientUntil is how long a reload waits for its cause to come on the other partitions.
	patientUntil time.Time
	// broken says why the mirror can't go on.
	broken error
}

func newState(ids []string, log *slog.Logger) *state {
	s := &state{log: log, subscriptions: map[string]*progress{}, held: map[int32]*partition{}, broadcasts: broadcasts{}}
	for _, id := range ids {
		s.subscriptions[id] = &progress{numbers: map[string]int{}}
	}
	return s
}

// newPartition makes one that the state doesn't hold yet.
func (s *state) newPartition(number int32) *partition {
	p := &partition{
		trees: trees{devices: map[string]*device{}, partial: map[string]*snapshot{}}, number: number, log: s.log, subscriptions: s.subscriptions,
		next: nowhere, marks: map[string]marks{}, heard: map[string]*heard{}, resyncs: resyncs{},
	}
	if s.stored {
		p.unsaved = map[string][][]byte{}
	}
	return p
}

// partitions lists those that are held, in order.
func (s *state) partitions() []*partition {
	return slices.SortedFunc(maps.Values(s.held), func(a, b *partition) int { return int(a.number - b.number) })
}

// home is the partition of a device, or nil if that isn't held.
func (s *state) home(handle string) *partition {
	if len(s.held) == 0 {
		return nil
	}
	return s.held[stream.PartitionOf([]byte(handle), s.topic.Partitions)]
}

// hold adds a partition, and tells of the trees that it has from the store.
func (s *state) hold(p *partition) (changes []Change) {
	s.held[p.number] = p
	clear(s.broadcasts)
	for _, handle := range slices.Sorted(maps.Keys(p.devices)) {
		d := p.devices[handle]
		changes = append(changes, Change{Handle: handle, AlternateID: d.alternateID, Time: d.changed, Restored: true})
	}
	return changes
}

// keepOnly gives up the other partitions.
func (s *state) keepOnly(numbers []int32, now time.Time) (changes []Change) {
	for _, p := range s.partitions() {
		if slices.Contains(numbers, p.number) {
			continue
		}
		delete(s.held, p.number)
		clear(s.broadcasts)
		for _, handle := range slices.Sorted(maps.Keys(p.devices)) {
			changes = append(changes, p.devices[handle].released(handle, now))
		}
	}
	return changes
}

// reshape takes a topic that was made again, or has grown. The trees go to their new partitions, if those are held, and
// serve until their snapshots come.
func (s *state) reshape(topic shape, numbers []int32, now time.Time) (changes []Change) {
	before := s.partitions()
	var asOf time.Time
	if len(before) == s.topic.Partitions { // Otherwise it may get devices that it has never had.
		asOf = oldest(before)
	}
	s.topic, s.held = topic, map[int32]*partition{}
	for _, number := range numbers {
		p := s.newPartition(number)
		p.asOf = asOf
		s.hold(p)
	}
	for _, old := range before {
		for _, handle := range slices.Sorted(maps.Keys(old.devices)) {
			d, p := old.devices[handle], s.home(handle)
			if p == nil {
				changes = append(changes, d.released(handle, now))
				continue
			}
			p.devices[handle], d.round, d.storedBytes = d, p.round, 0
			p.mark(handle, func(m *marks) { *m = old.marks[handle] })
			p.touch(handle)
		}
	}
	return changes
}

// record takes the next record of a partition. It returns the change and the notice that this makes, if any.
func (s *state) record(record *kafka.Record) (*Change, *stream.Notice) {
	p := s.held[record.Partition]
	if p.next = record.Offset + 1; p.repeats(record) {
		return nil, nil
	}
	p.last = kafka.After(record)
	notice, is, err := stream.ReadNotice(record)
	switch {
	case err != nil:
		s.log.Warn("a notice is unreadable, and may have told of a gap", "partition", record.Partition, "offset", record.Offset, "error", err)
		p.reload()
	case is && notice.Handle == "":
		p.takeBroadcast(notice, record, s.topic.Partitions)
		if p.advance(); s.broadcasts.whole(notice, p.number, len(s.held)) {
			return nil, &notice
		}
	case s.home(string(record.Key)) != p: // It was written for fewer partitions, and a snapshot on the new one outdates it.
	case is:
		return p.takeDeviceNotice(notice, record), &notice
	default:
		return p.takeRecord(record), nil
	}
	return nil, nil
}

// all reports whether the mirror has its share, and something holds of each partition.
func (s *state) all(holds func(*partition) bool) bool {
	for _, p := range s.held {
		if !holds(p) {
			return false
		}
	}
	return s.placed
}

// synced reports whether nothing is awaited or due, and the trees have every change from before a time.
func (s *state) synced(now, since time.Time) bool {
	return s.started && s.broken == nil && s.all(func(p *partition) bool {
		return p.answered() && !p.reloading && !p.resyncs.anyDue(now) && !p.asOf.Before(since)
	})
}

// start notes that the first requests are answered, if they are. If those have made sure that the subscriptions are
// synced, it forgets where the client was plain before.
func (s *state) start(sure bool) {
	if s.started || !s.all((*partition).answered) {
		return
	}
	s.started = true
	for _, p := range s.held {
		for handle := range p.marks {
			p.mark(handle, func(m *marks) { m.Plain = m.Plain && !sure })
		}
	}
}

// sweep ends the reloads that are answered, and gives the removals.
func (s *state) sweep(now time.Time) (changes []Change) {
	for _, p := range s.partitions() {
		changes = append(changes, p.sweep(now)...)
		p.advance()
	}
	return changes
}

// list gathers some devices of each partition, in order.
func (s *state) list(of func(*partition) []string) (handles []string) {
	for _, p := range s.held {
		handles = append(handles, of(p)...)
	}
	slices.Sort(handles)
	return slices.Compact(handles)
}

func (s *state) read(handle, at string) ([]byte, error) {
	steps, err := path.Parse(at)
	// The parser takes a leading "//" for a device's slip of the pen.
	if strings.HasPrefix(strings.TrimSpace(at), "//") || err != nil && strings.Contains(at, "//") && path.CheckFilter(at) == nil {
		return nil, errors.New(`the path has "//", which may name many nodes: give each step from the root`)
	} else if err != nil {
		return nil, fmt.Errorf("the path is not valid: %w", err)
	}
	if p := s.home(handle); p != nil && p.devices[handle] != nil {
		return p.devices[handle].root.read(steps)
	}
	return nil, ErrNotFound
}
