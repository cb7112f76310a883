package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/onap/ncmp"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

const (
	ncmpLookInterval = 250 * time.Millisecond
	// kafkaPatience ends a wait for a write, so that it is reported and tried again.
	kafkaPatience = 5 * time.Minute
)

// ncmpReader reads the inventory and the schemas from NCMP. Only the replica that keeps the inventory does, which the
// brokers choose. If two do for a moment, they write the same.
type ncmpReader struct {
	*Replica
	active    *running
	inventory ncmp.Inventory
	schemas   *ncmp.Schemas
	// unreadMu is held during a use of unread.
	unreadMu sync.Mutex
	unread   ncmp.Unread
	// nextRead outlasts a rebalance, which is no reason to ask NCMP again.
	nextRead time.Time
	// answered is the offset in the reports' topic from which a record asks for a read.
	answered int64
}

func (r *Replica) readNCMP(ctx context.Context, active *running) {
	n := &ncmpReader{Replica: r, active: active}
	n.inventory = ncmp.Inventory{Client: r.ncmp, Known: active.env.Subscriptions, Write: n.writeDevices, SyncData: n.syncData, Log: r.log}
	n.schemas = &ncmp.Schemas{Client: r.ncmp, Known: active.env.Subscriptions, Store: n.storeSchema, Log: r.log}
	n.unread = ncmp.Unread{Inventory: n.inventory, Schemas: n.schemas}
	active.whileOwning(ctx, active.env.Names.DevicesGroup(), func(ctx context.Context) {
		var work sync.WaitGroup
		work.Go(func() { n.readInventory(ctx) })
		work.Go(func() { n.fetchSchemas(ctx) })
		work.Go(func() { n.followEvents(ctx) })
		work.Wait()
	})
}

func (n *ncmpReader) readInventory(ctx context.Context) {
	var report ncmp.Report
	if stored, _ := admin.ReadNCMPReport(ctx, n.cfg); stored != nil { // Without it, only the time of the last whole read is lost.
		report = *stored
	}
	interval := n.cfg.NCMP.SyncInterval
	waits := kafka.NewBackoff(interval)
	var plugins pluginsWatch
	for range every(ctx, ncmpLookInterval) {
		n.ncmpMetrics.LastWholeRead.Set(float64(max(0, report.LastWhole.Unix())))
		end := n.endOfReports(ctx)
		if end > n.answered && !n.nextRead.IsZero() {
			// After this wait, the read wins over every event from before the request.
			kafka.Sleep(ctx, ncmp.ClockMargin)
		} else if time.Now().Before(n.nextRead) {
			n.readPluginsOfNewDevices(ctx, &plugins)
			continue
		}
		devices, err := n.readOnce(ctx)
		if ctx.Err() != nil {
			return
		}
		wait := interval
		if n.ncmpMetrics.Read(err); err != nil {
			wait = min(interval, waits.NextBackOff())
			n.log.Warn("NCMP's inventory was not read whole", "error", err, "retry_in", wait.String())
		} else {
			waits.Reset()
			n.log.Info("read NCMP's inventory", "devices", devices)
		}
		n.nextRead, report = time.Now().Add(wait), report.After(devices, err)
		report.Follows, n.answered = end, end
		if err := n.writeReport(ctx, report); err == nil {
			n.answered++
		} else if ctx.Err() == nil {
			n.log.Warn("cmrelay status won't know of this read of NCMP", "error", err)
		}
	}
}

// endOfReports gives the offset that it had expected if the brokers don't say, as before the topic is made.
func (n *ncmpReader) endOfReports(ctx context.Context) int64 {
	reports := kafka.Partition{Topic: n.cfg.Names.NCMPReads()}
	if end, found := n.active.env.Cluster.SomeEndOffsets(ctx, reports)[reports]; found {
		return end
	}
	return n.answered
}

func (n *ncmpReader) readOnce(ctx context.Context) (devices int, err error) {
	if err = n.active.catchUp(ctx); err == nil {
		devices, err = n.inventory.Read(ctx)
	}
	if err == nil {
		err = n.inventory.ReadPlugins(ctx, n.cfg.Plugins)
	}
	// The report is to say that the new tags count.
	n.readUnread(ctx)
	return devices, err
}

// followEvents reads a device as soon as its event has left something open.
func (n *ncmpReader) followEvents(ctx context.Context) {
	for range every(ctx, ncmpLookInterval) {
		n.readUnread(ctx)
	}
}

func (n *ncmpReader) readUnread(ctx context.Context) {
	n.unreadMu.Lock()
	defer n.unreadMu.Unlock()
	for more := true; more; {
		var err error
		if more, err = n.unread.Read(ctx, n.active.env.Subscriptions.UnreadDevices()); err != nil {
			if ctx.Err() == nil {
				n.log.Warn("what NCMP says of some devices was not stored", "error", err)
			}
			return
		}
	}
}

func (n *ncmpReader) syncData(ctx context.Context, handles []string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, kafkaPatience)
	defer cancel()
	d := n.active.deployment()
	d.Source = "NCMP's dataSyncEnabled"
	d.SetDataSyncOfAll(ctx, handles, true, func(_ string, outcome error) { err = cmp.Or(err, outcome) })
	return err
}

// pluginsWatch remembers the devices that no plugin's list had, so that they don't lead to one read after another.
type pluginsWatch struct {
	next    time.Time
	unowned map[string]bool
}

// readPluginsOfNewDevices spares them the wait for the next whole read. A lone plugin owns them anyway.
func (n *ncmpReader) readPluginsOfNewDevices(ctx context.Context, w *pluginsWatch) {
	if len(n.cfg.Plugins) < 2 || time.Now().Before(w.next) {
		return
	}
	start := time.Now()
	unowned, anyNew := map[string]bool{}, false
	for handle, facts := range n.active.env.Subscriptions.Devices() {
		if facts.Plugin == "" {
			unowned[handle], anyNew = true, anyNew || !w.unowned[handle]
		}
	}
	if anyNew {
		if err := n.inventory.ReadPlugins(ctx, n.cfg.Plugins); err != nil {
			n.log.Warn("the plugins of new devices were not read from NCMP", "error", err)
			w.next = time.Now().Add(time.Minute)
			return
		}
	}
	// While thousands of devices are registered, this takes at most a tenth of the time.
	w.unowned, w.next = unowned, time.Now().Add(max(time.Second, 9*time.Since(start)))
}

func (n *ncmpReader) writeDevices(ctx context.Context, changes map[string]inventory.Change) error {
	ctx, cancel := context.WithTimeout(ctx, kafkaPatience)
	defer cancel()
	if err := n.active.deployment().ChangeDevices(ctx, maps.All(changes)); err != nil {
		return err
	}
	return n.active.catchUp(ctx)
}

func (n *ncmpReader) writeReport(ctx context.Context, report ncmp.Report) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	topic := n.cfg.Names.OwnNCMPReads()
	if err := n.active.env.Cluster.Ensure(ctx, n.cfg.Names.Source, topic); err != nil {
		return err
	}
	value, _ := versioned.Marshal(report) // Times, strings and numbers always encode.
	return n.active.env.Cluster.Write(ctx, &kafka.Record{Topic: topic.Name, Value: value})
}

func (n *ncmpReader) fetchSchemas(ctx context.Context) {
	defer n.ncmpMetrics.TagsWithoutSchema.Set(0)
	for range every(ctx, ncmpLookInterval) {
		tags := n.active.env.Subscriptions.TagsWithoutSchema()
		n.ncmpMetrics.TagsWithoutSchema.Set(float64(len(tags)))
		n.schemas.Fetch(ctx, tags)
	}
}

func (n *ncmpReader) storeSchema(ctx context.Context, key string, outline schema.Outline) error {
	ctx, cancel := context.WithTimeout(ctx, kafkaPatience)
	defer cancel()
	// An operator may have added one during the fetch.
	if err := n.active.catchUp(ctx); err != nil || n.active.env.Subscriptions.Schema(key) != nil {
		return err
	}
	err := n.active.deployment().SetSchema(ctx, key, &outline)
	if kafka.TooLarge(err) {
		return fmt.Errorf("%w: %w", ncmp.ErrUnusable, err)
	}
	return errors.Join(err, n.active.catchUp(ctx))
}
