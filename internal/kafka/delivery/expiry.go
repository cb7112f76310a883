package delivery

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// Gap is a range of an input partition that was deleted before the group had read it.
type Gap struct {
	Topic     string
	Partition int32
	From, To  int64 // To is the first offset after it
}

// receive adds fetched records. After an offset that is gone, the consumer goes on at the partition's start without a word.
func (p *partition) receive(records []*kafka.Record, start int64) {
	for len(records) > 0 && records[0].Offset < p.skipped {
		records = records[1:] // They were under way when skipEmptied reported them as expired.
	}
	if len(records) == 0 {
		return
	}
	p.skipTo(min(start, records[0].Offset))
	p.records, p.last, p.skipped = append(p.records, records...), kafka.After(records[len(records)-1]), 0
}

// skipTo notes a gap up to an offset. A control record stands in for the gap, so that it is committed in its turn.
func (p *partition) skipTo(offset int64) {
	if p.last.Next < 0 || offset <= p.last.Next { // A group that has never committed starts at the oldest record.
		return
	}
	p.gaps = append(p.gaps, Gap{Topic: p.topic, Partition: p.number, From: p.last.Next, To: offset})
	p.records = append(p.records, &kafka.Record{
		Topic: p.topic, Partition: p.number, Offset: offset - 1, LeaderEpoch: -1, Timestamp: time.Now(),
		Attrs: kgo.NewRecordAttrs(kgo.RecordAttrsOpts{Control: true}),
	})
	p.last, p.skipped = kafka.At(offset), offset
}

// skipEmptied finds the gaps that no fetch will show, because no record follows them.
func (w *worker) skipEmptied() {
	for _, p := range w.partitions {
		if start, empty := w.group.progress.emptyFrom(p.number); empty && p.loaded() {
			p.skipTo(start)
		}
	}
}

// reportGaps reports the gaps that a partition has passed since it was at an offset.
func (w *worker) reportGaps(p *partition, since int64) {
	for _, gap := range p.gaps {
		if gap.To <= since || gap.To > p.next {
			continue
		}
		afterCommit := func(f func()) { w.afterCommit = append(w.afterCommit, f) }
		afterCommit(func() {
			w.group.log.Error("events expired before they were forwarded", "topic", gap.Topic, "partition", gap.Partition, "from", gap.From, "to", gap.To)
		})
		if w.group.cfg.Expired != nil {
			note := w.group.cfg.Expired(gap, afterCommit)
			w.outbox.add(note.Topic, outgoing{source: p.records[p.done-1], content: note, value: note.Value})
		}
	}
}
