package device

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/kafka/loss"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// Nobody knows whose events a loss has taken, so it makes all trees stale. Each partition keeps one mark for that, with
// the place of the loss's note. A load says where the notes ended before its data was read, so clocks are compared
// only where that topic may itself have lost records.

// lossMark is a partition's row for the last loss that its trees may share. It outlasts the note, which an operator may clear.
type lossMark struct {
	mark
	Note follow.Position `json:"note"`
	// Ongoing is set while more events may miss the trees, so that no load counts. A later note ends that.
	Ongoing bool `json:"ongoing,omitempty"`
	// Truncated is set if the losses topic may have lost its tail too, so that the note may have an offset that a load has passed.
	Truncated bool `json:"truncated,omitempty"`
}

// Format gives the versions in which it is stored. A release that reads only version 1 would take it for a tree.
func (lossMark) Format() versioned.Format { return versioned.Format{Version: 2, Latest: 2} }

func lossKey(partition int32) string { return clientKey(fmt.Sprint("#loss-", partition)) } // No client has such a name.

// lossIn gives nil for a partition that has had no loss.
func lossIn(rows tree.Rows, partition int32) *lossMark {
	stored, err := versioned.Unmarshal[lossMark](rows.Get(lossKey(partition)))
	if err != nil {
		return nil
	}
	return &stored
}

// isBefore compares the note with where the losses topic ended at some time.
func (l *lossMark) isBefore(end follow.Position, at int64) bool {
	if end.TopicID != l.Note.TopicID { // The topic was made again.
		return at > l.Since
	}
	return !l.Ongoing && end.Offset > l.Note.Offset && (!l.Truncated || at > l.Since)
}

// losses is what the brokers last said of the losses that concern no one device. It is replaced, never changed.
type losses struct {
	sourceID string
	// notes are those of the losses topic, up to end.
	notes []lossNote
	end   follow.Position
	read  kafka.Bookmark
	// last is for the last note that concerns the trees, or nil.
	last *lossMark
}

type lossNote struct {
	loss.Loss
	offset int64
}

// lossReader lets several goroutines bring the losses up to date.
type lossReader struct {
	turn   sync.Mutex
	latest atomic.Pointer[losses] // nil until they are first read
}

// watchLosses looks for new ones while the cache is in use.
func (o *Owner) watchLosses(ctx context.Context) {
	for ok := true; ok; ok = kafka.Sleep(ctx, tickInterval) {
		if len(o.owned()) > 0 && o.Subscriptions.NeedsCache() {
			_ = o.readLosses(ctx) // The worker reports brokers that are away.
		}
	}
}

func (o *Owner) readLosses(ctx context.Context) error {
	o.losses.turn.Lock()
	defer o.losses.turn.Unlock()
	found, err := o.Cluster.Describe(ctx, o.Names.Source, o.Names.Losses())
	if err != nil {
		return err
	}
	known := losses{end: follow.Position{TopicID: found[o.Names.Losses()].HexID()}}
	if last := o.losses.latest.Load(); last != nil && last.end.TopicID == known.end.TopicID {
		known, known.notes = *last, slices.Clip(last.notes)
	}
	if source := found[o.Names.Source]; source.Err == nil {
		known.sourceID = source.HexID()
	}
	known.end.Offset, err = o.Cluster.ReadOn(ctx, kafka.Partition{Topic: o.Names.Losses()}, &known.read, func(record *kafka.Record) {
		note := loss.NoteIn(record)
		if note.Kind != "" {
			known.notes = append(known.notes, lossNote{note, record.Offset})
		}
		if concernsTrees(note, o.Names) {
			known.last = &lossMark{
				mark: mark{reasonOf(note), note.At.UnixMilli()}, Note: follow.Position{TopicID: known.end.TopicID, Offset: record.Offset},
				Ongoing: ongoing(known.notes), Truncated: note.Kind == loss.Truncated,
			}
		}
	})
	if err == nil {
		o.losses.latest.Store(&known)
	}
	return err
}

// ongoing reports whether a loss that concerns the trees has yet to end.
func ongoing(notes []lossNote) bool {
	stretches := map[int64]bool{}
	for _, note := range notes {
		if note.Trees {
			stretches[note.Since.UnixNano()] = note.Ongoing
		}
	}
	return slices.Contains(slices.Collect(maps.Values(stretches)), true)
}

// LossesEnd is where the losses topic ends now, for the Basis of a load.
func LossesEnd(ctx context.Context, cluster *kafka.Cluster, names topics.Names) (follow.Position, error) {
	at := kafka.Partition{Topic: names.Losses()}
	found, err := cluster.Describe(ctx, at.Topic)
	if err != nil || found[at.Topic].Fault() == kafka.ReasonMissing {
		return follow.Position{}, err
	}
	ends, err := cluster.EndOffsets(ctx, at)
	return follow.Position{TopicID: found[at.Topic].HexID(), Offset: ends[at]}, err
}

// concernsTrees reports whether events may have missed the cache.
func concernsTrees(l loss.Loss, names topics.Names) bool {
	if l.LostRows(names) { // Without the inventory, an event whose key is an alternate id finds no tree.
		return l.Topic == names.DevicesTable()
	}
	return l.Kind != "" && (l.Kind != loss.LateInventory || l.Trees) && tookEvents(l, names) && (l.HeldFor == "" || l.HeldFor == names.CacheInput())
}

// tookEvents is false for the truncation of a topic of requests, replies or lifecycle events.
func tookEvents(l loss.Loss, names topics.Names) bool {
	return l.Kind != loss.Truncated || l.LostRows(names) ||
		slices.Contains([]string{names.Source, names.Split(), names.CacheInput(), names.CacheTable()}, l.Topic)
}

func reasonOf(l loss.Loss) stream.Reason {
	switch l.Kind {
	case loss.TableLost:
		return stream.TopicRecreated
	case loss.OffsetsReset, loss.Truncated:
		return stream.OffsetsReset
	case loss.LateInventory:
		return stream.LateInventory
	}
	return stream.Expired
}

// newLoss gives the last loss, if the partition has no mark for it yet.
func (p *partition) newLoss() *lossMark {
	known, own := p.losses.latest.Load(), p.lost()
	if known == nil || known.last == nil || own != nil && own.Note.TopicID == known.last.Note.TopicID && own.Note.Offset >= known.last.Note.Offset {
		return nil
	}
	return known.last
}

// lost is the partition's mark with the batch's changes, or nil.
func (p *partition) lost() *lossMark {
	if p.marked != nil {
		return p.marked
	}
	return p.lossAtCommit
}

// takeLoss makes the partition's trees stale if there is a new loss. A sweep then finds them so.
func (p *partition) takeLoss() {
	if last := p.newLoss(); last != nil {
		row, _ := versioned.Marshal(last) // of numbers and strings
		p.rows().Set(lossKey(p.number), row)
		p.marked, p.unswept, p.markedAt = last, true, time.Now()
		p.skipped = true // An earlier barrier may name offsets that a truncation has taken.
	}
}

// awaitsOlderEvents reports whether events from before the last loss may still come. On top of a load, one of those
// would put back a value that a lost event has changed. A barrier that knew the note when it began has them all.
func (p *partition) awaitsOlderEvents() bool {
	lost := p.lost()
	return p.Loads && lost != nil && (p.passed == nil || !lost.isBefore(p.passed.losses, p.passed.began.UnixMilli()))
}

// Skipped is told that the batch at hand passes over records of a partition that are lost, and notes that in the losses
// topic. Only a barrier that begins after its commit has read the note.
func (o *Owner) Skipped(number int32) {
	if p := o.partitions[number]; p != nil {
		p.skipped = true
	}
}
