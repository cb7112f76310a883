package delivery

import (
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// partition is an input partition that one worker owns.
type partition struct {
	topic   string
	number  int32
	topicID [16]byte
	// member is the group member that it was assigned to. A worker that was thrown out and came
	// back is another member, and somebody else may have had the partition in between.
	member string
	// loadedAt is when the committed offset and the cursors became known.
	assignedAt, loadedAt time.Time

	// records are fetched and not yet committed; the first done of them have been handed over.
	records []*kafka.Record
	done    int
	end     int64 // the high watermark at the last fetch
	// last is behind the last of the records, or at -1 if nothing was ever read.
	last kafka.Bookmark
	// verified is how many connections the consumer had made when the partition was last found to have that record.
	verified int64
	// shift is as a kafka.Commit has it. moved is set until the brokers have the commit from which the partition went on.
	shift int64
	moved bool
	// gaps are the expired ranges among the records. skipped is the end of the last, until a record follows it.
	gaps    []Gap
	skipped int64

	state     // with all that was handed over
	committed state
	delay     time.Duration
	// wrote is set while it has output that is not committed. Its offset is then committed even if that hasn't moved,
	// because that is what fences a worker which has lost the partition.
	wrote bool

	saved savedCursors
	// reader fetches held events, and has done so fetches times.
	reader  *kafka.Reader
	fetches int64
	// readAfter is when its last fetch began, or the end of the pause after one that failed.
	readAfter time.Time
}

// state is what an aborted transaction takes back.
type state struct {
	next int64
	// epoch and time are of the record before next, as a kafka.Bookmark has them.
	epoch   int32
	time    int64
	read    Volume
	cursors cursors
	replays replays
	// refused has the offsets of the latest records with a refused copy. It is replaced, never changed.
	refused []int64
}

func (s state) clone() state {
	s.cursors = s.cursors.clone()
	return s
}

func (p *partition) loaded() bool { return !p.loadedAt.IsZero() }

func (p *partition) waiting() []*kafka.Record { return p.records[p.done:] }

// advance notes that the next n waiting records were handed over.
func (p *partition) advance(n int) {
	for _, record := range p.waiting()[:n] {
		if !record.Attrs.IsControl() {
			p.read.Records++
			p.read.Bytes += int64(len(record.Value))
		}
	}
	p.done += n
	last := kafka.After(p.records[p.done-1])
	p.next, p.epoch, p.time = last.Next, last.Epoch, last.Time
}

func (p *partition) changed() bool {
	return p.wrote || p.moved || p.next != p.committed.next || p.next >= 0 && p.saved.outdated(p.state)
}

func (p *partition) commit() {
	if p.done > 0 {
		p.delay = time.Since(p.records[p.done-1].Timestamp)
	}
	clear(p.records[:p.done])
	p.records, p.done = p.records[p.done:], 0
	p.gaps = slices.DeleteFunc(p.gaps, func(gap Gap) bool { return gap.To <= p.next })
	p.committed, p.wrote, p.moved = p.clone(), false, false
}

func (p *partition) rewind() {
	p.done, p.wrote = 0, false
	p.state = p.committed.clone()
}
