package processor

import (
	"errors"
	"time"

	"github.com/lovoo/goka"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables"
)

// topicDelay is how long a topic that a client has just made may take to reach every broker.
const topicDelay = 300 * time.Millisecond

var errNotOurs = errors.New("not a record that cmrelay wrote")

// NewRegistry decides each request, and keeps the subscriptions by id.
func NewRegistry(env Env) (Processor, error) {
	routes := env.Names.RoutesInput()
	return env.build(goka.DefineGroup(goka.Group(env.Names.RegistryGroup()),
		goka.Input(goka.Stream(env.Names.RegistryInput()), versioned.Codec[tables.RegistryInput]{}, env.register),
		goka.Persist(versioned.Codec[tables.Registration]{}),
		goka.Output(goka.Stream(routes), versioned.Codec[tables.RouteChange]{}),
	), subscriptionsGroup(100, routes, env.Names.RegistryTable(), routes))
}

func (e Env) register(ctx goka.Context, msg any) {
	input, ok := msg.(tables.RegistryInput)
	if !ok {
		e.deadLetter(kafka.RunOf(ctx), deadletter.UnreadableRequest, errNotOurs)
		return
	}
	row, _ := ctx.Value().(tables.Registration)
	if input.Request == nil {
		if row.Tidy(ctx.Timestamp()) {
			ctx.SetValue(row)
		} else {
			ctx.Delete()
		}
		return
	}

	routes := goka.Stream(e.Names.RoutesInput())
	outcome := row.Apply(input, ctx.Offset(), ctx.Timestamp().UTC(), checks{e, ctx})
	if outcome.Changes != nil {
		for handle, change := range outcome.Changes {
			ctx.Emit(routes, handle, change)
		}
	}
	if outcome.Write {
		ctx.SetValue(row)
	}
	if outcome.Reply != nil {
		// A refusal takes the same way, so that it can't overtake an earlier reply. No cm-handle has the empty key.
		ctx.Emit(routes, "", tables.RouteChange{Reply: outcome.Reply})
	}
}

type checks struct {
	Env
	ctx goka.Context
}

func (c checks) Client(id string) *subscription.Refusal {
	client, err := subscription.ClientOf(id)
	if err == nil {
		err = c.Names.CheckClient(client)
	}
	if err != nil {
		return subscription.Refuse(subscription.InvalidID, "No client topic follows from the id: %v.", err)
	}
	return nil
}

func (c checks) Create(request subscription.Request) *subscription.Refusal {
	client, _ := subscription.ClientOf(request.ID) // Client has passed it
	topic := c.Names.ClientTopic(client)
	fault := c.fault(topic)
	if young := min(topicDelay, topicDelay-time.Since(c.ctx.Timestamp())); fault != "" && young > 0 {
		time.Sleep(young)
		fault = c.fault(topic)
	}
	switch fault {
	case kafka.ReasonMissing:
		return subscription.Refuse(subscription.TopicMissing, "The topic %s does not exist: create it, then ask again.", topic)
	case kafka.ReasonForbidden:
		return subscription.Refuse(subscription.TopicForbidden, "cmrelay may not write to %s: allow it Write on that topic, then ask again.", topic)
	}
	return c.Subscriptions.CheckRoom(request.Terms)
}

func (c checks) fault(topic string) string {
	found, err := c.Cluster.Describe(c.ctx.Context(), topic)
	if err != nil {
		c.ctx.Fail(err) // the transport reads the batch again
	}
	return found[topic].Fault()
}
