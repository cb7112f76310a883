package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/codecs/request"
	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/loadtest"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/subscription/requester"
	"github.com/cmrelay/cmrelay/tables/tenant"
)

const (
	tenantsStep = "tenants"

	withoutGrant        = "cmrelay, without grants"
	withGrant           = "cmrelay, with grants"
	profileWithoutGrant = "cmrelay, profile, without grants"
	profileWithGrant    = "cmrelay, profile, with grants"
	floodTrial          = "cmrelay, one of 1,000 tenants floods"

	tenants, floodRequests = 1000, 10_000
)

// floodCost is what a flood of one tenant's requests does to another's.
type floodCost struct {
	slowestReply, flood time.Duration
	idleCores           float64
}

func (b *bench) setClients(ctx context.Context, fixture *loadtest.Fixture, clients map[string]tenant.Settings) error {
	cfg := settings.Config{Connection: kafka.Connection{Brokers: b.cluster.Direct}, Names: fixture.Names}
	return admin.Open(cfg, func(d admin.Deployment) error {
		_, err := d.SetClients(ctx, clients)
		return err
	})
}

// granting starts cmrelay with or without a grant for each client. A grant has the client's own targets and filters, so
// the copies stay the same. One more filter keeps the matcher from sharing the work of the two.
func granting(on bool) launcher {
	return func(ctx context.Context, b *bench, fixture *loadtest.Fixture) (*instance, error) {
		clients := map[string]tenant.Settings{}
		for _, s := range fixture.Workload.Subscriptions() {
			var grant tenant.Grant
			if on {
				grant = tenant.Grant{Targets: append(clients[s.Client].Grant.Targets, s.Targets...), Filters: append(slices.Clone(s.Filters), "/unused")}
			}
			clients[s.Client] = tenant.Settings{Grant: grant}
		}
		if err := b.setClients(ctx, fixture, clients); err != nil {
			return nil, err
		}
		return cmrelay("--common-topic=")(ctx, b, fixture)
	}
}

func tenantTemplates(fixture *loadtest.Fixture) topics.Names {
	return topics.Names{Client: fixture.Names.Client, ClientRequest: fixture.Prefix() + "asks-{client}", ClientResponse: fixture.Prefix() + "answers-{client}"}
}

func tenantName(n int) string { return fmt.Sprint("tenant", n) }

// withTenants registers the tenants, and gives each its topics for requests and replies.
func withTenants(ctx context.Context, b *bench, fixture *loadtest.Fixture) (*instance, error) {
	names, clients := tenantTemplates(fixture), map[string]tenant.Settings{}
	made := []string{names.ClientTopic(tenantName(0)), names.ClientTopic(tenantName(1))}
	for n := range tenants {
		clients[tenantName(n)] = tenant.Settings{Grant: tenant.Grant{Targets: []string{"shared", fmt.Sprint("/Region=", n)}, Filters: []string{"/p"}}}
		made = append(made, names.ClientRequestTopic(tenantName(n)), names.ClientResponseTopic(tenantName(n)))
	}
	for some := range slices.Chunk(made, 200) {
		if err := b.cluster.CreateTopics(ctx, 1, nil, some...); err != nil {
			return nil, err
		}
	}
	if err := b.setClients(ctx, fixture, clients); err != nil {
		return nil, err
	}
	return cmrelay("--common-topic=", "--client-request-topic="+names.ClientRequest, "--client-response-topic="+names.ClientResponse)(ctx, b, fixture)
}

// flood has one tenant subscribe to a device again and again. Meanwhile another asks for the same device, one request at a time.
func flood(ctx context.Context, s *trialRun) error {
	names := tenantTemplates(s.fixture)
	other, err := requester.New(kafka.Connection{Brokers: s.cluster.Direct},
		topics.Names{Subscription: names.ClientRequestTopic(tenantName(1)), Response: names.ClientResponseTopic(tenantName(1))})
	if err != nil {
		return err
	}
	defer other.Close()
	create := func(tenant, n int) subscription.Request {
		return subscription.Request{Kind: subscription.Create, ID: fmt.Sprint(tenantName(tenant), "-", n), Terms: subscription.Terms{{Targets: []string{"shared"}}}}
	}
	asked := 0
	ask := func() (time.Duration, error) {
		start := time.Now()
		asked++
		reply, err := other.Ask(ctx, create(1, asked))
		if err == nil && reply.Refusal != nil {
			err = errors.New(reply.Refusal.Detail)
		}
		return time.Since(start), err
	}
	if _, err := ask(); err != nil {
		return err
	}
	const idle = 5 * time.Second
	cpu := s.cpu()
	kafka.Sleep(ctx, idle)
	s.flood.idleCores = float64(s.cpu()-cpu) / float64(idle)

	records := make([]*kgo.Record, floodRequests)
	for n := range records {
		headers, value, _ := request.Encode(create(0, n))
		records[n] = &kgo.Record{Topic: names.ClientRequestTopic(tenantName(0)), Headers: headers, Value: value}
	}
	start := time.Now()
	if err := s.producer.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	for answers := names.ClientResponseTopic(tenantName(0)); ; {
		took, err := ask()
		ends, listErr := s.cluster.Admin.ListEndOffsets(ctx, answers)
		if err = errors.Join(err, listErr); err != nil {
			return err
		}
		if s.flood.slowestReply, s.flood.flood = max(s.flood.slowestReply, took), time.Since(start); ends[answers][0].Offset >= floodRequests {
			return nil
		}
	}
}
