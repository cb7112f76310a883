package replica_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/replica/replicatest"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

// observe asks a replica what probes, scrapes and pages do, until the test ends. They may come at any moment.
func observe(t *testing.T, r *replicatest.Replica) {
	var observing sync.WaitGroup
	t.Cleanup(observing.Wait)
	observing.Go(func() {
		for ctx := t.Context(); kafka.Sleep(ctx, 10*time.Millisecond); {
			r.Processors()
			r.TableLags(ctx)
			if _, err := r.Metrics.Gather(); err != nil {
				t.Errorf("a scrape failed: %v", err)
			}
		}
	})
}

func awaitProblem(d *replicatest.Deployment, r *replicatest.Replica, text string) {
	d.Eventually(func() error {
		if err := r.Ready(); err == nil || !strings.Contains(err.Error(), text) {
			return errors.Join(fmt.Errorf("the replica does not say %q", text), err)
		}
		return nil
	})
}

func wantKeys(t *testing.T, d *replicatest.Deployment, client string, want ...string) {
	t.Helper()
	if got := d.Keys(d.Names.ClientTopic(client), len(want)); !slices.Equal(got, want) {
		t.Errorf("%s has copies for %q, want %q", client, got, want)
	}
}

func awaitLeaf(d *replicatest.Deployment, r *replicatest.Replica, handle string, n int) {
	d.Eventually(func() error {
		ctx, cancel := context.WithTimeout(d.Context, 5*time.Second)
		defer cancel()
		reading, err := r.ReadCache(ctx, device.Query{Handle: handle, Path: "/p"})
		if err == nil && !strings.Contains(string(reading.Node), fmt.Sprintf(`"n":%d`, n)) {
			return fmt.Errorf("the cache has %s, want n to be %d", reading.Node, n)
		}
		return err
	})
}

func TestAReplicaWaitsForItsSourceAndThenForwards(t *testing.T) {
	d := replicatest.New(t, "A")
	d.DeleteTopic(d.Names.Source)
	r := d.Launch(nil)
	observe(t, r)
	awaitProblem(d, r, d.Names.Source+" is missing")
	if err := r.SetDataSync(d.Context, "CH-1", true); err == nil || r.Subscriptions() != nil {
		t.Errorf("while nothing runs, it has tables, or a change gives %v", err)
	}

	replicatest.Check(t, d.Broker.CreateTopic(d.Names.Source, 1, nil))
	d.Eventually(r.Ready)
	d.Accept(subscription.Create, "A-1", "CH-2")
	d.Publish(1, "CH-1", "CH-2")
	wantKeys(t, d, "A", "CH-2")
	if state := r.State(); !state.Ready || state.Subscriptions != 1 || !slices.Equal(state.Clients, []string{"A"}) {
		t.Errorf("its state is %+v", state)
	}
}

func TestAStoppedReplicaLeavesNothingToRepeat(t *testing.T) {
	d := replicatest.New(t, "A")
	first := d.Start(nil)
	observe(t, first)
	d.Accept(subscription.Create, "A-1", "*")
	d.Publish(1, "CH-1")
	wantKeys(t, d, "A", "CH-1")
	replicatest.Check(t, first.Stop())
	awaitProblem(d, first, "stopped")
	if processors, _ := first.Processors(); processors != nil {
		t.Errorf("it still lists %d processors", len(processors))
	}

	d.Publish(2, "CH-2")
	d.Start(nil)
	wantKeys(t, d, "A", "CH-1", "CH-2")
	d.Accept(subscription.Create, "A-2", "CH-1")
	if replies := d.Keys(d.Names.Response, 2); !slices.Equal(replies, []string{"A-1", "A-2"}) {
		t.Errorf("the replies are for %q", replies)
	}
}

func TestAReplicaStartsAgainWhenATableIsLost(t *testing.T) {
	d := replicatest.New(t, "A")
	r := d.Start(nil)
	observe(t, r)
	d.Accept(subscription.Create, "A-1", "CH-1")
	d.Accept(subscription.Modify, "A-1", "CH-2")
	before := r.Subscriptions()

	d.DeleteTopic(d.Names.RoutesTable())
	replicatest.Check(t, d.Broker.CreateTopic(d.Names.RoutesTable(), 1, map[string]string{"cleanup.policy": "compact"}))
	d.Eventually(func() error {
		if after := r.Subscriptions(); after == nil || after == before {
			return errors.New("the tables are not read anew")
		}
		return r.Ready()
	})
	// A modified subscription's entries come back by themselves.
	if keys := d.Keys(d.Names.RoutesTable(), 1); keys[0] != "CH-2" {
		t.Errorf("the new table has %q", keys)
	}
	d.Publish(1, "CH-1", "CH-2")
	wantKeys(t, d, "A", "CH-2")
}

func TestTheCacheStartsAgainWithoutTheForwarder(t *testing.T) {
	d := replicatest.New(t)
	r := d.Start(nil)
	observe(t, r)
	replicatest.Check(t, r.SetDataSync(d.Context, "CH-1", true))
	d.Publish(1, "CH-1")
	awaitLeaf(d, r, "CH-1", 1)
	before := r.State()

	d.DeleteTopic(d.Names.CacheReads())
	replicatest.Check(t, d.Broker.CreateTopic(d.Names.CacheReads(), 1, nil))
	d.Eventually(func() error {
		if cache := r.State().Cache; cache == nil || cache == before.Cache {
			return errors.New("the cache has not started again")
		}
		return r.Ready()
	})
	d.Publish(2, "CH-1")
	awaitLeaf(d, r, "CH-1", 2)
	if r.State().Forwarder != before.Forwarder {
		t.Error("the forwarder started again too")
	}
}

func TestRunReturnsForSettingsThatWouldReorderEvents(t *testing.T) {
	d := replicatest.New(t)
	replicatest.Check(t, d.Broker.CreateTopic(d.Names.Split(), 4, nil))
	if err := d.Launch(map[string]string{"split-partitions": "2"}).Wait(); err == nil || !strings.Contains(err.Error(), "has 4 partitions") {
		t.Errorf("it gives %v", err)
	}
}
