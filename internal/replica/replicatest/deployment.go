// Package replicatest runs replicas inside a test's process, on an embedded broker.
package replicatest

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/replica"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/subscription/requester"
)

// patience ends a test that hangs. No passing test waits for it.
const patience = 2 * time.Minute

// Deployment is a broker with the topics that an operator would have made.
type Deployment struct {
	settings.Config
	Broker *kfake.Cluster
	// Context ends with the test.
	Context context.Context

	t      *testing.T
	client *requester.Client
}

// New starts a broker, with a topic for each client. The test then runs in parallel with others.
func New(t *testing.T, clients ...string) *Deployment {
	t.Helper()
	t.Parallel()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1))
	Check(t, err)
	t.Cleanup(broker.Close)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	d := &Deployment{Broker: broker, Context: ctx, t: t}
	d.Config = d.configure(nil)
	topics := d.Names.Given()
	for _, client := range clients {
		topics = append(topics, d.Names.ClientTopic(client))
	}
	for _, topic := range topics {
		Check(t, broker.CreateTopic(topic, 1, nil))
	}
	d.client, err = requester.New(d.Connection, d.Names)
	Check(t, err)
	t.Cleanup(d.client.Close)
	return d
}

func (d *Deployment) configure(flags map[string]string) settings.Config {
	d.t.Helper()
	all := map[string]string{"brokers": d.Broker.ListenAddrs()[0], "state-dir": d.t.TempDir(), "concurrency": "1", "cache-partitions": "1"}
	maps.Copy(all, flags)
	s, err := settings.Load(settings.Sources{Flags: all})
	Check(d.t, err)
	return s.Config
}

// DeleteTopic deletes one.
func (d *Deployment) DeleteTopic(topic string) {
	d.t.Helper()
	client, err := d.Connection.Client()
	Check(d.t, err)
	defer client.Close()
	_, err = kadm.NewClient(client).DeleteTopic(d.Context, topic)
	Check(d.t, err)
}

// Replica is one that Launch has started.
type Replica struct {
	*replica.Replica
	Metrics *prometheus.Registry
	// Wait gives what Run has returned. Stop has it return first.
	Wait, Stop func() error
}

// Launch starts a replica, which stops with the test.
func (d *Deployment) Launch(flags map[string]string) *Replica {
	d.t.Helper()
	r := &Replica{Metrics: prometheus.NewRegistry()}
	r.Replica = replica.New(d.configure(flags), slog.New(slog.NewTextHandler(d.t.Output(), nil)), r.Metrics)
	ctx, cancel := context.WithCancel(d.Context)
	returned := make(chan error)
	go func() { returned <- r.Run(ctx) }()
	r.Wait = sync.OnceValue(func() error { return <-returned })
	r.Stop = func() error {
		cancel()
		return r.Wait()
	}
	d.t.Cleanup(func() { _ = r.Stop() })
	return r
}

// Start is Launch, and waits until the replica is ready.
func (d *Deployment) Start(flags map[string]string) *Replica {
	d.t.Helper()
	r := d.Launch(flags)
	d.Eventually(r.Ready)
	return r
}

// Eventually waits until a condition gives no error.
func (d *Deployment) Eventually(condition func() error) {
	d.t.Helper()
	for err := condition(); err != nil; err = condition() {
		if !kafka.Sleep(d.Context, 20*time.Millisecond) {
			d.t.Fatal(err)
		}
	}
}

// Accept sends a create or a modify for every path of some targets, which has to be accepted.
func (d *Deployment) Accept(kind subscription.Kind, id string, targets ...string) {
	d.t.Helper()
	reply, err := d.client.Ask(d.Context, subscription.Request{Kind: kind, ID: id, Terms: subscription.Terms{{Targets: targets}}})
	if Check(d.t, err); reply.Refusal != nil {
		d.t.Fatalf("%s was refused: %+v", id, reply.Refusal)
	}
}

// Publish writes an event for each cm-handle, which sets the leaf /p/n.
func (d *Deployment) Publish(n int, handles ...string) {
	d.t.Helper()
	body, err := requester.EventBody(requester.Edit{Operation: "merge", Target: "/p", Value: json.RawMessage(fmt.Sprintf(`{"p":{"n":%d}}`, n))})
	Check(d.t, err)
	for _, handle := range handles {
		_, err := d.client.Publish(d.Context, handle, body)
		Check(d.t, err)
	}
}

// Keys waits until a topic has at least n committed records, and gives the keys of all.
func (d *Deployment) Keys(topic string, n int) (keys []string) {
	d.t.Helper()
	d.Eventually(func() error {
		keys = nil
		err := records.Each(d.Context, d.Connection, topic, records.Range{}, func(record *kafka.Record) bool {
			keys = append(keys, string(record.Key))
			return true
		})
		if err == nil && len(keys) < n {
			return fmt.Errorf("%s has %q, want %d records", topic, keys, n)
		}
		return err
	})
	return keys
}

// Check ends the test after an error.
func Check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
