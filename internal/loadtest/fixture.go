// Package loadtest drives a workload through a forwarder, on topics of its own, and measures it.
package loadtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/loadtest/workload"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/subscription/requester"
)

// outputPartitions differs from the source's usual counts, so that the copies of one source partition go to several, as in production.
const outputPartitions = 3

// Fixture is one workload's topics. All their names start with a random prefix, so none can be in use.
type Fixture struct {
	Names    topics.Names
	Workload *workload.Workload

	conn       kafka.Connection
	client     *kgo.Client
	admin      *kadm.Client
	partitions int32
}

// NewFixture chooses the names. It creates nothing yet.
func NewFixture(conn kafka.Connection, prefix string, load *workload.Workload, partitions int) (*Fixture, error) {
	prefix += strings.ToLower(rand.Text()[:10]) + "-"
	names := topics.Names{
		Group: prefix + "group", Source: prefix + "source", Common: prefix + "common",
		Subscription: prefix + "requests", Response: prefix + "replies", Client: prefix + "to-{client}",
		Lifecycle: prefix + "lifecycle",
	}
	if err := names.Check(); err != nil {
		return nil, err
	}
	client, err := conn.Client()
	if err != nil {
		return nil, err
	}
	admin := kadm.NewClient(client)
	admin.SetTimeoutMillis(60_000)
	return &Fixture{Names: names, Workload: load, conn: conn, client: client, admin: admin, partitions: int32(partitions)}, nil
}

// Prefix starts the name of each of the fixture's topics and groups.
func (f *Fixture) Prefix() string { return strings.TrimSuffix(f.Names.Group, "group") }

func (f *Fixture) outputs() []string {
	outputs := []string{f.Names.Common}
	for _, name := range f.Workload.Clients() {
		outputs = append(outputs, f.Names.ClientTopic(name))
	}
	return outputs
}

// Create makes the topics that a forwarder needs.
func (f *Fixture) Create(ctx context.Context) error {
	return errors.Join(f.create(ctx, 1, f.Names.Subscription, f.Names.Response, f.Names.Lifecycle), f.createTraffic(ctx))
}

func (f *Fixture) createTraffic(ctx context.Context) error {
	return errors.Join(f.create(ctx, f.partitions, f.Names.Source), f.create(ctx, outputPartitions, f.outputs()...))
}

// Empty replaces the source and the outputs with empty topics. The subscriptions stay. No forwarder may be running.
func (f *Fixture) Empty(ctx context.Context) error {
	if err := f.delete(ctx, append(f.outputs(), f.Names.Source)); err != nil {
		return err
	}
	return f.createTraffic(ctx)
}

func (f *Fixture) create(ctx context.Context, partitions int32, names ...string) error {
	// The retention is six hours, so that the records expire if the test is killed before it deletes its topics.
	created, err := f.admin.CreateTopics(ctx, partitions, -1, map[string]*string{"retention.ms": new("21600000")}, names...)
	if err = errors.Join(err, created.Error()); err != nil {
		return fmt.Errorf("create %s: %w", names[0], err)
	}
	return kafka.Until(ctx, time.Minute, func() error {
		ends, err := f.admin.ListEndOffsets(ctx, names...)
		return errors.Join(err, ends.Error())
	})
}

func (f *Fixture) delete(ctx context.Context, names []string) error {
	deleted, err := f.admin.DeleteTopics(ctx, names...)
	for _, topic := range deleted {
		if !errors.Is(topic.Err, kerr.UnknownTopicOrPartition) {
			err = errors.Join(err, topic.Err)
		}
	}
	return err
}

// Subscribe sends requests, each after the reply to the one before, and says how long each reply took.
func (f *Fixture) Subscribe(ctx context.Context, subscriptions []workload.Subscription) (took []time.Duration, err error) {
	requester, err := requester.New(f.conn, f.Names)
	if err != nil {
		return nil, err
	}
	defer requester.Close()
	for _, s := range subscriptions {
		start := time.Now()
		if err := subscribe(ctx, requester, s); err != nil {
			return nil, err
		}
		took = append(took, time.Since(start))
	}
	return took, nil
}

// SubscribeAtOnce sends all requests together, and waits for their replies.
func (f *Fixture) SubscribeAtOnce(ctx context.Context, subscriptions []workload.Subscription) error {
	requester, err := requester.New(f.conn, f.Names)
	if err != nil {
		return err
	}
	defer requester.Close()
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range subscriptions {
		group.Go(func() error { return subscribe(ctx, requester, s) })
	}
	return group.Wait()
}

func subscribe(ctx context.Context, requester *requester.Client, s workload.Subscription) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	reply, err := requester.Ask(ctx, subscription.Request{
		Kind: subscription.Create, ID: s.ID, Terms: subscription.Terms{{Targets: s.Targets, Filters: s.Filters}},
		Options: subscription.Options{SyncOnStart: s.Synced},
	})
	if err == nil && reply.Refusal != nil {
		return fmt.Errorf("%s was refused: %s", s.ID, reply.Refusal.Detail)
	}
	return err
}

// Close deletes every topic and group that has the fixture's prefix, the forwarder's own included.
func (f *Fixture) Close(ctx context.Context) error {
	defer f.client.Close()
	foreign := func(name string) bool { return !strings.HasPrefix(name, f.Prefix()) }
	listed, err := f.admin.ListTopics(ctx)
	if err == nil {
		err = f.delete(ctx, slices.DeleteFunc(listed.Names(), foreign))
	}
	if groups, listErr := f.admin.ListGroups(ctx); listErr == nil {
		_, _ = f.admin.DeleteGroups(ctx, slices.DeleteFunc(groups.Groups(), foreign)...) // a group that is left over expires
	}
	if err != nil {
		return fmt.Errorf("delete the topics that start with %s: %w", f.Prefix(), err)
	}
	return nil
}
