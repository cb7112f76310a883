package processor

import (
	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/codecs/request"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables"
)

// NewRoutes keeps each cm-handle's subscriptions, and sends a reply once the rows before it are written.
func NewRoutes(env Env) (Processor, error) {
	cfg := subscriptionsGroup(5000, env.Names.RoutesTable(), env.Names.Response)
	cfg.Rejected = env.rejectedByRoutes
	return env.build(goka.DefineGroup(goka.Group(env.Names.RoutesGroup()),
		goka.Input(goka.Stream(env.Names.RoutesInput()), versioned.Codec[tables.RouteChange]{}, env.route),
		goka.Persist(versioned.Codec[tables.Routes]{}),
		goka.Output(goka.Stream(env.Names.Response), new(codec.Bytes)),
	), cfg)
}

func (e Env) route(ctx goka.Context, msg any) {
	change, ok := msg.(tables.RouteChange)
	switch {
	case !ok:
		e.deadLetter(kafka.RunOf(ctx), deadletter.UnreadableRequest, errNotOurs)
	case change.Reply != nil:
		e.reply(ctx, *change.Reply)
	default:
		row, _ := ctx.Value().(tables.Routes)
		if row, write := row.Apply(change, ctx.Offset()+1); write && len(row) == 0 {
			ctx.Delete()
		} else if write {
			ctx.SetValue(row)
		}
	}
}

func (e Env) reply(ctx goka.Context, reply subscription.Reply) {
	run := kafka.RunOf(ctx)
	record, err := e.replyRecord(reply)
	if err != nil {
		e.deadLetter(run, deadletter.UnreadableRequest, err)
		return
	}
	run.Write(record, kafka.Hash(record.Key))
	result := "accepted"
	if reply.Refusal != nil {
		result = string(reply.Refusal.Reason)
	}
	run.AfterCommit(func() {
		e.Metrics.Reply(string(reply.Kind), result)
		e.Log.Info("replied", "request", reply.Kind, "subscription", reply.ID, "result", result, "targets", len(reply.Targets))
	})
}

func (e Env) replyRecord(reply subscription.Reply) (*kafka.Record, error) {
	headers, value, err := request.EncodeReply(reply)
	return &kafka.Record{Topic: e.Names.Response, Key: []byte(reply.ID), Headers: kafka.ConvertHeaders[kafka.Header](headers), Value: value}, err
}

// rejectedByRoutes still gives a client its verdict when the list of targets is too large for the response topic.
func (e Env) rejectedByRoutes(r kafka.Rejection) *kafka.Record {
	if r.Refused.Topic == e.Names.Response {
		if reply, err := request.DecodeReply(kafka.ConvertHeaders[request.Header](r.Refused.Headers), r.Refused.Value); err == nil && len(reply.Targets) > 0 {
			e.Log.Warn("a reply goes without its targets", "subscription", reply.ID, "error", r.Err)
			reply.Targets = nil
			if record, err := e.replyRecord(reply); err == nil {
				return record
			}
		}
	}
	return e.rejected(r)
}
