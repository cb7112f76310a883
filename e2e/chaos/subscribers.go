package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// ask sends a request and waits for its reply, or for the end of ctx. It has no key, so that
// the requests for one id spread over the topic's partitions.
func (t *trial) ask(ctx context.Context, r *request, ceType, body string) (accepted bool) {
	var id string
	t.ledger.locked(func() {
		id = strconv.Itoa(len(t.ledger.requests))
		t.ledger.requests[id], r.sent = r, time.Now()
	})
	t.producer.Produce(context.Background(), &kgo.Record{
		Topic: t.requests(), Value: []byte(body),
		Headers: harness.Headers("ce_specversion", "1.0", "ce_id", id, "ce_source", "chaos", "ce_type", ceType),
	}, nil)
	select {
	case <-r.answered:
	case <-ctx.Done():
	}
	t.ledger.locked(func() { accepted = r.accepted() })
	return accepted
}

func (t *trial) takeReply(record *kgo.Record) {
	t.ledger.locked(func() {
		r := t.ledger.requests[harness.Header(record, "ce_requestid")]
		if r == nil {
			return // its request will count as unanswered
		}
		r.replies = append(r.replies, reply{seen: time.Now(), reason: harness.Header(record, "ce_reason")})
		if len(r.replies) == 1 {
			close(r.answered)
		}
	})
}

func (t *trial) subscribe(ctx context.Context, c *client, name string, handles, branches set) (*subscription, bool) {
	s := &subscription{id: c.name + "-" + name, handles: handles, branches: branches}
	s.create.answered, s.delete.answered = make(chan struct{}), make(chan struct{})
	t.ledger.locked(func() { c.subscriptions = append(c.subscriptions, s) })
	targets, filters := handles.names("CH-%d"), branches.names("/p/c%d")
	if handles == allHandles {
		targets = []string{"*"}
	}
	if branches == allBranches {
		filters = nil
	}
	return s, t.ask(ctx, &s.create, harness.CreateType, harness.CreateBody(s.id, targets, filters...))
}

// subscribeForGood subscribes a client, whose topic works, to some branches of every cm-handle.
func (t *trial) subscribeForGood(ctx context.Context, c *client, name string, branches set) error {
	for {
		if _, accepted := t.subscribe(ctx, c, name, allHandles, branches); accepted {
			return nil
		}
		if !pause(ctx, time.Second) {
			return fmt.Errorf("the subscription %s-%s was not accepted", c.name, name)
		}
	}
}

// churn creates and deletes one id, each time with other terms, until load ends. It waits for a reply until patience ends.
func (t *trial) churn(load, patience context.Context, d dice, c *client, name string) {
	for pause(load, d.between(time.Second/2, 3*time.Second)) {
		handles, branches := d.some(8, handleCount), d.some(2, endBranch)
		life, patient := d.between(0, 6*time.Second), d.IntN(2) == 0
		switch d.IntN(8) {
		case 0:
			handles = allHandles
		case 1:
			branches = allBranches
		}
		// Sent right after a reply, this event must arrive, or must not.
		probe := event{handle: slices.Collect(handles.members())[0], branches: branches &^ setOf(endBranch)}

		s, accepted := t.subscribe(patience, c, name, handles, branches)
		t.publish(t.producer, probe)
		if !accepted {
			continue
		}
		if !pause(load, life) {
			return
		}
		// A delete cancels what is not yet delivered, and so would hide a subscription that never worked.
		if patient {
			for id := t.publish(t.producer, probe); !t.ledger.hasReceived(c, id); {
				if !pause(load, 100*time.Millisecond) {
					return
				}
			}
		}
		t.ask(patience, &s.delete, harness.DeleteType, fmt.Sprintf(`{"data":{"subscriptionId":%q}}`, s.id))
		t.publish(t.producer, probe)
	}
}
