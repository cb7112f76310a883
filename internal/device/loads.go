package device

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
)

const (
	// reportDelay is how long a device may take to report a change that a read of it already shows.
	reportDelay = 2 * time.Second
	// schemaPatience is how long a first load waits for the device's schema. One that came after it would need another.
	schemaPatience = 5 * time.Second
	// maxFailureBytes keeps a tree's row small.
	maxFailureBytes = 1000
	never           = math.MaxInt64
)

var errSetAside = errors.New("the cache has set the data aside: see cmrelay dead-letters list")

// Wanted is a tree whose device is to be read. Each reason for that gives another value.
type Wanted struct {
	Tree
	// Verify is the last request to verify it.
	Verify string
	// Due is when its turn comes, or 0 for at once. Routine is set if that is only the turn of --verify-interval.
	Due     int64
	Routine bool
}

// listed is what the owner keeps in memory of each tree, to find those that need a load.
type listed struct {
	Wanted
	// status is nil for a synced tree whose last load has passed.
	status   *Status
	upgraded int64
	// began is that of its last load.
	began int64
	// losses is the list's. Only find sets it, at one instant with the partition's offset.
	losses follow.Position
}

// list has a partition's trees as they are committed. It is whole once the partition has been swept.
type list struct {
	mu    sync.Mutex
	trees map[string]listed // by cm-handle
	whole bool
	// No tree is due before earliest, so a partition that needs no load isn't searched.
	earliest int64
	// No load begins before from. One that does has what the losses before this place have taken.
	from   time.Time
	losses follow.Position
	// failures has the loads that have failed, until a batch has stored why.
	failures map[Wanted]string
}

func (p *partition) listDevices() {
	p.list.mu.Lock()
	defer p.list.mu.Unlock()
	p.list.whole = !p.unswept && len(p.everything.items) == 0
	// The pause lets the gap for all be written before any "repaired".
	if p.list.from = p.markedAt.Add(2 * tickInterval); p.awaitsOlderEvents() {
		p.list.from = time.UnixMilli(never)
	} else if lost := p.lost(); lost != nil {
		p.list.losses = lost.Note
		p.list.losses.Offset++
	}
	for handle, d := range p.devices {
		if d.Epoch <= 0 {
			delete(p.list.trees, handle)
			continue
		}
		one := listed{Wanted: Wanted{Tree: d.tree}, upgraded: d.Upgraded, began: d.progress.Basis.Began}
		status := p.statusOf(d)
		if status.State != Synced || status.Failure != "" {
			one.status = new(status)
		}
		switch requests := d.progress.Verify; {
		case len(requests) > 0:
			one.Verify = requests[len(requests)-1]
		case d.ModulesUnread: // Data that is laid out by the old modules would have to be read once more.
			one.Due = never
		case status.State == Unloaded && d.Model.Schema == nil:
			if one.Due = time.Now().Add(schemaPatience).UnixMilli(); p.list.trees[handle].Tree == d.tree {
				one.Due = min(one.Due, p.list.trees[handle].Due)
			}
		case status.State == Synced:
			one.Due, one.Routine = nextTurn(handle, one.began, p.VerifyInterval), true
		}
		p.list.trees[handle], p.list.earliest = one, min(p.list.earliest, one.Due)
	}
}

// nextTurn gives each cm-handle its own moment in the interval, which spreads the reads evenly.
func nextTurn(handle string, after int64, interval time.Duration) int64 {
	if interval == 0 {
		return never
	}
	period := interval.Milliseconds()
	return after + period - (after+int64(crc32.ChecksumIEEE([]byte(handle))))%period
}

func (o *Owner) allPartitions() []*partition {
	o.mu.RLock()
	defer o.mu.RUnlock()
	return slices.Collect(maps.Values(o.partitions))
}

// Wanted lists the trees of the owner's partitions that are to be loaded now, with the most urgent first.
func (o *Owner) Wanted() (wanted []Wanted) {
	now := time.Now().UnixMilli()
	for _, p := range o.allPartitions() {
		wanted = p.list.appendDue(wanted, now)
	}
	slices.SortFunc(wanted, func(a, b Wanted) int { return cmp.Or(cmp.Compare(a.Due, b.Due), cmp.Compare(b.Verify, a.Verify)) })
	return wanted
}

func (l *list) appendDue(wanted []Wanted, now int64) []Wanted {
	l.mu.Lock()
	defer l.mu.Unlock()
	if max(l.earliest, l.from.UnixMilli()) > now {
		return wanted
	}
	l.earliest = never
	for _, one := range l.trees {
		if l.earliest = min(l.earliest, one.Due); one.Due <= now {
			wanted = append(wanted, one.Wanted)
		}
	}
	return wanted
}

// find gives what is listed of a tree, and its partition's committed offset. p is nil if this owner lacks the tree.
func (o *Owner) find(cached Tree) (p *partition, one listed, position int64) {
	o.mu.RLock()
	defer o.mu.RUnlock()
	if p = o.partitions[PartitionOf(cached.Handle, o.Partitions)]; p == nil {
		return nil, one, 0
	}
	p.list.mu.Lock()
	defer p.list.mu.Unlock()
	if one = p.list.trees[cached.Handle]; one.Tree != cached {
		return nil, one, 0
	}
	one.losses = p.list.losses
	return p, one, p.position
}

// Load has a device read, and loads its data. It does nothing if the tree is no longer wanted. sent is told the size of
// the data once the cache's input has it.
func (o *Owner) Load(ctx context.Context, wanted Wanted, read func(context.Context) ([]byte, error), sent func(bytes int)) error {
	start := time.Now().UnixMilli()
	err := o.load(ctx, wanted, read, sent)
	if err == nil || ctx.Err() != nil {
		return err
	}
	// After a newer load, only a request to verify still has to hear of the failure.
	if p, now, _ := o.find(wanted.Tree); p != nil && (now.began <= start || wanted.Verify != "") {
		p.list.mu.Lock()
		defer p.list.mu.Unlock()
		p.list.failures[wanted] = strings.ToValidUTF8(err.Error()[:min(len(err.Error()), maxFailureBytes)], "")
	}
	return err
}

func (o *Owner) load(ctx context.Context, wanted Wanted, read func(context.Context) ([]byte, error), sent func(bytes int)) error {
	if o.losses.latest.Load() == nil { // Its topic's id is needed.
		if err := o.readLosses(ctx); err != nil {
			return err
		}
	}
	// The device has every change that the cache has applied before it is read. All later ones go on top.
	p, before, position := o.find(wanted.Tree)
	if p == nil || before.Wanted != wanted {
		return nil
	}
	basis := Basis{Began: time.Now().UnixMilli(), Losses: before.losses, Upgraded: before.upgraded, Verify: wanted.Verify}
	if basis.Losses.TopicID == "" { // The partition has had no loss, so any that it learns of counts as later.
		basis.Losses.TopicID = o.losses.latest.Load().end.TopicID
	}
	data, err := read(ctx)
	if err != nil {
		return err
	}
	basis.Until = time.Now().Add(reportDelay).UnixMilli()
	if p, now, _ := o.find(wanted.Tree); p == nil || now.began > basis.Began { // An operator has loaded newer data meanwhile.
		return nil
	}
	record := Encode(o.Names.CacheInput(), o.Partitions, Input{Tree: wanted.Tree, Load: true, Since: max(0, position), Basis: basis}, data)
	if err := o.Cluster.WriteLarge(ctx, record); err != nil {
		return err
	}
	sent(len(data))
	// This waits for as long as the cache takes, since sending the data again would only add to its work.
	for offset := record.Offset; kafka.Sleep(ctx, 25*time.Millisecond); {
		switch p, now, position := o.find(wanted.Tree); {
		case p == nil || now.began == basis.Began:
			return nil
		case position > offset && now.began == before.began:
			return errSetAside
		case position > offset:
			return nil
		}
	}
	return ctx.Err()
}

func (p *partition) hasFailures() bool {
	p.list.mu.Lock()
	defer p.list.mu.Unlock()
	return len(p.list.failures) > 0
}

// storeFailures writes into their trees' rows why loads have failed. What an abort loses, the next try reports again.
func (p *partition) storeFailures() {
	p.list.mu.Lock()
	failures := maps.Clone(p.list.failures)
	clear(p.list.failures)
	p.list.mu.Unlock()
	for wanted, why := range failures {
		if d := p.open(wanted.Handle); d.tree == wanted.Tree {
			d.progress.Failure = why
			p.answerVerify(d, wanted.Verify, Verified{Error: why})
			d.storeProgress(p.pending)
			p.changed.push(queued{wanted.Handle, p.round})
		}
	}
}
