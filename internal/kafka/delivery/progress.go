package delivery

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

var errJoining = errors.New("joining")

// Progress is how far this replica has got in one of its input partitions.
type Progress struct {
	Committed int64 // the next offset to read, or -1 before the first record
	Lag       int64
	Measured  time.Time     // when the brokers last gave the end that Lag goes by, or zero
	Read      Volume        // since the partition was assigned
	Delay     time.Duration // of the last committed record, from its timestamp to its commit
}

// progress is what the workers publish for readers who must never wait for them.
type progress struct {
	mu             sync.Mutex
	problems       []error // by worker
	partitions     map[int32]Progress
	commits        map[int32]kafka.Commit
	cursors        map[int32]cursors
	starts, ends   map[int32]int64
	measured       map[int32]time.Time
	written        map[string]Volume
	writtenRecords int64
}

func (p *progress) init(workers int) {
	p.partitions, p.cursors, p.ends, p.written = map[int32]Progress{}, map[int32]cursors{}, map[int32]int64{}, map[string]Volume{}
	p.starts, p.commits, p.measured = map[int32]int64{}, map[int32]kafka.Commit{}, map[int32]time.Time{}
	for range workers {
		p.problems = append(p.problems, errJoining)
	}
}

func (p *progress) setProblem(worker int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.problems[worker] = err
}

func (p *progress) setStarts(found map[kafka.Partition]int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for partition, offset := range found {
		p.starts[partition.Number] = offset
	}
}

func (p *progress) setEnds(found map[kafka.Partition]int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for partition, offset := range found {
		p.ends[partition.Number], p.measured[partition.Number] = offset, time.Now()
	}
}

// emptyFrom gives a partition's start, and whether the partition had no records when it was last looked at.
func (p *progress) emptyFrom(number int32) (start int64, empty bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.starts[number], p.starts[number] >= p.ends[number]
}

func (p *progress) publish(part *partition) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.partitions[part.number] = Progress{Committed: part.committed.next, Read: part.committed.read, Delay: part.delay}
	p.commits[part.number], p.cursors[part.number] = part.commitOf(part.committed), part.committed.cursors
}

func (p *progress) forget(number int32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.partitions, number)
	delete(p.commits, number)
	delete(p.cursors, number)
}

func (p *progress) addWritten(written map[string]Volume) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for topic, v := range written {
		p.writtenRecords += v.Records
		total := p.written[topic]
		p.written[topic] = Volume{total.Records + v.Records, total.Bytes + v.Bytes}
	}
}

// forgetWritten drops the figures of topics that no client has any more.
func (p *progress) forgetWritten(gone func(topic string) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.written, func(topic string, _ Volume) bool { return gone(topic) })
}

// WrittenRecords counts all that this replica has written and committed.
func (g *Group) WrittenRecords() int64 {
	g.progress.mu.Lock()
	defer g.progress.mu.Unlock()
	return g.progress.writtenRecords
}

// Name is the consumer group's name.
func (g *Group) Name() string { return g.name }

// Topic is the topic that the group reads.
func (g *Group) Topic() string { return g.topic }

// Ready is nil when every worker is in the group and has its state.
func (g *Group) Ready() error {
	g.progress.mu.Lock()
	defer g.progress.mu.Unlock()
	for _, problem := range g.progress.problems {
		if problem != nil {
			return fmt.Errorf("group %s: %w", g.name, problem)
		}
	}
	return nil
}

// Progress describes each partition that this replica holds.
func (g *Group) Progress() map[int32]Progress {
	g.progress.mu.Lock()
	defer g.progress.mu.Unlock()
	all := maps.Clone(g.progress.partitions)
	for number, p := range all {
		p.Lag = max(0, g.progress.ends[number]-max(g.progress.starts[number], p.Committed))
		p.Measured = g.progress.measured[number]
		all[number] = p
	}
	return all
}

// Written is what this replica has written and committed, by topic. A client that has gone is left out.
func (g *Group) Written() map[string]Volume {
	g.progress.mu.Lock()
	defer g.progress.mu.Unlock()
	return maps.Clone(g.progress.written)
}
