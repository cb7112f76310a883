package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/tables"
	"github.com/cmrelay/cmrelay/tables/tenant"
)

// exportFormat is the version of an Export that this release writes, and the latest that it reads.
const exportFormat = 1

// Export is all that people have set in a deployment. It leaves out the devices' private properties, which are secrets.
type Export struct {
	Format        int                        `json:"format"`
	Clients       map[string]tenant.Settings `json:"clients"`
	Schemas       map[string]schema.Outline  `json:"schemas"` // by tag
	Devices       []inventory.Public         `json:"devices"`
	DataSync      []string                   `json:"dataSync"`
	Subscriptions []ExportedSubscription     `json:"subscriptions"`
}

// ExportedSubscription is a live subscription.
type ExportedSubscription struct {
	ID      string               `json:"subscriptionId"`
	Terms   subscription.Terms   `json:"predicates"`
	Options subscription.Options `json:"options,omitzero"`
	Job     *subscription.Job    `json:"job,omitempty"`
}

func (s ExportedSubscription) request(kind subscription.Kind) *subscription.Request {
	return &subscription.Request{Kind: kind, ID: s.ID, Terms: s.Terms, Options: s.Options, Job: s.Job}
}

func (s ExportedSubscription) isIn(row tables.Registration) bool {
	return row.Live && row.Terms.Equal(s.Terms) && row.Options.Equal(s.Options) && row.Job.Same(s.Job)
}

// Export gathers it from the tables that WithTables has read.
func (d Deployment) Export(ctx context.Context) (Export, error) {
	all := d.Subscriptions
	x := Export{
		Format: exportFormat, Clients: map[string]tenant.Settings{}, Schemas: map[string]schema.Outline{}, Devices: []inventory.Public{},
		DataSync: append([]string{}, all.SyncedHandles()...), Subscriptions: []ExportedSubscription{},
	}
	for _, name := range all.RegisteredClients() {
		if row, _ := all.Registered(name); !row.Revoked {
			x.Clients[name] = row.Settings
		}
	}
	for handle, facts := range all.DevicesOf(subscription.AnyTarget) {
		x.Devices = append(x.Devices, facts.Public(handle))
	}
	slices.SortFunc(x.Devices, func(a, b inventory.Public) int { return strings.Compare(a.Handle, b.Handle) })
	for _, s := range all.List() {
		// Without its grant, such a subscription would take more than it ever has.
		row := all.Registration(s.ID)
		client, registered := all.Registered(s.Client)
		if !client.Revoked && (registered || !row.Granted) {
			x.Subscriptions = append(x.Subscriptions, ExportedSubscription{s.ID, row.Terms, row.Options, row.Job})
		}
	}
	if len(all.Schemas()) == 0 {
		return x, nil
	}
	table := kafka.Partition{Topic: d.Names.SchemasTable()} // A replica's copy keeps no outlines.
	_, err := d.Cluster.ReadToEnd(ctx, table, 0, func(record *kafka.Record) {
		// An export doesn't say which devices have a schema without a tag, so that is fetched from NCMP again.
		if row, err := versioned.Unmarshal[schema.Stored](record.Value); err == nil && !bytes.HasPrefix(record.Key, []byte(schema.Untagged)) {
			x.Schemas[string(record.Key)] = row.Outline
		} else {
			delete(x.Schemas, string(record.Key))
		}
	})
	return x, err
}

// ReadExport decodes an export, and checks all of it, so that a broken file changes nothing.
func ReadExport(text []byte, names topics.Names) (x Export, err error) {
	var head struct{ Format int }
	if err := json.Unmarshal(text, &head); err != nil {
		return x, fmt.Errorf("it is not what `cmrelay export` prints: %w", err)
	} else if head.Format < 1 || head.Format > exportFormat {
		return x, fmt.Errorf(`its "format" is %d, and this release reads %d: give what "cmrelay export" prints`, head.Format, exportFormat)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields() // A misspelt grant must not become a wide one.
	if err := decoder.Decode(&x); err != nil {
		return x, err
	}
	for name, client := range x.Clients {
		if err := cmp.Or(CheckClientName(name, names), client.Check()); err != nil {
			return x, fmt.Errorf("the client %.80q: %w", name, err)
		}
	}
	for tag, outline := range x.Schemas {
		if _, err := schema.New(outline); err != nil || tag == "" {
			return x, fmt.Errorf("the schema %.80q: %w", tag, cmp.Or(err, errors.New("its tag is empty")))
		}
		// A schema that was fetched from NCMP has its devices' tag, however long, and its export must still import.
		if len(tag) > MaxTagBytes && !slices.ContainsFunc(x.Devices, func(d inventory.Public) bool { return d.ModuleSetTag == tag }) {
			return x, fmt.Errorf("the schema %.80q: its tag has more than %d bytes", tag, MaxTagBytes)
		}
	}
	for _, device := range x.Devices {
		if err := changeOf(device).Check(device.Handle); err != nil {
			return x, err
		}
	}
	for _, handle := range x.DataSync {
		if err := (inventory.Change{}).Check(handle); err != nil {
			return x, fmt.Errorf("dataSync: %w", err)
		}
	}
	seen := map[string]bool{}
	for _, s := range x.Subscriptions {
		if refusal := s.request(subscription.Create).Check(); refusal != nil {
			return x, fmt.Errorf("the subscription %.80q: %s", s.ID, refusal.Detail)
		} else if seen[s.ID] {
			return x, fmt.Errorf("the subscription %.80q is there twice", s.ID)
		}
		if seen[s.ID] = true; s.Job != nil && s.Job.DataSelector != nil { // The file may have been indented.
			s.Job.DataSelector, _ = json.Marshal(s.Job.DataSelector)
		}
	}
	return x, nil
}

func changeOf(d inventory.Public) inventory.Change {
	return inventory.Change{AlternateID: &d.AlternateID, ModuleSetTag: &d.ModuleSetTag, Plugin: &d.Plugin, Properties: &d.Properties}
}
