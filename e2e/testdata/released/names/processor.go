package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/lovoo/goka"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/processor"
	"github.com/cmrelay/cmrelay/tables"
)

func pointer[T any](**T) {}

func newCache[Keys any](func(processor.Env, *tables.Cache, Keys) (processor.Processor, error)) (_ *Keys) {
	return
}

func pinProcessor() {
	is[func(string) int32](processor.CachePartition)
	is[func(string, tables.CacheInput, []byte) *kgo.Record](processor.CacheRecord)

	env := processor.Env{}
	pointer(&env.Cluster)
	_ = &env.Names
	is[**tables.Subscriptions](&env.Subscriptions)
	pointer(&env.Metrics)
	is[**slog.Logger](&env.Log)
	is[*time.Duration](&env.SessionTimeout)
	is[*string](&env.InstanceID)
	is[func(processor.Env, context.Context, *tables.Cache) error](processor.Env.AwaitCache)
	is[func(processor.Env, context.Context) error](processor.Env.AwaitSubscriptions)
	is[func(processor.Env, context.Context) (tables.Offsets, error)](processor.Env.CacheEnds)
	is[func(processor.Env, context.Context) (tables.Offsets, error)](processor.Env.SubscriptionEnds)

	how := processor.Forwarding{}
	is[*bool](&how.ExactlyOnce)
	is[*int](&how.Concurrency)
	is[*int](&how.MaxPollRecords)
	is[*string](&how.TransactionIDPrefix)
	is[*string](&how.Compression)
	_ = &how.KeyRule
	is[*bool](&how.Split)

	p := processor.Processor{}
	is[**goka.Processor](&p.Goka)
	pointer(&p.Group)

	same(newCache(processor.NewCache), newSubscriptions(tables.NewSubscriptions))
	is[func(processor.Env, processor.Forwarding) (processor.Processor, error)](processor.NewForwarder)
	is[func(processor.Env, processor.Forwarding) (processor.Processor, error)](processor.NewSplitter)
	is[func(processor.Env) (processor.Processor, error)](processor.NewRegistry)
	is[func(processor.Env) (processor.Processor, error)](processor.NewRequests)
	is[func(processor.Env) (processor.Processor, error)](processor.NewRoutes)
}
