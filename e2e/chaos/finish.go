package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// finish takes a synced client's final views, each as soon as it is right, or else when ctx ends. It asks for nothing
// before it has the first, as a snapshot would mend what the run is looking for.
func (c *syncedClient) finish(ctx context.Context, final *truth) error {
	if slices.Contains(c.latest, nil) {
		return fmt.Errorf("%s has not subscribed again", c.name)
	}
	if !c.latest[0].synced {
		if err := c.insist(ctx, func() error { return c.change(ctx, 0, c.latest[0].terms, true) }); err != nil {
			return err
		}
	}
	err := c.awaitRight(ctx, final, c.followerView("in the end", time.Time{}))
	if c.mirror != nil {
		err = errors.Join(err, c.awaitSynced(ctx), c.awaitRight(ctx, final, c.mirrorView))
	}
	if err != nil || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	asked := time.Now()
	if err := c.forEach(func(n int) error {
		return c.insist(ctx, func() error { _, err := c.relay.Resync(ctx, c.id(n)); return err })
	}); err != nil {
		return err
	}
	if err := c.awaitRight(ctx, final, c.followerView("in new snapshots", asked)); err != nil || !c.switches {
		return err
	}
	return c.endPlain(ctx)
}

func (c *syncedClient) newView(what string) view {
	v := view{name: c.name + " " + what, grant: c.follower.grant, asked: c.asked}
	for _, s := range c.latest {
		v.terms = append(v.terms, s.terms)
	}
	return v
}

func (c *syncedClient) followerView(what string, since time.Time) func() (view, error) {
	return func() (view, error) {
		v := c.newView(what)
		c.recorder.locked(func() { v.contents, v.taken = c.follower.contents(since), time.Now() })
		return v, nil
	}
}

func (c *syncedClient) awaitRight(ctx context.Context, final *truth, take func() (view, error)) error {
	for {
		v, err := take()
		v.final = true
		res := newResult(c.recorder.exactlyOnce)
		c.recorder.locked(func() { res.checkView(&c.recorder.history, final, v) })
		if err != nil || !res.failed() || !pause(ctx, 250*time.Millisecond) {
			c.recorder.locked(func() { c.recorder.views = append(c.recorder.views, v) })
			return err
		}
	}
}

// endPlain makes the client plain, and waits for the gap that each of its devices is then owed.
func (c *syncedClient) endPlain(ctx context.Context) error {
	if err := c.insist(ctx, func() error { return c.change(ctx, 0, c.latest[0].terms, false) }); err != nil {
		return err
	}
	return harness.Until(ctx, func() (err error) {
		c.recorder.locked(func() {
			if handle := slices.IndexFunc(c.follower.devices[:], func(d followed) bool { return d.held != content{} }); handle >= 0 {
				err = fmt.Errorf("%s was not told that it is no longer synced on CH-%d", c.name, handle)
			}
		})
		return err
	})
}
