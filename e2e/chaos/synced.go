package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	relay "github.com/cmrelay/cmrelay/client"
)

// smallRecords is a max.message.bytes that takes the change of any event, and no whole snapshot.
const smallRecords = "3000"

// syncedRoles are the clients whose topics a follower applies. Each has as many subscriptions as temporary says.
func syncedRoles() []role {
	forbid := func(c *clientTopic, ctx context.Context, rng random) error {
		if rng.IntN(3) == 0 {
			return c.forbidAndExpire(ctx, rng)
		}
		return c.forbid(ctx, rng)
	}
	var watched []terms
	for handle := range watchedHandles.members() {
		watched = append(watched, terms{targets: targets{handles: setOf(handle)}, branches: allBranches})
	}
	watched = append(watched, terms{targets: targets{handles: allHandles}, branches: allBranches})
	return []role{
		{name: "heartbeat", temporary: len(watched), permanent: watched, heartbeat: true},
		{name: "mirror", temporary: 2},
		{name: "held-mirror", temporary: 1, noOldValues: true, faultName: "synced topic forbidden", inject: forbid},
		{name: "deleted-mirror", temporary: 1, faultName: "synced topic deleted", inject: (*clientTopic).deleteUnread},
		{name: "tenant", temporary: 1, tenant: true},
		{name: "switching", temporary: 1, switches: true, faultName: "synced topic forbidden", inject: (*clientTopic).forbid},
	}
}

// tenantGrant leaves out a region, a branch, and random facets of four more.
func tenantGrant(seed uint64) (targets, part) {
	grant, rng := everywhere(0, 1, 2, 3, endBranch).part(), newRandom(seed, "grant")
	for b := 4; b < 8; b++ {
		grant[b] = rng.some(restFacet, restFacet)
	}
	return targets{regions: setOf(0, 1)}, grant
}

// syncedClient makes the requests of one of the syncedRoles, one step at a time.
type syncedClient struct {
	role
	*clientTopic
	d      *deployment
	log    *slog.Logger
	relay  *relay.Client
	latest []*subscription // by number; nil while there is none

	// A client that stays synced also has a mirror of the Go package.
	mirror *relay.Mirror
	stop   func()
	// asked is the time of the last request that synced must answer.
	asked time.Time
}

func (d *deployment) newSyncedClient(r role) *syncedClient {
	c := &syncedClient{
		role: r, clientTopic: d.newTopic(r.name), d: d, stop: func() {}, latest: make([]*subscription, r.temporary),
		log: slog.New(slog.NewTextHandler(logFile{d.brokers.logs, d.name + "-" + r.name + ".log"}, nil)),
	}
	c.follower = &follower{client: c.client, grant: terms{branches: allBranches}.part(), oldValues: !r.noOldValues, ids: r.temporary, heartbeat: r.heartbeat}
	if r.tenant {
		_, c.follower.grant = tenantGrant(d.seed)
		c.configs = map[string]string{"max.message.bytes": smallRecords}
	}
	d.recorder.followers = append(d.recorder.followers, c.follower)
	return c
}

func (c *syncedClient) connect(ctx context.Context) (err error) {
	c.relay, err = relay.New(relay.Config{
		Brokers: c.d.brokers.Brokers, KafkaClientID: "mirror", Logger: c.log,
		RequestTopic: c.d.requests(), ResponseTopic: c.d.responses(), ClientTopic: c.topic,
	})
	return errors.Join(err, c.open(ctx))
}

func (c *syncedClient) close() {
	c.stop()
	if c.relay != nil {
		c.relay.Close()
	}
}

// begin makes the first subscriptions.
func (c *syncedClient) begin(ctx context.Context, rng random) error {
	if c.tenant {
		devices, grant := tenantGrant(c.d.seed)
		args := []string{"client", "set", c.name}
		for _, target := range devices.names() {
			args = append(args, "--allow-target="+target)
		}
		for _, filter := range grant.filters() {
			args = append(args, "--allow-filter="+filter)
		}
		if err := c.d.command(ctx, args...); err != nil {
			return err
		}
	}
	if c.heartbeat {
		return c.forEach(func(n int) error { return c.change(ctx, n, c.permanent[n], true) })
	}
	if c.switches {
		return c.change(ctx, 0, c.someTerms(rng), true)
	}
	return c.startMirror(ctx, rng)
}

// forEach makes a request for each of the client's subscriptions, all at once.
func (c *syncedClient) forEach(send func(n int) error) error {
	var sending errgroup.Group
	for n := range c.latest {
		sending.Go(func() error { return send(n) })
	}
	return sending.Wait()
}

// run makes requests until load ends. It waits for their replies until the deadline.
func (c *syncedClient) run(load, deadline context.Context, rng random) error {
	if c.heartbeat {
		return nil
	}
	if !c.switches {
		return c.d.faultLog.cycle(load, rng, 3*time.Second, c.d.flowing, c.mirrorRequests(load, deadline)...)
	}
	// It doesn't wait for events to flow, because a backlog is what lets a plain copy come late.
	return c.d.faultLog.cycle(load, rng, 4*time.Second, func() bool { return true }, fault{"client made plain or synced", func(_ context.Context, rng random) error {
		if err := c.change(deadline, 0, c.someTerms(rng), !c.latest[0].synced); !c.brokenTopic(err) {
			return err
		}
		return nil
	}})
}

func (c *syncedClient) id(n int) string { return fmt.Sprintf("%s:%d", c.name, n) }

func (c *syncedClient) someTerms(rng random) terms {
	t := rng.terms()
	t.branches |= rng.some(4, endBranch) // Wide terms give many changes to compare.
	if t.handles != 0 {
		t.handles |= rng.some(handleCount, handleCount)
	}
	if c.tenant { // It would be refused a cm-handle outside its grant.
		t.targets, t.branches = targets{regions: rng.some(regionCount, regionCount) | setOf(rng.IntN(2))}, t.branches|setOf(0, 1, 2, 3, 4, 5, 6)
	}
	switch luck := rng.IntN(5); {
	case c.switches:
	case luck == 0:
		t.facets = rng.some(restFacet, restFacet)
	case luck < 3:
		t.facets = rng.conditionalFacets()
	}
	return t
}

// conditionalFacets has a few filters with conditions, and at times a plain one beside them.
func (rng random) conditionalFacets() set {
	return rng.some(3, conditionalCount)<<firstConditional | rng.some(1, 2*restFacet)&(allFacets>>1)
}

// propose notes terms that are about to be sent. To the checker, one request deletes the last ones and creates these.
// settle notes the reply.
func (c *syncedClient) propose(n int, t terms, synced bool) (_ relay.Subscription, settle func(refusal error)) {
	next, last := &subscription{id: c.id(n), terms: t, synced: synced, create: request{sent: time.Now()}}, c.latest[n]
	if devices, _ := tenantGrant(c.d.seed); c.tenant {
		next.regions &= devices.regions
	}
	c.recorder.locked(func() { c.subscriptions = append(c.subscriptions, next) })
	var heartbeat time.Duration
	if c.heartbeat {
		heartbeat = time.Second
	}
	return relay.Subscription{
			ID: next.id, SyncOnStart: synced, OldValues: synced && !c.noOldValues, Notices: true, Heartbeat: heartbeat,
			Predicates: []relay.Predicate{{Targets: t.names(), Filters: t.filters()}},
		}, func(refusal error) {
			c.recorder.locked(func() {
				if next.create.replies = []reply{{seen: time.Now()}}; refusal != nil {
					next.create.replies[0].reason = refusal.Error()
				} else if c.latest[n] = next; last != nil {
					last.delete = next.create
				}
			})
		}
}

// change creates or modifies a subscription.
func (c *syncedClient) change(ctx context.Context, n int, t terms, synced bool) error {
	send := c.relay.Modify
	if c.latest[n] == nil {
		send = c.relay.Create
	}
	sub, settle := c.propose(n, t, synced)
	_, err := send(ctx, sub)
	settle(err)
	return err
}

func (c *syncedClient) brokenTopic(err error) bool {
	refused, is := errors.AsType[*relay.RefusedError](err)
	return is && c.inject != nil && (refused.Reason == "topic-missing" || refused.Reason == "topic-forbidden")
}

// insist repeats a request while a broker's old metadata makes cmrelay refuse it.
func (c *syncedClient) insist(ctx context.Context, send func() error) error {
	for {
		if err := send(); !c.brokenTopic(err) || !pause(ctx, time.Second) {
			return err
		}
	}
}

func (c *syncedClient) unsubscribe(ctx context.Context) error {
	var emptied int
	c.recorder.locked(func() { emptied = c.follower.emptied })
	err := c.forEach(func(n int) error {
		s, sent := c.latest[n], time.Now()
		if _, err := c.relay.Delete(ctx, c.id(n)); err != nil {
			return err
		}
		if c.latest[n] = nil; s != nil {
			c.recorder.locked(func() { s.delete = request{sent: sent, replies: []reply{{seen: time.Now()}}} })
		}
		return nil
	})
	if err != nil || c.mirror == nil {
		return err
	}
	return c.awaitEnded(ctx, emptied+clientPartitions)
}
