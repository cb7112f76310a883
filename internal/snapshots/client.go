package snapshots

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/stream"
)

const (
	// firstLimit is the bytes of a batch. It is halved while the client's topic refuses that.
	firstLimit = kafka.SafeBatchBytes
	leastLimit = 1_000
	// longestWait is how long a client waits for the forwarder before it looks whether it has other work.
	longestWait = 30 * time.Second
)

var errOutdated = errors.New("the client's subscriptions have changed")

// client does the work for one client. While busy is set, a goroutine of its own has all the other fields.
type client struct {
	*snapshotter
	name, topic string
	told        told
	limit       int
	// tooLarge has the devices whose snapshots the topic has just refused.
	tooLarge map[string]bool

	busy   atomic.Bool
	served *world // the last for which nothing was left to do
	after  time.Time
	waits  *backoff.ExponentialBackOff

	// These are of the world that is being served.
	wanted     stream.Client
	partitions int
}

func newClient(s *snapshotter, name string) *client {
	return &client{
		snapshotter: s, name: name, topic: s.Names.ClientTopic(name), told: told{devices: map[string]deviceRow{}},
		limit: firstLimit, tooLarge: map[string]bool{}, waits: kafka.NewBackoff(),
	}
}

func (c *client) forgotten() bool { return len(c.told.devices)+len(c.told.client.Subscriptions) == 0 }

func (c *client) serve(ctx context.Context, seen *world) {
	defer c.busy.Store(false)
	err := c.reconcile(ctx, seen)
	refused, isRefusal := errors.AsType[refusal](err)
	switch {
	case err == nil:
		c.served = seen
		c.waits.Reset()
	case ctx.Err() != nil, errors.Is(err, errOutdated), errors.Is(err, errNotLeading):
	case isRefusal && refused.alone != nil && stream.Header(refused.alone, stream.SnapshotHeader) != "":
		c.tooLarge[string(refused.alone.Key)] = true
	case isRefusal && c.limit > leastLimit:
		c.limit /= 2
	default:
		wait := c.waits.NextBackOff()
		c.after, c.limit = time.Now().Add(wait), firstLimit
		c.Log.Warn("a client's snapshots or notices wait", "client", c.name, "error", err, "retry_in", wait.String())
	}
}

func (c *client) reconcile(ctx context.Context, seen *world) error {
	if c.wanted = (stream.Client{}); seen.clients[c.name] != nil {
		c.wanted = *seen.clients[c.name]
	}
	if c.streams.Revision(c.name) != c.wanted.Revision {
		return errOutdated
	}
	topic, described := seen.topics[c.topic]
	if c.partitions = topic.Partitions(); !described || topic.Err != nil || topic.Fault() != "" {
		if described && len(c.wanted.Subscriptions) == 0 {
			return c.forget(ctx)
		}
		return nil // The forwarder shows it as suspended, and the world changes when it is mended.
	}
	if err := c.tellGaps(ctx, seen); err != nil {
		return err
	}
	if err := c.tellDevices(ctx); err != nil {
		return err
	}
	return c.tellProgress(ctx)
}

// subscription finds one of those that are wanted.
func (c *client) subscription(id string) (s stream.Subscription, found bool) {
	i, found := slices.BinarySearchFunc(c.wanted.Subscriptions, id, func(s stream.Subscription, id string) int { return strings.Compare(s.ID, id) })
	if found {
		s = c.wanted.Subscriptions[i]
	}
	return s, found
}

func notified(s stream.Subscription) bool { return s.Ended == "" && s.Options.Notified() }

// await runs a wait that may be long, and ends it when a new request needs attention.
func (c *client) await(ctx context.Context, wait func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	revision, start := c.wanted.Revision, time.Now()
	go func() {
		for kafka.Sleep(ctx, Tick) {
			if c.streams.Revision(c.name) != revision {
				cancel(errOutdated)
			}
		}
	}()
	if err := wait(ctx); err != nil {
		if time.Since(start) > longestWait { // A wait that broke off after so long is no fault that repeats.
			c.waits.Reset()
		}
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// write writes a unit, and takes its rows over once that is done.
func (c *client) write(ctx context.Context, u unit) error {
	c.writer.turn.Lock()
	defer c.writer.turn.Unlock()
	return c.writeInTurn(ctx, u)
}

func (c *client) writeInTurn(ctx context.Context, u unit) error {
	if len(u.records)+len(u.rows) == 0 {
		return nil
	}
	if err := c.writer.write(ctx, u, c.limit); err != nil {
		return err
	}
	for _, record := range u.rows {
		_, handle := stream.SplitKey(string(record.Key))
		_ = c.told.read(handle, record.Value) // A deleted row doesn't decode.
	}
	return nil
}

// writeStreams writes rows of the streams table, and returns when this replica's copy has them.
func (c *client) writeStreams(ctx context.Context, rows ...*kafka.Record) error {
	if len(rows) == 0 {
		return nil
	}
	if !c.Leading() {
		return errNotLeading
	}
	if err := c.Cluster.WriteAll(ctx, firstLimit, rows); err != nil {
		return err
	}
	return c.followed.CatchUp(ctx, c.Cluster)
}

// setRow changes the client's row in the streams table. It keeps only what concerns a subscription that is wanted.
func (c *client) setRow(ctx context.Context, paused bool, serve func(stream.Subscription, *stream.Served)) error {
	old, _ := c.streams.Row(c.name)
	next := &stream.Row{Paused: paused, Served: map[string]stream.Served{}}
	for _, s := range c.wanted.Subscriptions {
		served := old.Served[s.ID]
		if serve != nil {
			serve(s, &served)
		}
		if served != (stream.Served{}) && s.Ended == "" {
			next.Served[s.ID] = served
		}
	}
	if paused == old.Paused && maps.Equal(next.Served, old.Served) {
		return nil
	}
	if !paused && len(next.Served) == 0 {
		next = nil
	}
	return c.writeStreams(ctx, row(c.Names.StreamsTable(), c.name, "", next))
}

// dropSkips removes the rows that have the forwarder skip events.
func (c *client) dropSkips(ctx context.Context, handles []string) error {
	var rows []*kafka.Record
	for _, handle := range handles {
		rows = append(rows, row[stream.Row](c.Names.StreamsTable(), c.name, handle, nil))
	}
	return c.writeStreams(ctx, rows...)
}

// forget drops the rows of a client that has neither a subscription nor a topic to be told on.
func (c *client) forget(ctx context.Context) error {
	var u unit
	for handle := range c.told.devices {
		u.rows = append(u.rows, row[deviceRow](c.Names.SnapshotsTable(), c.name, handle, nil))
	}
	if !c.forgotten() {
		u.rows = append(u.rows, row[clientRow](c.Names.SnapshotsTable(), c.name, "", nil))
	}
	_, skipping := c.streams.Row(c.name)
	return errors.Join(c.write(ctx, u), c.dropSkips(ctx, skipping), c.setRow(ctx, false, nil))
}
