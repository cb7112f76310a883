package gokaclient

import (
	"errors"

	"github.com/lovoo/goka"
)

// noProducer fails goka's Emit and SetValue. They don't say which run they belong to, so a callback writes through its run.
type noProducer struct{}

func (noProducer) Close() error { return nil }

func (p noProducer) Emit(topic, key string, value []byte) *goka.Promise {
	return p.EmitWithHeaders(topic, key, value, nil)
}

func (noProducer) EmitWithHeaders(string, string, []byte, goka.Headers) *goka.Promise {
	_, finish := goka.NewPromiseWithFinisher()
	return finish(nil, errors.New("a callback must write through its run"))
}
