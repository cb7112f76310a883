package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	relay "github.com/cmrelay/cmrelay/client"
)

// mirrorRequests are what a program with a mirror does. Most wait for the mirror, and the next overtakes the rest.
func (c *syncedClient) mirrorRequests(load, deadline context.Context) []fault {
	request := func(name string, send func(n int, rng random) error) fault {
		return fault{"mirror " + name, func(_ context.Context, rng random) error {
			n, sent, overtaken := rng.IntN(len(c.latest)), time.Now(), rng.IntN(5) == 0
			err := send(n, rng)
			c.log.Info(name, "subscription", c.id(n), "error", err)
			if c.brokenTopic(err) {
				return nil
			} else if c.asked = sent; err != nil || overtaken {
				return err
			}
			waiting, cancel := context.WithTimeout(load, stallTimeout)
			defer cancel()
			if err := c.awaitSynced(waiting); !errors.Is(err, waiting.Err()) {
				return err
			}
			return nil
		}}
	}
	failure := func(_ relay.Reply, err error) error { return err }
	modify := request("modified", func(n int, rng random) error { return c.change(deadline, n, c.someTerms(rng), true) })
	return []fault{
		modify, modify,
		request("resynced", func(n int, _ random) error { return failure(c.relay.Resync(deadline, c.id(n))) }),
		request("resynced in part", func(n int, rng random) error {
			return failure(c.relay.Resync(deadline, c.id(n), c.someTerms(rng).names()...))
		}),
		request("replayed", func(n int, rng random) error {
			return failure(c.relay.Replay(deadline, c.id(n), time.Now().Add(-rng.between(time.Second, 15*time.Second))))
		}),
		{"mirror started again", func(_ context.Context, rng random) error {
			if rng.IntN(2) == 0 {
				if err := c.unsubscribe(deadline); err != nil {
					return err
				}
			}
			return c.startMirror(deadline, rng)
		}},
	}
}

// startMirror replaces the mirror by an empty one with other terms, and waits until that is synced.
func (c *syncedClient) startMirror(ctx context.Context, rng random) error {
	cfg := relay.MirrorConfig{OnNotice: func(notice relay.Notice) {
		c.log.Info("notice", "notice", notice)
		if notice.Kind == relay.Gap {
			c.d.faultLog.count("mirror told of a gap")
		}
	}}
	var unsettled []func(error)
	for n := range c.latest {
		sub, settle := c.propose(n, c.someTerms(rng), true)
		cfg.Subscriptions, unsettled = append(cfg.Subscriptions, sub), append(unsettled, settle)
	}
	for {
		c.stop()
		mirror, err := c.relay.Mirror(cfg)
		if err != nil {
			return err
		}
		running, cancel := context.WithCancel(context.WithoutCancel(ctx))
		var done sync.WaitGroup
		c.mirror, c.asked, c.stop = mirror, time.Now(), func() { cancel(); done.Wait() }
		done.Go(func() { c.log.Info("stopped", "error", mirror.Run(running)) })
		if err = mirror.Synced(ctx); err == nil {
			break
		} else if !pause(ctx, time.Second) { // It can't subscribe while its topic or the network is broken.
			return fmt.Errorf("%s did not start: %w", c.name, err)
		}
	}
	for _, settle := range unsettled {
		settle(nil)
	}
	return c.recordMirror()
}

// awaitSynced records what the mirror holds once it has all that was asked for.
func (c *syncedClient) awaitSynced(ctx context.Context) error {
	if err := c.mirror.Synced(ctx); err != nil {
		return fmt.Errorf("%s is not synced: %w", c.name, err)
	}
	return c.recordMirror()
}

func (c *syncedClient) recordMirror() error {
	c.log.Info("synced")
	v, err := c.mirrorView()
	c.recorder.locked(func() { c.recorder.views = append(c.recorder.views, v) })
	return err
}

func (c *syncedClient) mirrorView() (view, error) {
	v := c.newView("in the Go package")
	for _, id := range c.mirror.Devices() {
		data, err := c.mirror.Get(id, "/")
		if errors.Is(err, relay.ErrNotFound) { // It has just left.
			continue
		}
		handle := handleOf(id)
		if err == nil && handle >= 0 {
			v.contents[handle], err = contentOf(handle, data)
		}
		if err != nil || handle < 0 {
			return v, errors.Join(fmt.Errorf("%s holds %.200s for %q", c.name, data, id), err)
		}
	}
	v.taken = time.Now()
	return v, nil
}

// awaitEnded waits for the follower too. A mirror may learn of the end from a reply, and "ended" could then come after
// the snapshots of the id's next subscription.
func (c *syncedClient) awaitEnded(ctx context.Context, emptied int) error {
	for pause(ctx, 100*time.Millisecond) {
		var told bool
		c.recorder.locked(func() { told = c.follower.emptied >= emptied })
		if told && errors.Is(c.mirror.Synced(ctx), relay.ErrEnded) {
			return nil
		}
	}
	return fmt.Errorf("%s was not told that its subscriptions have ended", c.name)
}
