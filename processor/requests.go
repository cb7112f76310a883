package processor

import (
	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/codecs/request"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/tables"
)

// NewRequests reads the subscription topic, whose records have any key, and keys them by subscription id.
func NewRequests(env Env) (Processor, error) {
	registry := goka.Stream(env.Names.RegistryInput())
	rekey := func(ctx goka.Context, _ any) {
		run := kafka.RunOf(ctx)
		record := run.Record()
		req, err := request.Decode(kafka.ConvertHeaders[request.Header](record.Headers), record.Value)
		if err != nil {
			env.deadLetter(run, deadletter.UnreadableRequest, err)
			return
		}
		ctx.Emit(registry, req.ID, tables.RegistryInput{Request: &req, Position: positionOf(run)})
	}
	return env.build(goka.DefineGroup(goka.Group(env.Names.RequestsGroup()),
		goka.Input(goka.Stream(env.Names.Subscription), new(codec.Bytes), rekey),
		goka.Output(registry, versioned.Codec[tables.RegistryInput]{}),
	), subscriptionsGroup(100))
}
