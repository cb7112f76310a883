package pages

import (
	"context"
	"net/http"
	"slices"

	"github.com/cmrelay/cmrelay/codecs/audit"
	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/tables/tenant"
)

const (
	// searchedChanges is how many of the audit trail's newest entries are read.
	searchedChanges = 10_000
	shownChanges    = 20
)

type clientPage struct {
	client
	Copy clientCopy
	Set  tenant.Client
	// Granted is one page of the grant's targets.
	Granted     []string
	GrantPaging paging
	Quotas      []quota
	// RequestTopic is set for a tenant. Replies has the state of its response topic.
	RequestTopic, ResponseTopic string
	Replies                     client

	Listing    listing
	Changes    []audit.Entry // newest first
	ChangesErr error
}

type quota struct {
	Of   string
	Used int
	Most *int
}

func (s *Site) client(v *visit) {
	s.changes.refresh()
	s.suspensions.refresh()
	name, names := v.field("name"), s.cfg.Names
	p := clientPage{Listing: list(v, name, "")}
	if p.Listing.Paging.Found > 0 {
		p.Copy = s.copyOf(v, name, "")
	}
	clients := s.allClients(v)
	p.client = clients[name]
	var changes []audit.Entry
	changes, p.ChangesErr = s.changes.latest()
	for _, entry := range slices.Backward(changes) {
		if name != "" && entry.Client == name && len(p.Changes) < shownChanges {
			p.Changes = append(p.Changes, entry)
		}
	}
	// One whose requests were all refused, or that was deleted, still has a page for its changes.
	if p.Name == "" {
		if len(p.Changes) == 0 {
			v.refuse(http.StatusNotFound, "clients", "No client with the name "+brief(name)+" is registered or has a subscription.")
			return
		}
		p.Name, p.Topic = name, names.ClientTopic(name)
	}
	p.Set, _ = v.tables.Registered(name)
	p.Granted, p.GrantPaging = pageBy(v, "granted", p.Set.Grant.Targets, shownTargets)
	used, most := v.tables.Usage(name), p.Set.Quotas
	p.Quotas = []quota{{"Subscriptions", used.Subscriptions, most.Subscriptions}, {"Targets", used.Targets, most.Targets}, {"Filters", used.Filters, most.Filters}}
	if p.Registered && names.ClientRequest != "" {
		p.RequestTopic, p.ResponseTopic = names.ClientRequestTopic(name), names.ClientResponseTopic(name)
		p.Replies = clients[names.Label(p.ResponseTopic)]
	}
	v.show("clients", "Client "+name, "client", p)
}

func readChanges(ctx context.Context, cfg settings.Config) (entries []audit.Entry, err error) {
	err = admin.Open(cfg, func(d admin.Deployment) error {
		entries, err = d.Audit(ctx, admin.AuditQuery{Within: searchedChanges})
		return err
	})
	return entries, err
}
