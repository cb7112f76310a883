package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

const (
	sourcePartitions = 6
	commonClient     = "common"
)

// role is how a client behaves.
type role struct {
	name    string
	keeps   set // the branches of its subscription that lasts
	churns  int // how many more come and go
	mishap  string
	inflict func(*clientTopic, context.Context, dice) error
}

func roles() []role {
	return []role{
		{name: "steady", keeps: setOf(0, 1)},
		{name: "busy", keeps: setOf(2), churns: 2},
		{name: "fickle", churns: 2, mishap: "topic forbidden", inflict: (*clientTopic).forbid},
		{name: "barred", keeps: setOf(3), churns: 1, mishap: "topic forbidden", inflict: (*clientTopic).forbid},
		{name: "remade", keeps: setOf(4), churns: 1, mishap: "topic read, then deleted", inflict: (*clientTopic).remake},
		{name: "razed", keeps: setOf(5), mishap: "topic razed", inflict: (*clientTopic).raze},
		{name: commonClient, mishap: "common topic forbidden", inflict: (*clientTopic).forbid},
	}
}

// trial is one deployment, in one mode and with one seed: its replicas, topics, load and faults.
type trial struct {
	settings
	name    string
	seed    uint64
	brokers *brokers

	ledger   ledger
	journal  journal
	replicas replicas
	topics   []*clientTopic // in the order of roles
	producer *kgo.Client
	replies  *follower

	verdict *verdict // nil if the run did not get that far
	err     error
}

func newTrial(s settings, b *brokers, mode string, seed uint64) *trial {
	t := &trial{settings: s, name: fmt.Sprintf("%s-%d", mode, seed), seed: seed, brokers: b}
	t.ledger.exactlyOnce = mode == exactlyOnce
	t.ledger.requests, t.ledger.received = map[string]*request{}, map[receipt]bool{}
	for _, r := range roles() {
		c := &clientTopic{client: &client{name: r.name}, topic: t.name + "-to-" + r.name, brokers: b, ledger: &t.ledger}
		if r.name == commonClient {
			c.topic = t.common()
			c.subscriptions = []*subscription{{handles: allHandles, branches: allBranches, create: request{replies: []reply{{}}}}}
		}
		t.topics, t.ledger.clients = append(t.topics, c), append(t.ledger.clients, c.client)
	}
	t.replicas = replicas{name: t.name, logs: b.logs, journal: &t.journal, flags: []string{
		"--brokers=" + strings.Join(b.Brokers, ","),
		"--group=" + t.name + "-relay",
		"--source-topic=" + t.source(),
		"--common-topic=" + t.common(),
		"--subscription-topic=" + t.requests(),
		"--response-topic=" + t.responses(),
		"--client-topic=" + t.name + "-to-{client}",
		"--session-timeout=" + sessionTimeout.String(),
		fmt.Sprint("--exactly-once=", t.ledger.exactlyOnce),
		fmt.Sprint("--split-partitions=", s.split),
	}}
	return t
}

func (t *trial) source() string    { return t.name + "-source" }
func (t *trial) common() string    { return t.name + "-common" }
func (t *trial) requests() string  { return t.name + "-subscription" }
func (t *trial) responses() string { return t.name + "-response" }

// prepare makes the topics, starts the replicas, and creates the subscriptions that last.
func (t *trial) prepare(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	var making errgroup.Group
	for topic, partitions := range map[string]int{t.source(): sourcePartitions, t.requests(): 2, t.responses(): 1} {
		making.Go(func() error { return t.brokers.create(ctx, partitions, topic) })
	}
	for _, c := range t.topics {
		making.Go(func() error { return c.open(ctx) })
	}
	if err := making.Wait(); err != nil {
		return err
	}
	if t.producer, err = t.brokers.Client(kgo.ProducerLinger(2*time.Millisecond), kgo.MetadataMinAge(250*time.Millisecond)); err != nil {
		return err
	}
	if t.replies, err = t.brokers.follow(t.responses(), t.takeReply); err != nil {
		return err
	}
	for n := range replicaCount {
		if err := t.replicas.start(ctx, n); err != nil {
			return err
		}
	}
	if err := t.awaitReady(ctx); err != nil {
		return err
	}
	for i, r := range roles() {
		if r.keeps != 0 {
			making.Go(func() error { return t.subscribeForGood(ctx, t.topics[i].client, "kept", r.keeps) })
		}
	}
	return making.Wait()
}

func (t *trial) awaitReady(ctx context.Context) error {
	for n, replica := range t.replicas.running {
		if replica == nil {
			continue // it failed to start, which is reported
		}
		if err := replica.AwaitReady(ctx); err != nil {
			return fmt.Errorf("replica %d: %w", n, err)
		}
	}
	return nil
}

// flowing reports whether the steady client's newest copy is of an event that was sent a moment ago.
func (t *trial) flowing() (fresh bool) {
	t.ledger.locked(func() {
		if arrivals := t.topics[0].arrivals; len(arrivals) > 0 {
			e, _ := t.ledger.event(arrivals[len(arrivals)-1].event)
			fresh = time.Since(e.sent) < 3*time.Second
		}
	})
	return fresh
}

// suffer runs the load and the faults until load ends, and then mends what is broken.
func (t *trial) suffer(load, patience context.Context) error {
	var actors errgroup.Group
	act := func(name string, f func(dice) error) { actors.Go(func() error { return f(newDice(t.seed, name)) }) }
	act("load", func(d dice) error { t.load(load, d); return nil })
	act("transactions", func(d dice) error { return t.loadInTransactions(load, d) })
	act("replicas", func(d dice) error {
		return t.journal.afflict(load, d, 8*time.Second, t.flowing, t.replicas.faults()...)
	})
	for i, r := range roles() {
		c := t.topics[i]
		for n := range r.churns {
			act(fmt.Sprint(r.name, n), func(d dice) error { t.churn(load, patience, d, c.client, fmt.Sprint(n)); return nil })
		}
		if r.inflict != nil {
			mishap := fault{r.mishap, func(ctx context.Context, d dice) error {
				t.journal.note("%s: %s", r.mishap, r.name)
				return r.inflict(c, ctx, d)
			}}
			act(r.name, func(d dice) error { return t.journal.afflict(load, d, 30*time.Second, t.flowing, mishap) })
		}
	}
	return actors.Wait()
}

// drain sends a last event for each cm-handle, and waits until every client has them all.
func (t *trial) drain(ctx context.Context) error {
	var subscribing errgroup.Group
	for _, c := range t.topics {
		if c.name != commonClient {
			subscribing.Go(func() error { return t.subscribeForGood(ctx, c.client, "end", setOf(endBranch)) })
		}
	}
	if err := subscribing.Wait(); err != nil {
		return err
	}
	var last []int
	for handle := range handleCount {
		last = append(last, t.publish(t.producer, event{handle: handle, branches: setOf(endBranch)}))
	}
	err := harness.Until(ctx, func() error {
		for _, c := range t.topics {
			for handle, id := range last {
				if !t.ledger.hasReceived(c.client, id) {
					return fmt.Errorf("%s has not got the last event of CH-%d", c.name, handle)
				}
			}
		}
		return nil
	})
	return errors.Join(err, t.awaitReady(ctx))
}

// judge stops the replicas, reads every topic to its end, and checks the history.
func (t *trial) judge(ctx context.Context) error {
	stopped := t.replicas.endAll(ctx, syscall.SIGTERM)
	err := errors.Join(insist(ctx, t.producer.Flush), t.readSource(ctx), t.replies.catchUp(ctx))
	for _, c := range t.topics {
		err = errors.Join(err, c.follower.catchUp(ctx))
	}
	if err == nil {
		t.ledger.locked(func() { t.verdict = check(&t.ledger.history) })
	}
	return errors.Join(stopped, err)
}

func (t *trial) close(ctx context.Context) {
	t.err = errors.Join(t.err, t.replicas.endAll(ctx, syscall.SIGKILL))
	t.replies.close()
	for _, c := range t.topics {
		c.follower.close()
	}
	if t.producer != nil {
		t.producer.Close()
	}
	t.keepEvidence()
}
