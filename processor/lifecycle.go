package processor

import (
	"errors"

	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/internal/metrics"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
)

// NewLifecycle turns NCMP's lifecycle events into changes to the inventory.
func NewLifecycle(env Env) (Processor, error) {
	l := lifecycle{devices: env.Names.DevicesInput(), letters: env.deadLetters(), metrics: env.Metrics}
	return env.build(goka.DefineGroup(goka.Group(env.Names.LifecycleGroup()),
		goka.Input(goka.Stream(env.Names.Lifecycle), new(codec.Bytes), onRecords(l.read)),
		goka.Output(goka.Stream(l.devices), new(codec.Bytes)),
	), subscriptionsGroup(5000))
}

type lifecycle struct {
	devices string
	letters deadLetters
	metrics *metrics.Metrics
}

func (l lifecycle) read(run run) error {
	read := 0
	for record := range run.Records() {
		read++
		handle, change, err := inventory.DecodeLifecycle(record.Key, record.Value, record.Timestamp)
		switch {
		case err == nil:
			send(run, l.devices, handle, change)
		case !errors.Is(err, inventory.ErrNoChange):
			l.letters.write(run, deadletter.UnreadableLifecycle, err)
		}
	}
	run.AfterCommit(func() { l.metrics.LifecycleEvents(read) })
	return nil
}
