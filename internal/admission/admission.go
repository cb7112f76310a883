// Package admission gives a request its verdict, by its client's topic, grant and quotas, and the tables' limits. It also
// words the warnings of a reply.
package admission

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables"
	"github.com/cmrelay/cmrelay/tables/tenant"
)

const (
	// A registered client's subscription shares its cm-handles' records only within these bounds. Each entry there rewrites
	// the whole record, and the other clients' replies would wait for that.
	sharingTargets  = 1_000
	sharingRowBytes = 4 << 10
)

// Brokers is what a verdict asks of the cluster.
type Brokers interface {
	Describe(ctx context.Context, topics ...string) (map[string]kafka.Topic, error)
	MaxMessageBytes(ctx context.Context, topic string) (int, error)
	CompressedSize(value []byte) int
	Readers(ctx context.Context, group, topic string) (int, error)
}

// Config is what verdicts go by.
type Config struct {
	Brokers        Brokers
	Names          topics.Names
	Subscriptions  *routing.Subscriptions
	RegisteredOnly bool
}

// Batch serves one batch of the registry, before which the tables must be read to their ends. It adds the rows of that
// batch, so its counts are exact under any backlog. The requests were all written before it began, so the brokers need
// to be asked only once.
type Batch struct {
	Config
	written map[string]written // by id
	limits  map[string]int     // max.message.bytes, by topic
	working map[string]bool    // the clients' topics that take copies
}

// written has no client if the row has no live subscription of one.
type written struct {
	client string
	routing.Size
}

// NewBatch starts a batch.
func NewBatch(cfg Config) *Batch {
	return &Batch{cfg, map[string]written{}, map[string]int{}, map[string]bool{}}
}

// Decide gives a request its verdict, and changes its id's row. The serial and the time are those of the input's record.
// After an error, the brokers could not be asked, and the row is void.
func (b *Batch) Decide(ctx context.Context, row *tables.Registration, input tables.RegistryInput, serial int64, at time.Time) (tables.Outcome, error) {
	request := input.Request
	client, _ := subscription.ClientOf(request.ID)
	if refusal := b.checkSender(input, client); refusal != nil {
		// The id may be another client's, so its row is neither read nor written.
		reply := subscription.Reply{Kind: request.Kind, ID: request.ID, EventID: request.EventID, Targets: request.Terms.Targets(), Refusal: refusal}
		return tables.Outcome{Reply: &reply}, nil
	}
	b.prepare(&input)
	checks := &checks{Batch: b, ctx: ctx, at: at, input: input}
	outcome := row.Apply(input, serial, at, checks)
	if outcome.Write {
		*row = checks.trim(*row)
		b.wrote(request.ID, *row)
	}
	if reply := outcome.Reply; checks.err == nil && reply != nil && reply.Refusal == nil {
		reply.Warning = b.warnings(ctx, client, request, *row, checks.judged)
	}
	return outcome, checks.err
}

// checkSender refuses a request from a client's own topic that is not that client's to make.
func (b *Batch) checkSender(input tables.RegistryInput, client string) *subscription.Refusal {
	switch row, registered := b.Subscriptions.Registered(input.Client); {
	case input.Client == "":
	case !registered || row.Revoked:
		return subscription.Refuse(subscription.Forbidden, "The client %s is not registered any more.", input.Client)
	case client == "":
		return subscription.Refuse(subscription.InvalidID, "The id must hold the client and a name: write %s:NAME.", input.Client)
	case client != input.Client:
		return subscription.Refuse(subscription.Forbidden, "This topic takes only the requests of the client %[1]s: write the id as %[1]s:NAME.", input.Client)
	}
	return nil
}

// wrote notes a row of this batch.
func (b *Batch) wrote(id string, row tables.Registration) {
	var w written
	if row.Live && !row.Job.Clientless() {
		w.client, _ = subscription.ClientOf(id)
		w.Size = routing.SizeOf(row.Terms)
	}
	b.written[id] = w
}

// prepare notes in an input what its row must know of the client, and of the routes table.
func (b *Batch) prepare(input *tables.RegistryInput) {
	request := input.Request
	if !request.Kind.HasTerms() {
		return
	}
	client, _ := subscription.ClientOf(request.ID)
	targets := request.Terms.Targets()
	if _, input.Granted = b.Subscriptions.Registered(client); !input.Granted {
		input.OwnRecords = full(b.Subscriptions, targets)
		return
	}
	input.OwnRecords = len(targets) > sharingTargets || slices.ContainsFunc(targets, func(target string) bool {
		return len(b.Subscriptions.RoutesRow(target)) > sharingRowBytes
	})
}

// checkLimits refuses terms that name a device outside the client's grant, or that go past a quota or a limit.
func (b *Batch) checkLimits(client string, request subscription.Request) *subscription.Refusal {
	targets := request.Terms.Targets()
	for _, target := range targets {
		// Only an id is refused. An FDN may be a region's, and to tell the two apart would show which devices exist.
		if request.Job == nil && routing.NamesHandle(target) && !b.Subscriptions.Allows(client, target) {
			return subscription.Refuse(subscription.Forbidden, "The client's grant has no device %.200q: leave it out, or ask for a wider grant.", target)
		}
	}
	row, _ := b.Subscriptions.Registered(client)
	after := b.usage(client, request.ID).Add(routing.SizeOf(request.Terms).Usage, +1)
	if refusal := row.Quotas.Check(b.usage(client, ""), after); refusal != nil || after.Subscriptions <= maxSubscribers {
		return refusal
	}
	return b.checkTargets(client, request.ID, targets)
}

// usage is a client's, with the rows of this batch, and without the subscription that has an id.
func (b *Batch) usage(client, without string) tenant.Usage {
	ids := slices.Collect(maps.Keys(b.written))
	if _, found := b.written[without]; !found {
		ids = append(ids, without)
	}
	usage := b.Subscriptions.Usage(client, ids...)
	for id, w := range b.written {
		if w.client == client && id != without {
			usage = usage.Add(w.Usage, +1)
		}
	}
	return usage
}

// checkTargets refuses a target on which a client's other subscriptions are at the limit.
func (b *Batch) checkTargets(client, id string, targets []string) *subscription.Refusal {
	others := b.Subscriptions.Sizes(client)
	for other, w := range b.written {
		if delete(others, other); w.client == client {
			others[other] = w.Size
		}
	}
	delete(others, id)
	counts := map[uint64]int{}
	for _, target := range targets {
		counts[routing.HashTarget(target)] = 0
	}
	for _, size := range others {
		for _, hash := range size.Hashes {
			if n, asked := counts[hash]; asked {
				counts[hash] = n + 1
			}
		}
	}
	for _, target := range targets {
		if counts[routing.HashTarget(target)] >= maxSubscribers {
			return subscription.Refuse(subscription.TooLarge,
				"The client has the most subscriptions that it can have on the cm-handle %.200q, %d: delete or merge some.", target, maxSubscribers)
		}
	}
	return nil
}
