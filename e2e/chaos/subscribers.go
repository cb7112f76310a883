package main

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// ask sends a request and waits for its reply, or for the end of ctx. It has no key, so that
// the requests for one id spread over the topic's partitions.
func (d *deployment) ask(ctx context.Context, r *request, ceType, body string) (accepted bool) {
	var id string
	d.recorder.locked(func() {
		id = strconv.Itoa(len(d.recorder.requests))
		d.recorder.requests[id], r.sent = r, time.Now()
	})
	d.producer.Produce(context.Background(), &kgo.Record{
		Topic: d.requests(), Value: []byte(body),
		Headers: harness.Headers("ce_specversion", "1.0", "ce_id", id, "ce_source", "chaos", "ce_type", ceType),
	}, nil)
	select {
	case <-r.answered:
	case <-ctx.Done():
	}
	d.recorder.locked(func() { accepted = r.accepted() })
	return accepted
}

func (d *deployment) takeReply(record *kgo.Record) {
	d.recorder.locked(func() {
		if harness.Header(record, "ce_reason") == "" {
			d.recorder.pending[string(record.Key)] = !bytes.Contains(record.Value, []byte(`"pendingTargets":[]`))
		}
		r := d.recorder.requests[harness.Header(record, "ce_requestid")]
		if r == nil {
			return // It follows a plugin's answer, or else its request will count as unanswered.
		}
		r.replies = append(r.replies, reply{seen: time.Now(), reason: harness.Header(record, "ce_reason")})
		if len(r.replies) == 1 {
			close(r.answered)
		}
	})
}

func (d *deployment) subscribe(ctx context.Context, c *client, name string, t terms) (*subscription, bool) {
	s := &subscription{id: c.name + "-" + name, terms: t}
	s.create.answered, s.delete.answered = make(chan struct{}), make(chan struct{})
	d.recorder.locked(func() { c.subscriptions = append(c.subscriptions, s) })
	return s, d.ask(ctx, &s.create, harness.CreateType, harness.CreateBody(s.id, t.names(), t.filters()...))
}

// subscribePermanently subscribes a client whose topic works.
func (d *deployment) subscribePermanently(ctx context.Context, c *client, name string, t terms) error {
	for {
		if _, accepted := d.subscribe(ctx, c, name, t); accepted {
			return nil
		}
		if !pause(ctx, time.Second) {
			return fmt.Errorf("the subscription %s-%s was not accepted", c.name, name)
		}
	}
}

func (rng random) terms() terms {
	t := terms{targets: targets{handles: rng.some(8, handleCount)}, branches: rng.some(2, endBranch)}
	switch rng.IntN(10) {
	case 0:
		t.handles = allHandles
	case 1, 2:
		t.targets = targets{regions: rng.some(regionCount, regionCount)}
	case 3:
		t.targets = targets{sites: rng.some(1, siteCount)}
	case 4: // Several targets may take the same device.
		t.regions, t.sites = rng.some(1, regionCount), rng.some(1, siteCount)
	}
	if rng.IntN(8) == 0 {
		t.branches = allBranches
	}
	return t
}

// churn creates and deletes one id, each time with other terms, until load ends. It waits for a reply until the deadline.
func (d *deployment) churn(load, deadline context.Context, rng random, c *client, name string) {
	for pause(load, rng.between(time.Second/2, 3*time.Second)) {
		t, life, awaitDelivery := rng.terms(), rng.between(0, 6*time.Second), rng.IntN(2) == 0
		// This event is sent right after each reply. It must arrive after an accepted create, and must not after a delete.
		probe := event{handle: t.someHandle(), branches: t.branches &^ setOf(endBranch)}

		s, accepted := d.subscribe(deadline, c, name, t)
		d.publish(d.producer, probe)
		if !accepted {
			continue
		}
		if !pause(load, life) {
			return
		}
		// A delete cancels what is not yet delivered, which would hide a subscription that never worked.
		// So half of the deletes wait for a delivery first.
		if awaitDelivery && !d.deliver(load, c, probe) {
			return
		}
		d.ask(deadline, &s.delete, harness.DeleteType, harness.DeleteBody(s.id))
		d.publish(d.producer, probe)
	}
}

// deliver sends an event until a client gets it, since one may expire. It reports false if ctx ends first.
func (d *deployment) deliver(ctx context.Context, c *client, e event) bool {
	for {
		id := d.publish(d.producer, e)
		for again := time.Now().Add(15 * time.Second); time.Now().Before(again); {
			if d.recorder.hasReceived(c, id) {
				return true
			}
			if !pause(ctx, 100*time.Millisecond) {
				return false
			}
		}
	}
}
