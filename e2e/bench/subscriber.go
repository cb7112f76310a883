package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/client"
)

const (
	clientPartitions = 3
	// anySize stands for the bytes of a snapshot where they are not known.
	anySize = 0
)

// subscriber is a client that reads its topic's committed records, and fails on any that it doesn't expect.
type subscriber struct {
	*client.Reader
	relay *client.Client
	name  string
	// subscriptions has the ids that sync has been given.
	subscriptions []string
	// onChange takes the changes. Without it, none is expected.
	onChange func(client.Message) error
}

// newClient chooses a name, and makes its topic with the broker's default limits.
func (s *trialRun) newClient(ctx context.Context) (name string, err error) {
	name = "new" + rand.Text()[:8]
	return name, s.cluster.CreateTopics(ctx, clientPartitions, nil, s.fixture.Names.ClientTopic(name))
}

func (s *trialRun) newSubscriber(ctx context.Context) (*subscriber, error) {
	name, err := s.newClient(ctx)
	if err != nil {
		return nil, err
	}
	reader, err := s.relay.Read(ctx, name, time.Time{})
	return &subscriber{Reader: reader, relay: s.relay, name: name}, err
}

func subscriptionTo(id string, synced bool, targets ...string) client.Subscription {
	return client.Subscription{ID: id, SyncOnStart: synced, Predicates: []client.Predicate{{Targets: targets}}}
}

// sync subscribes, and reads until it is synced. So many devices must by then have a whole snapshot, each of so many bytes.
func (c *subscriber) sync(ctx context.Context, id string, targets []string, devices, bytes int) error {
	return c.syncTo(ctx, subscriptionTo(c.name+":"+id, true, targets...), devices, bytes)
}

func (c *subscriber) syncTo(ctx context.Context, sub client.Subscription, devices, bytes int) error {
	if _, err := c.relay.Create(ctx, sub); err != nil {
		return err
	}
	c.subscriptions = append(c.subscriptions, strings.TrimPrefix(sub.ID, c.name+":"))
	whole := map[string]bool{}
	for synced := 0; synced < clientPartitions; {
		switch m, err := c.next(ctx); {
		case err != nil:
			return err
		case m.Notice != nil && m.Notice.Kind == client.Synced:
			synced++
		case isSnapshot(m, bytes):
			whole[m.CmHandle] = true
		default:
			return c.unexpected(m)
		}
	}
	if len(whole) != devices {
		return fmt.Errorf("%s was synced with %d of %d snapshots", c.name, len(whole), devices)
	}
	return nil
}

// unsubscribe deletes some synced subscriptions, and reads until each has ended.
func (c *subscriber) unsubscribe(ctx context.Context, ids ...string) error {
	for _, id := range ids {
		if _, err := c.relay.Delete(ctx, c.name+":"+id); err != nil {
			return err
		}
	}
	for ended := 0; ended < len(ids)*clientPartitions; {
		switch m, err := c.next(ctx); {
		case err != nil:
			return err
		case m.Notice == nil:
			return c.unexpected(m)
		case m.Notice.Kind == client.Ended:
			ended++
		}
	}
	return nil
}

// next gives the next snapshot or notice, and hands the changes before it to onChange.
func (c *subscriber) next(ctx context.Context) (client.Message, error) {
	for {
		m, err := c.Next(ctx)
		if err != nil || m.Notice != nil || m.Parts > 0 || c.onChange == nil {
			return m, err
		}
		if err := c.onChange(m); err != nil {
			return m, err
		}
	}
}

func isSnapshot(m client.Message, bytes int) bool {
	return m.Parts == 1 && m.Err == nil && len(m.Edits) == 1 && (bytes == anySize || len(m.Edits[0].Value) == bytes)
}

func (c *subscriber) unexpected(m client.Message) error {
	return fmt.Errorf("%s did not expect offset %d/%d: cm-handle %q, %d edits, part %d of %d, notice %+v",
		c.name, m.Partition, m.Offset, m.CmHandle, len(m.Edits), m.Part, m.Parts, m.Notice)
}
