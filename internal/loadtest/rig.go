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

	"github.com/cmrelay/cmrelay/internal/client"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/loadtest/workload"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

// outputPartitions differs from the source's usual counts, so that a batch spreads over several, as in the field.
const outputPartitions = 3

// Rig is one workload's topics. All their names start with a random prefix, so none can be in use.
type Rig struct {
	Names    topics.Names
	Workload *workload.Workload

	conn       kafka.Connection
	client     *kgo.Client
	admin      *kadm.Client
	partitions int32
}

// NewRig chooses the names. It creates nothing yet.
func NewRig(conn kafka.Connection, prefix string, load *workload.Workload, partitions int) (*Rig, error) {
	prefix += strings.ToLower(rand.Text()[:10]) + "-"
	names := topics.Names{
		Group: prefix + "group", Source: prefix + "source", Common: prefix + "common",
		Subscription: prefix + "requests", Response: prefix + "replies", Client: prefix + "to-{client}",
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
	return &Rig{Names: names, Workload: load, conn: conn, client: client, admin: admin, partitions: int32(partitions)}, nil
}

// Prefix starts the name of each of the rig's topics and groups.
func (r *Rig) Prefix() string { return strings.TrimSuffix(r.Names.Group, "group") }

func (r *Rig) outputs() []string {
	outputs := []string{r.Names.Common}
	for _, name := range r.Workload.Clients() {
		outputs = append(outputs, r.Names.ClientTopic(name))
	}
	return outputs
}

// Create makes the topics that a forwarder needs.
func (r *Rig) Create(ctx context.Context) error {
	return errors.Join(r.create(ctx, 1, r.Names.Subscription, r.Names.Response), r.createTraffic(ctx))
}

func (r *Rig) createTraffic(ctx context.Context) error {
	return errors.Join(r.create(ctx, r.partitions, r.Names.Source), r.create(ctx, outputPartitions, r.outputs()...))
}

// Empty replaces the source and the outputs with empty topics. The subscriptions stay. No forwarder may be running.
func (r *Rig) Empty(ctx context.Context) error {
	if err := r.delete(ctx, append(r.outputs(), r.Names.Source)); err != nil {
		return err
	}
	return r.createTraffic(ctx)
}

func (r *Rig) create(ctx context.Context, partitions int32, names ...string) error {
	// Should the test be killed, its records at least go by themselves.
	created, err := r.admin.CreateTopics(ctx, partitions, -1, map[string]*string{"retention.ms": new("21600000")}, names...)
	if err = errors.Join(err, created.Error()); err != nil {
		return fmt.Errorf("create %s: %w", names[0], err)
	}
	return kafka.Until(ctx, time.Minute, func() error {
		ends, err := r.admin.ListEndOffsets(ctx, names...)
		return errors.Join(err, ends.Error())
	})
}

func (r *Rig) delete(ctx context.Context, names []string) error {
	deleted, err := r.admin.DeleteTopics(ctx, names...)
	for _, topic := range deleted {
		if !errors.Is(topic.Err, kerr.UnknownTopicOrPartition) {
			err = errors.Join(err, topic.Err)
		}
	}
	return err
}

// Subscribe sends the workload's requests, each after the reply to the one before.
func (r *Rig) Subscribe(ctx context.Context) error {
	asker, err := client.New(r.conn, r.Names)
	if err != nil {
		return err
	}
	defer asker.Close()
	for _, s := range r.Workload.Subscriptions() {
		asking, cancel := context.WithTimeout(ctx, 5*time.Minute)
		reply, err := asker.Ask(asking, subscription.Request{
			Kind: subscription.Create, ID: s.ID, Terms: subscription.Terms{{Targets: s.Targets, Filters: s.Filters}},
		})
		cancel()
		if err != nil {
			return err
		}
		if reply.Refusal != nil {
			return fmt.Errorf("%s was refused: %s", s.ID, reply.Refusal.Detail)
		}
	}
	return nil
}

// Close deletes every topic and group that has the rig's prefix, the forwarder's own included.
func (r *Rig) Close(ctx context.Context) error {
	defer r.client.Close()
	foreign := func(name string) bool { return !strings.HasPrefix(name, r.Prefix()) }
	listed, err := r.admin.ListTopics(ctx)
	if err == nil {
		err = r.delete(ctx, slices.DeleteFunc(listed.Names(), foreign))
	}
	if groups, listErr := r.admin.ListGroups(ctx); listErr == nil {
		_, _ = r.admin.DeleteGroups(ctx, slices.DeleteFunc(groups.Groups(), foreign)...) // or they expire
	}
	if err != nil {
		return fmt.Errorf("delete the topics that start with %s: %w", r.Prefix(), err)
	}
	return nil
}
