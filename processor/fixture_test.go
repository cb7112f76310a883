package processor

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"testing"

	"github.com/lovoo/goka/storage"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cmrelay/cmrelay/internal/admission"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/metrics"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/tables"
)

// fixture joins the callbacks by topics in memory, in place of goka and the delivery loop.
type fixture struct {
	t        *testing.T
	env      Env
	routes   map[string]tables.StoredRoutes
	rows     map[string][]byte // of the registry
	registry *prometheus.Registry
	topics   map[string][]*kafka.Record
	read     map[string]int
	// describeErr is the brokers' answer about any client's topic. The topic of the client "gone" is missing.
	describeErr error
}

func newFixture(t *testing.T) *fixture {
	names := topics.Names{Group: "g", Source: "source", Common: "common", Subscription: "requests", Response: "replies", Client: "to-{client}"}
	f := &fixture{t: t, registry: prometheus.NewRegistry(), topics: map[string][]*kafka.Record{}, read: map[string]int{}}
	f.routes, f.rows = map[string]tables.StoredRoutes{}, map[string][]byte{}
	f.env = Env{
		Names: names, Subscriptions: routing.NewSubscriptions(path.ListKeys{}), Log: slog.New(slog.DiscardHandler),
		Metrics: metrics.New(f.registry, names, func() metrics.State { return metrics.State{} }),
	}
	return f
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) storage(topic string) storage.Storage {
	store, err := f.env.Subscriptions.Tables(f.env.Names).Storage(topic, 0)
	f.check(err)
	return store
}

func (f *fixture) produce(record kafka.Record) {
	record.Offset = int64(len(f.topics[record.Topic]))
	f.topics[record.Topic] = append(f.topics[record.Topic], &record)
}

// runs yields a run for each record of a topic that has not been read.
func (f *fixture) runs(topic string) iter.Seq[*fakeRun] {
	return func(yield func(*fakeRun) bool) {
		for f.read[topic] < len(f.topics[topic]) && yield(&fakeRun{fixture: f, record: f.topics[topic][f.read[topic]]}) {
			f.read[topic]++
		}
	}
}

// request passes a request through the three subscription processors.
func (f *fixture) request(ceType, body string) error {
	env := f.env
	f.produce(kafka.Record{Topic: env.Names.Subscription, Value: []byte(body), Headers: []kafka.Header{{Key: "ce_type", Value: []byte(ceType)}}})
	for run := range f.runs(env.Names.Subscription) {
		f.check(requests{env.Names.RegistryInput(), env.deadLetters()}.rekey(run))
	}
	return f.settle()
}

func (f *fixture) Describe(context.Context, ...string) (map[string]kafka.Topic, error) {
	return map[string]kafka.Topic{"to-gone": {Err: kerr.UnknownTopicOrPartition}}, f.describeErr
}

func (*fixture) Readers(context.Context, string, string) (int, error) { return 1, nil }
func (*fixture) CompressedSize(value []byte) int                      { return len(value) }

func (*fixture) MaxMessageBytes(context.Context, string) (int, error) {
	return kafka.MaxRecordBytes, nil
}

// settle lets the registry and the routes processor read all their input.
func (f *fixture) settle() error {
	env := f.env
	for run := range f.runs(env.Names.RegistryInput()) {
		r := &registry{names: env.Names, subscriptions: env.Subscriptions, rows: f.rows}
		r.admission = admission.NewBatch(admission.Config{Brokers: f, Names: env.Names, Subscriptions: env.Subscriptions})
		if err := r.register(run); err != nil {
			return err
		}
	}
	for run := range f.runs(env.Names.RoutesInput()) {
		f.check((&routes{env.Names, env.deadLetters(), env.Metrics, env.Log, nil, f.routes}).route(run))
	}
	return nil
}

func (f *fixture) subscribe(id, handle, filter string) error {
	return f.request("subscriptionCreateRequest", fmt.Sprintf(
		`{"subscriptionId":%q,"predicates":[{"targetFilter":[%q],"scopeFilter":{"xpathFilter":[%q]}}]}`, id, handle, filter))
}

// forward passes an event through the forwarder.
func (f *fixture) forward(handle, value string) {
	env := f.env
	f.produce(kafka.Record{Topic: env.Names.Source, Key: []byte(handle), Value: []byte(value)})
	for run := range f.runs(env.Names.Source) {
		f.check(newForwarder(env, Forwarding{Concurrency: 1}).forward(run))
	}
}

func (f *fixture) want(topic string, values ...string) {
	f.t.Helper()
	var got []string
	for _, record := range f.topics[topic] {
		got = append(got, string(record.Value))
	}
	if !slices.Equal(got, values) {
		f.t.Errorf("%s has %q, want %q", topic, got, values)
	}
}

// fakeRun is one record, whose output is written and committed at once.
type fakeRun struct {
	*fixture
	record *kafka.Record
	again  bool
}

func (r *fakeRun) Info() delivery.RunInfo           { return delivery.RunInfo{Again: r.again} }
func (r *fakeRun) Context() context.Context         { return r.t.Context() }
func (r *fakeRun) Records() iter.Seq[*kafka.Record] { return slices.Values([]*kafka.Record{r.record}) }
func (r *fakeRun) Ahead() []*kafka.Record           { return []*kafka.Record{r.record} }
func (r *fakeRun) Record() *kafka.Record            { return r.record }
func (r *fakeRun) Admit(string, int) bool           { return true }
func (r *fakeRun) Flush() error                     { return nil }
func (r *fakeRun) AfterCommit(f func())             { f() }
func (r *fakeRun) Write(record *kafka.Record, hash int32) {
	r.Copy(record.Topic, record, record.Value, hash)
}
func (r *fakeRun) WriteRow(row *kafka.Record) {
	r.check(r.storage(row.Topic).Set(string(row.Key), row.Value))
}

func (r *fakeRun) Copy(topic string, content *kafka.Record, value []byte, hash int32) {
	r.produce(kafka.Record{Topic: topic, Partition: hash, Key: content.Key, Headers: content.Headers, Value: value})
}
