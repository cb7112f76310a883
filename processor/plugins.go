package processor

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/onap/plugins"
	plugincodec "github.com/cmrelay/cmrelay/internal/onap/plugins/codec"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables"
)

// NewPlugins tells the plugins what to send. Its input has one partition, so one replica does that. It works only when
// a record comes, and due reports whether this replica should be sent one.
func NewPlugins(env Env) (p Processor, due func() bool, err error) {
	t := &pluginRequests{env: env}
	cfg := subscriptionsGroup(1000)
	cfg.BeforeBatch = env.catchUpForPlugins
	p, err = env.build(goka.DefineGroup(goka.Group(env.Names.PluginsGroup()),
		goka.Input(goka.Stream(env.Names.PluginsInput()), new(codec.Bytes), onRecords(t.step)),
	), cfg)
	return p, func() bool { return t.due(len(p.Group.Partitions()) > 0) }, err
}

func (e Env) catchUpForPlugins(ctx context.Context) error {
	return append(e.Subscriptions.Tables(e.Names), follow.Table{Topic: e.Names.PluginsTable(), Copy: e.Plugins.Copy}).CatchUp(ctx, e.Cluster)
}

type pluginRequests struct {
	env Env

	mu         sync.Mutex
	reconciler *plugins.Reconciler // nil if the next step must start afresh
	// input and registry are how far those topics were read at the last step.
	input, registry int64
}

func (t *pluginRequests) due(owner bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !owner {
		t.reconciler = nil
		return false
	}
	return t.reconciler == nil || t.reconciler.Due(time.Now()) || t.registry != t.env.Plugins.RegistryOffset()
}

func (t *pluginRequests) step(run run) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	var answers []plugins.Answer
	var owed []string
	for record := range run.Records() {
		if record.Offset != t.input { // Another replica has had the partition, or a batch has failed.
			t.reconciler = nil
		}
		t.input = record.Offset + 1
		if input, err := versioned.Unmarshal[plugins.Input](record.Value); errors.Is(err, versioned.ErrLaterFormat) {
			return err
		} else if err == nil && input.Answer != nil {
			answers = append(answers, *input.Answer)
		} else if err == nil && input.Reply != "" {
			owed = append(owed, input.Reply)
		}
	}
	if t.reconciler == nil {
		t.reconciler = t.env.Plugins.Reconciler()
	}
	for _, id := range owed {
		t.reconciler.Owe(id)
	}
	t.registry = t.env.Plugins.RegistryOffset()
	err := t.reconciler.Step(time.Now(), answers, effects{t.env, run, time.Now()})
	if err != nil {
		t.reconciler = nil
	}
	return err
}

// effects carries out one step of the reconciler through its run.
type effects struct {
	Env
	run   run
	began time.Time
}

// Store writes rows without a position. Readers need not drop a stale replica's row, because the owner compares each
// row that changes with what is wanted.
func (e effects) Store(writes []plugins.Write) error {
	for _, w := range writes {
		e.run.Write(&kafka.Record{Topic: e.Names.PluginsTable(), Key: []byte(w.Key), Value: w.Value}, 0)
	}
	if err := e.run.Flush(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(e.run.Context(), kafka.RequestTimeout)
	defer cancel()
	return e.catchUpForPlugins(ctx)
}

func (e effects) Send(requests []plugins.Request) error {
	for _, request := range requests {
		record, err := plugincodec.EncodeRequest(e.Plugins.Format, request, time.Now())
		if err != nil {
			return err
		}
		// The plugin picks the partition, and not the key. A stop must not overtake a start under another id.
		record.Topic = e.Names.PluginRequest
		e.run.Write(record, kafka.Hash([]byte(request.Plugin)))
	}
	if err := e.run.Flush(); err != nil {
		return err
	}
	for _, request := range requests {
		e.Metrics.PluginRequest(request.Plugin, request.Stop, request.Repeat)
		e.Log.Debug("asked a plugin", "correlation_id", request.Correlation(), "stop", request.Stop, "repeat", request.Repeat, "devices", len(request.Private))
	}
	// After so long, another replica may have the partition, and these requests may have overtaken its own.
	if time.Since(e.began) > e.SessionTimeout*3/4 {
		return e.Store(plugins.AskAgain(requests, time.Now()))
	}
	return nil
}

// Reply goes by way of the routes processor, which puts it in order with the replies to requests.
func (e effects) Reply(updates []subscription.Reply) error {
	for _, update := range updates {
		send(e.run, e.Names.RoutesInput(), "", tables.RouteChange{Reply: &update})
	}
	return e.run.Flush()
}
