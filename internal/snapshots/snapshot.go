package snapshots

import (
	"context"
	"reflect"
	"time"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/cache"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/stream"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// orderedTries is how often a tree whose order counts is read, to get it between two events.
const orderedTries = 10

// snapshot makes the records of a device's snapshot, and notes in its row which tree they are of.
// It also gives the events that the client must not get after it.
func (c *client) snapshot(ctx context.Context, handle string, next *deviceRow) (records []*kafka.Record, skip stream.Origins, err error) {
	cached, model := cache.Tree{Handle: handle, Epoch: c.Subscriptions.DataSync([]byte(handle))}, c.Subscriptions.Model([]byte(handle))
	for try := 1; ; try++ {
		data, version, err := c.Store.ReadAll(cached, model)
		if err != nil {
			return nil, nil, err
		}
		if next.Epoch != cached.Epoch || next.Load != version.Load {
			next.LoadSeen = time.Now().UnixMilli()
		}
		device := c.Subscriptions.Device([]byte(handle)).Only(c.name)
		if next.Epoch, next.Load, next.TooLarge = cached.Epoch, version.Load, false; version.Load == 0 || device.Unsubscribed() {
			next.Epoch, next.Load = 0, 0 // The tables have changed since the plan.
			return nil, nil, nil
		}
		parts, ordered, err := cut(data, device, model, c.limit-kafka.SizeOf(stream.SnapshotRecord(handle, nil, 1e6, 1e6)))
		if next.TooLarge = err != nil || c.tooLarge[handle]; next.TooLarge {
			c.Log.Error("a snapshot is too large for its topic, even in parts", "client", c.name, "cm_handle", handle, "bytes", len(data))
			return stream.Gaps(next.Notified, handle, stream.TooLarge), nil, nil
		}
		overtaken := version.BeforeLoad
		if ordered {
			// The store may have had only some rows of an event. If so, the rest are there once it has caught up.
			if overtaken = version.Events; try < orderedTries && !c.unchanged(ctx, cached, version) {
				continue
			}
		}
		for _, event := range overtaken {
			skip = append(skip, stream.Origin{Partition: event.Partition, Offset: event.Offset, Time: event.Time})
		}
		for i, part := range parts {
			records, parts[i] = append(records, stream.SnapshotRecord(handle, part, i+1, len(parts))), nil
		}
		return records, skip, nil
	}
}

func (c *client) unchanged(ctx context.Context, cached cache.Tree, version cache.Version) bool {
	if c.catchUp(ctx) != nil {
		return false
	}
	now, err := c.Store.VersionOf(cached)
	return err == nil && reflect.DeepEqual(now, version)
}

// cut gives a client's share of a tree, in parts of at most limit bytes. It passes the matcher as any event does.
// It fails only for a tree that is larger than an event may be.
func cut(data []byte, device match.Device, model schema.Model, limit int) (parts [][]byte, ordered bool, err error) {
	matcher := match.Matcher{AllOperations: true}
	copies, err := matcher.Copies(device, new(notification.Event), stream.RootEdit("replace", data))
	if err != nil || len(copies) == 0 {
		return [][]byte{[]byte("{}")}, false, err
	}
	if data = stream.RootValue(copies[0].Value); len(data) <= limit && model.Schema == nil {
		return [][]byte{data}, false, nil
	}
	var share jsontree.Tree
	if err := share.Parse(jsontree.View(data)); err != nil {
		return nil, false, err
	}
	return stream.Split(&share, model, limit), stream.Ordered(&share, model), nil
}
