package gokaclient

import (
	"github.com/lovoo/goka"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// gokaProducer adds what a callback emits to the batch in hand. Its promises are kept at once:
// if the write fails, so does the batch, and goka's state is thrown away.
type gokaProducer struct {
	sessions *sessions
	table    string
}

func (p gokaProducer) Close() error { return nil }

func (p gokaProducer) Emit(topic, key string, value []byte) *goka.Promise {
	return p.EmitWithHeaders(topic, key, value, nil)
}

func (p gokaProducer) EmitWithHeaders(topic, key string, value []byte, headers goka.Headers) *goka.Promise {
	record := &kafka.Record{Topic: topic, Key: []byte(key), Value: value}
	for name, value := range headers {
		record.Headers = append(record.Headers, kafka.Header{Key: name, Value: value})
	}
	if run := p.sessions.emitting.Load(); topic == p.table {
		run.WriteRow(record)
	} else {
		run.Write(record, kafka.Hash(record.Key))
	}
	_, keep := goka.NewPromiseWithFinisher()
	return keep(nil, nil)
}
