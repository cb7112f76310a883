package processor

import (
	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/codecs/request"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/gokaclient"
	"github.com/cmrelay/cmrelay/tables"
)

// NewRequests reads the subscription topic, whose records have any key, and keys them by subscription id.
func NewRequests(env Env) (Processor, error) {
	r := requests{registry: goka.Stream(env.Names.RegistryInput()), letters: env.deadLetters()}
	return env.build(goka.DefineGroup(goka.Group(env.Names.RequestsGroup()),
		goka.Input(goka.Stream(env.Names.Subscription), new(codec.Bytes), func(ctx goka.Context, _ any) { r.rekey(ctx, gokaclient.RunOf(ctx)) }),
		goka.Output(r.registry, versioned.Codec[tables.RegistryInput]{}),
	), subscriptionsGroup(100))
}

type requests struct {
	registry goka.Stream
	letters  deadLetters
}

func (r requests) rekey(ctx table, run run) {
	record := run.Record()
	req, err := request.Decode(record.Headers, record.Value)
	if err != nil {
		r.letters.write(run, deadletter.UnreadableRequest, err)
		return
	}
	ctx.Emit(r.registry, req.ID, tables.RegistryInput{Request: &req, Position: positionOf(run)})
}
