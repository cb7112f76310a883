package main

import (
	"context"
	"iter"
	"time"

	"github.com/lovoo/goka/storage"

	"github.com/cmrelay/cmrelay/tables"
)

func checkLoad[Keys any](func([]byte, Keys) error) (_ *Keys)                               { return }
func view[Rows any](func(*tables.Cache, func(Rows) error) error) (_ *Rows)                 { return }
func trees[Rows any](func(Rows) []tables.Tree) (_ *Rows)                                   { return }
func newCacheBatch[Rows, Keys any](func(Rows, Keys) *tables.CacheBatch) (_ *Rows, _ *Keys) { return }

func readTree[Rows, Path, Keys any](func(tables.Tree, Rows, Path, bool, Keys) ([]byte, error)) (_ *Rows, _ *Keys) {
	return
}

func pinCache() {
	is[func(string, int32) (storage.Storage, error)](tables.Memory)
	_ = tables.Offsets([]int64{})
	is[func(tables.Offsets, tables.Offsets) int64](tables.Offsets.Behind)

	is[func(string, string) *tables.Cache](tables.NewCache)
	is[func(*tables.Cache, context.Context, tables.Offsets) error]((*tables.Cache).Await)
	is[func(*tables.Cache)]((*tables.Cache).Close)
	is[func(*tables.Cache) tables.Offsets]((*tables.Cache).Loaded)
	is[func(*tables.Cache, string, int32) (storage.Storage, error)]((*tables.Cache).Storage)

	rows, keys := newCacheBatch(tables.NewCacheBatch)
	same(rows, view((*tables.Cache).View))
	same(rows, trees(tables.Trees))
	same(keys, checkLoad(tables.CheckLoad))
	same(keys, newSubscriptions(tables.NewSubscriptions))
	readRows, readKeys := readTree(tables.Tree.Read)
	same(rows, readRows)
	same(keys, readKeys)
	is[func(*tables.CacheBatch, tables.CacheRecord, tables.Position, int64) []tables.CacheStep]((*tables.CacheBatch).Apply)

	tree := tables.Tree{}
	is[*string](&tree.Handle)
	is[*int64](&tree.Epoch)
	is[func(string) (tables.Tree, bool)](tables.TreeOf)
	_ = map[tables.Tree]bool{}

	input := tables.CacheInput{Tree: tree}
	is[*string](&input.Handle)
	is[**tables.Origin](&input.Event)
	is[*bool](&input.Load)
	is[*int64](&input.Since)
	is[*[]string](&input.Rewrite)

	record := tables.CacheRecord{CacheInput: input}
	is[*string](&record.Handle)
	is[*[]byte](&record.Value)
	is[*[]tables.CacheRecord](&record.OnTop)

	step := tables.CacheStep{}
	is[*int](&step.Edit)
	is[*error](&step.Fault)
	is[*string](&step.Rows[0].Key)
	is[*[]byte](&step.Rows[0].Value)

	origin := tables.Origin{}
	is[*string](&origin.Topic)
	is[*int32](&origin.Partition)
	is[*int64](&origin.Offset)
	is[*int64](&origin.Time)
	_ = map[tables.Origin]bool{}
}

// checks is a user's own tables.Checks, which would break if the interface gained a method.
type checks[Request, Refusal any] struct{}

func (checks[Request, Refusal]) Client(string) *Refusal  { return nil }
func (checks[Request, Refusal]) Create(Request) *Refusal { return nil }

func newChecks[Request, Refusal any](*Request, *Refusal) (_ checks[Request, Refusal]) { return }

func pinRegistry() {
	at := tables.Position{}
	is[*string](&at.TopicID)
	is[*int32](&at.Partition)
	is[*int64](&at.Offset)
	_ = map[tables.Position]bool{}

	input := tables.RegistryInput{}
	pointer(&input.Request)
	is[*tables.Position](&input.Position)

	row := tables.Registration{}
	is[*bool](&row.Live)
	is[*int64](&row.Serial)
	is[*time.Time](&row.Created)
	same(&row.Terms, &input.Request.Terms)
	is[*[]tables.Position](&row.Applied)
	same(&row.Refusal, &input.Request.Refusal)
	is[*time.Time](&row.Changed)
	is[func(*tables.Registration, tables.RegistryInput, int64, time.Time, tables.Checks) tables.Outcome]((*tables.Registration).Apply)
	is[func(*tables.Registration, time.Time) bool]((*tables.Registration).Tidy)

	var own tables.Checks = newChecks(input.Request, row.Refusal)
	same(own.Client(""), own.Create(*input.Request))

	outcome := tables.Outcome{}
	is[*iter.Seq2[string, tables.RouteChange]](&outcome.Changes)
	is[*bool](&outcome.Write)
	pointer(&outcome.Reply)

	change := tables.RouteChange{}
	is[*string](&change.Add)
	is[*string](&change.Remove)
	is[**bool](&change.DataSync)
	same(&change.Reply, &outcome.Reply)

	_ = tables.Routes([]string{})
	is[func(tables.Routes, tables.RouteChange, int64) (tables.Routes, bool)](tables.Routes.Apply)
}

func newSubscriptions[Keys any](func(Keys) *tables.Subscriptions) (_ *Keys)                       { return }
func candidates[Subscriber any](func(*tables.Subscriptions, string) []Subscriber)                 {}
func route[Route any](func(*tables.Subscriptions, []byte) *Route)                                 {}
func termsOf[Terms any](func(*tables.Subscriptions, string) (Terms, bool), *Terms)                {}
func checkRoom[Terms, Refusal any](func(*tables.Subscriptions, Terms) *Refusal, *Terms, *Refusal) {}

func pinSubscriptions() {
	row := tables.Registration{}
	candidates((*tables.Subscriptions).Candidates)
	route((*tables.Subscriptions).Route)
	termsOf((*tables.Subscriptions).Terms, &row.Terms)
	checkRoom((*tables.Subscriptions).CheckRoom, &row.Terms, row.Refusal)
	is[func(*tables.Subscriptions, context.Context, tables.Offsets) error]((*tables.Subscriptions).Await)
	is[func(*tables.Subscriptions) []string]((*tables.Subscriptions).Clients)
	is[func(*tables.Subscriptions, []byte) int64]((*tables.Subscriptions).DataSync)
	is[func(*tables.Subscriptions, string) []string]((*tables.Subscriptions).Filters)
	is[func(*tables.Subscriptions) int]((*tables.Subscriptions).Handles)
	is[func(*tables.Subscriptions) []tables.Subscription]((*tables.Subscriptions).List)
	is[func(*tables.Subscriptions) tables.Offsets]((*tables.Subscriptions).Loaded)
	is[func(*tables.Subscriptions, string) storage.Builder]((*tables.Subscriptions).Storage)
	is[func(*tables.Subscriptions, string) []tables.Subscriber]((*tables.Subscriptions).Subscribers)
	is[func(*tables.Subscriptions) int]((*tables.Subscriptions).Synced)
	is[func(*tables.Subscriptions, time.Time) []string]((*tables.Subscriptions).Untidy)

	subscriber := tables.Subscriber{}
	is[*string](&subscriber.Subscription)
	is[*string](&subscriber.Client)
	is[*[]string](&subscriber.Filters)

	listed := tables.Subscription{}
	is[*string](&listed.ID)
	is[*string](&listed.Client)
	is[*time.Time](&listed.Created)
	is[*int](&listed.TargetCount)
	is[*int](&listed.FilterCount)
	is[*bool](&listed.Everywhere)
	is[*bool](&listed.EveryPath)
}
