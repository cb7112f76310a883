package device

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/device/store"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/yang/difference"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

const (
	// flushBytes is how much of a batch's rows may wait to be written.
	flushBytes = 8 << 20
	// waitingRowBytes is about what a row takes meanwhile, besides its key and value.
	waitingRowBytes = 500
)

// partition is one that the owner has.
type partition struct {
	*Owner
	number int32
	// position is the next offset of the input, as committed. Owner.mu guards it.
	position int64
	// inherited has rows of an earlier release that are yet to be written.
	inherited []tree.Change

	// everything queues all devices, and changed those whose own rows have changed. Each client has a queue too.
	everything, changed queue
	// unswept is set until the devices that the tables name are in everything.
	unswept bool
	clients map[string]*clientWork
	// passed is the latest barrier that it has passed, and ahead the next. An abort takes it back to passedAtCommit.
	passed, ahead, passedAtCommit *barrier
	// firstBarrier is the first that counts, since earlier ones lack the note of records that the partition has skipped.
	firstBarrier uint64
	lossAtCommit *lossMark
	markedAt     time.Time
	list         list
	told         told
	// settled has the layout of each device's committed rows, if they are known to have just that one.
	settled map[string]layout
	// searches holds for the rows with the batch's changes.
	searches difference.Searches

	batch
}

func (o *Owner) newPartition(number int32, position int64) *partition {
	p := &partition{Owner: o, number: number, position: position, unswept: true, clients: map[string]*clientWork{}, settled: map[string]layout{}}
	p.firstBarrier = o.barriers.next() // An earlier one may name offsets that a truncation has taken.
	p.told = newTold()
	p.list.trees, p.list.failures = map[string]listed{}, map[Wanted]string{}
	return p
}

// batchRun is what a partition needs of a delivery.Run.
type batchRun interface {
	Context() context.Context
	Record() *kafka.Record
	Position() int64
	Topic(name string) (topic kafka.Topic, works bool)
	Copy(topic string, content *kafka.Record, value []byte, hash int32)
	Write(record *kafka.Record, hash int32)
	Flush() error
}

// batch is what a partition has in hand. An aborted transaction takes all of it back.
type batch struct {
	run     batchRun
	stored  *store.Rows // nil until it is needed
	pending *tree.Draft
	devices map[string]*device
	// visited has the devices that the sweep has taken from their queues.
	visited           []queued
	firstRow, lastRow *kafka.Record
	// marked is a new mark for all trees, and skipped is set if the batch passes over lost records.
	marked  *lossMark
	skipped bool
}

// rows gives the partition's rows with the batch's changes.
func (p *partition) rows() *tree.Draft {
	if p.stored == nil {
		p.stored, p.devices = p.Store.Rows(p.number), map[string]*device{}
		p.pending = p.stored.Draft(p.stored)
		for _, row := range p.inherited {
			p.pending.Set(row.Key, row.Value)
		}
	}
	return p.pending
}

// open gives a device as the tables have it now, with its tree settled.
func (p *partition) open(handle string) *device {
	rows, now := p.rows(), p.describe(handle)
	d := p.devices[handle]
	if d == nil {
		d = &device{}
		d.sent, _ = versioned.Unmarshal[sentRow](rows.Get(sentKey(handle))) // Most devices have none.
		maps.DeleteFunc(d.sent, func(_ string, s *sent) bool { return s == nil })
	}
	if first := p.devices[handle] == nil; first || layoutOf(d.Device) != layoutOf(now) {
		d.tree = Tree{handle, now.Epoch}
		var converted string
		if known, found := p.settled[handle]; !first || !found || known != layoutOf(now) {
			converted = settle(rows, d.tree, now.Early, now.Model)
		}
		if converted != "" {
			p.searches.Forget(d.tree.root(now.Model))
		}
		if d.progress = d.tree.progress(rows); converted != "" && d.loaded() {
			d.progress.converted(d.tree.hasSchema(converted))
			d.storeProgress(rows)
		}
	}
	d.Device, p.devices[handle] = now, d
	return d
}

func (p *partition) statusOf(d *device) Status { return d.progress.status(p.lost(), d.Upgraded) }

// writeRows writes each row that the batch has changed, once.
func (p *partition) writeRows() error {
	if p.stored == nil {
		return nil
	}
	for _, d := range p.devices {
		d.storeSent(p.pending)
	}
	waiting, table, now := 0, p.Names.CacheTable(), time.Now()
	for row := range p.pending.Changes() {
		p.lastRow = &kafka.Record{Topic: table, Key: []byte(row.Key), Value: row.Value, Timestamp: now}
		p.firstRow = cmp.Or(p.firstRow, p.lastRow)
		p.run.Write(p.lastRow, p.number)
		if waiting += len(row.Key) + len(row.Value) + waitingRowBytes; waiting > flushBytes {
			if err := p.run.Flush(); err != nil {
				return err
			}
			waiting = 0
		}
	}
	return p.stored.Err()
}

func (p *partition) commit() {
	if p.run != nil {
		p.position, p.passedAtCommit = p.run.Position(), p.passed
	}
	if p.lastRow != nil {
		p.stored.Keep(p.pending, p.lastRow)
	}
	if p.stored != nil {
		p.inherited = nil
	}
	if p.lossAtCommit = p.lost(); p.skipped {
		p.firstBarrier = p.barriers.next()
	}
	for handle, d := range p.devices {
		if p.settled[handle] = layoutOf(d.Device); d.Epoch == 0 {
			delete(p.settled, handle)
		}
	}
	p.listDevices()
	p.keepGaps()
	for _, work := range p.clients {
		work.questions = slices.DeleteFunc(work.questions, func(q *openQuestion) bool { return q.answered })
	}
	p.endBatch()
}

func (p *partition) abort() {
	p.searches = difference.Searches{}
	for _, again := range p.visited {
		p.changed.push(again)
	}
	if p.passed != p.passedAtCommit {
		p.passed, p.ahead = p.passedAtCommit, p.passed
	}
	for _, work := range p.clients {
		for _, q := range work.questions {
			q.passed, q.answered = nil, false
		}
	}
	p.endBatch()
}

func (p *partition) endBatch() {
	if p.stored != nil {
		p.pending.Close()
		p.stored.Close()
	}
	p.batch = batch{}
}
