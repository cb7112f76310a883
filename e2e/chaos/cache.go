package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/preload"
	"github.com/cmrelay/cmrelay/internal/device"
)

// fillCache adds the schema, loads every device, and follows the cache's input.
func (d *deployment) fillCache(ctx context.Context) (err error) {
	file := filepath.Join(string(d.brokers.logs), d.name+"-lab.yang")
	if err := os.WriteFile(file, []byte(module()), 0o600); err != nil {
		return err
	}
	if err := d.command(ctx, "schema", "add", "--tag="+moduleSetTag, file); err != nil {
		return err
	}
	data := newRandom(d.seed, "data").data(false)
	for handle := range handleCount {
		if err := d.replaceData(handle, data); err != nil {
			return err
		}
	}
	if err := preload.Devices(ctx, d.brokers.Brokers, d.group(), allHandles.names("CH-%d"), data); err != nil {
		return err
	}
	d.inputReader, err = d.brokers.consume(d.recorder.cacheInput, d.takeInput, largeFetches()...)
	return err
}

func (d *deployment) takeInput(record *kgo.Record) {
	header, original, err := device.Decode(record)
	if err == nil && header.Event == nil && !header.Load {
		return
	}
	in, handle := input{epoch: header.Epoch, offset: record.Offset, since: header.Since, event: noEvent, seen: time.Now()}, handleOf(header.Handle)
	switch {
	case err != nil || handle < 0:
		err = errors.Join(fmt.Errorf("the cache's input has a record for %q", header.Handle), err)
	case header.Load:
		in.load = new(tree)
		*in.load, err = parseTree(original.Value, "p")
	default:
		in.event = harness.ID(original)
	}
	d.recorder.locked(func() {
		if d.readErr = errors.Join(d.readErr, err); err == nil {
			d.recorder.inputs[handle] = append(d.recorder.inputs[handle], in)
		}
	})
}

// holdCacheBack lets the cache fall behind the plain clients.
func (d *deployment) holdCacheBack(ctx context.Context, rng random) error {
	input := &clientTopic{client: &client{topic: d.recorder.cacheInput}, brokers: d.brokers}
	return input.forbid(ctx, rng)
}

// awaitTruth waits until the cache's input has each device's last event. Then each device changes once more without an
// event, which only --verify-interval can find in a tree that is not stale.
func (d *deployment) awaitTruth(ctx context.Context, last []int) (final *truth, err error) {
	err = harness.Until(ctx, func() (err error) {
		d.recorder.locked(func() {
			for handle, id := range last {
				if !d.recorder.deletedAtEnd(handle) && !slices.ContainsFunc(d.recorder.inputs[handle], func(in input) bool { return in.event == id }) {
					err = fmt.Errorf("the cache's input has not got the last event of CH-%d", handle)
				}
			}
		})
		return err
	})
	for handle := range handleCount {
		d.withhold(handle)
	}
	d.recorder.locked(func() { final = d.recorder.finalTruth() })
	return final, err
}
