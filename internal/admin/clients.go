package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/codecs/audit"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables"
	"github.com/cmrelay/cmrelay/tables/tenant"
)

// ErrNoClient says that a name is not in the clients table.
var ErrNoClient = errors.New("no client is registered under this name")

// CheckClientName says why a client can't have a name.
func CheckClientName(name string, names topics.Names) error {
	if name == "" {
		return errors.New("the name is empty")
	}
	return names.CheckClient(name)
}

// SetClients registers clients, or replaces all that was set for them, and counts those that changed. The settings must
// have passed their Check. They hold once this returns, because every replica reads the table to its end before a batch.
func (d Deployment) SetClients(ctx context.Context, clients map[string]tenant.Settings) (changed int, err error) {
	if err := d.Cluster.Ensure(ctx, d.Names.Source, d.Names.OwnClients()); err != nil {
		return 0, err
	}
	known, err := d.ReadTables(ctx, d.Names.ClientsTable())
	if err != nil {
		return 0, err
	}
	var records []*kafka.Record
	var entries []audit.Entry
	for _, name := range slices.Sorted(maps.Keys(clients)) {
		row := tenant.Client{Settings: clients[name], Granted: time.Now().UTC()}
		if old, found := known.Registered(name); found && !old.Revoked && old.Equal(row.Settings) {
			continue
		} else if found && !old.Revoked && old.Grant.Equal(row.Grant) {
			row.Granted = old.Granted
		}
		quotas, _ := json.Marshal(row.Quotas) // They are numbers.
		detail := strings.TrimSuffix(audit.Terms(row.Terms())+"; "+string(quotas), "; {}")
		records, entries = append(records, d.clientRow(name, &row)), append(entries, audit.Entry{Action: "client set", Subject: name, Client: name, Detail: detail})
	}
	if err := d.writeAudit(ctx, entries...); err != nil {
		return 0, err
	}
	return len(records), d.Cluster.WriteAll(ctx, kafka.SafeBatchBytes, records)
}

func (d Deployment) clientRow(name string, row *tenant.Client) *kafka.Record {
	record := &kafka.Record{Topic: d.Names.ClientsTable(), Key: []byte(name)}
	if row != nil {
		record.Value, _ = versioned.Marshal(*row) // Strings and numbers always encode.
	}
	return record
}

// DeleteClient ends a registered client's subscriptions, and forgets it. It gives their ids. If it fails halfway, the
// client may see nothing, and it can be called again.
func (d Deployment) DeleteClient(ctx context.Context, name string) (ids []string, err error) {
	known, err := d.ReadTables(ctx, d.Names.ClientsTable())
	if err != nil {
		return nil, err
	}
	if _, found := known.Registered(name); !found {
		return nil, ErrNoClient
	}
	if err := d.writeAudit(ctx, audit.Entry{Action: "client delete", Subject: name, Client: name}); err != nil {
		return nil, err
	}
	if err := d.Cluster.Write(ctx, d.clientRow(name, &tenant.Client{Revoked: true})); err != nil {
		return nil, err
	}
	if ids, err = d.DeleteSubscriptions(ctx, name, true); err != nil {
		return nil, fmt.Errorf("the client gets nothing now, but is not deleted yet: %w", err)
	}
	return ids, d.Cluster.Write(ctx, d.clientRow(name, nil))
}

// DeleteSubscriptions ends all of a client's subscriptions, and gives their ids.
func (d Deployment) DeleteSubscriptions(ctx context.Context, client string, revoked bool) (ids []string, err error) {
	// A create that is under way must not be missed.
	if err := d.Cluster.AwaitEnd(ctx, d.Names.RegistryGroup(), d.Names.RegistryInput()); kafka.ReasonFor(err) == kafka.ReasonMissing {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	registry, err := d.ReadTables(ctx, d.Names.RegistryTable())
	if err != nil {
		return nil, err
	}
	var inputs []tables.RegistryInput
	for _, s := range registry.List() {
		if s.Client == client {
			ids = append(ids, s.ID)
			inputs = append(inputs, tables.RegistryInput{Request: &subscription.Request{Kind: subscription.Delete, ID: s.ID}, Revoked: revoked})
		}
	}
	return ids, d.request(ctx, inputs)
}

// request writes requests to the registry's input, and returns when they have taken effect. It sends a few at a time, so
// that the clients' requests get in between.
func (d Deployment) request(ctx context.Context, inputs []tables.RegistryInput) (err error) {
	const perWrite = 500
	for some := range slices.Chunk(inputs, perWrite) {
		records := make([]*kafka.Record, len(some))
		for i, input := range some {
			input.Source, records[i] = d.Source, &kafka.Record{Topic: d.Names.RegistryInput(), Key: []byte(input.Request.ID)}
			if records[i].Value, err = versioned.Marshal(input); err != nil {
				return err
			}
		}
		if err := d.Cluster.WriteAll(ctx, kafka.SafeBatchBytes, records); err != nil {
			return err
		}
		if err = d.Cluster.AwaitCommitted(ctx, d.Names.RegistryGroup(), records[len(records)-1]); err == nil {
			err = d.Cluster.AwaitEnd(ctx, d.Names.RoutesGroup(), d.Names.RoutesInput())
		}
		if err != nil {
			return fmt.Errorf("some requests were sent, and take effect when a replica with the subscriptions role reads them: %w", err)
		}
	}
	return nil
}
