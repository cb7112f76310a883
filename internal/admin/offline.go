package admin

import (
	"errors"
	"fmt"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables"
)

// Offline gives the tables that a new deployment would have after these create requests and this import, with no cluster.
func Offline(cfg settings.Config, requests []subscription.Request, imported map[string]inventory.Change) (*routing.Subscriptions, error) {
	all := routing.NewSubscriptions(cfg.ListKeys)
	followed := all.Tables(cfg.Names)
	registry, routes := map[string]tables.Registration{}, map[string]tables.Routes{}
	for i, request := range requests {
		row, serial := registry[request.ID], int64(i+1)
		outcome := row.Apply(tables.RegistryInput{Request: &request, Position: tables.Position{Offset: serial}}, serial, time.Time{}, noChecks{})
		if refusal := outcome.Reply.Refusal; refusal != nil {
			return nil, fmt.Errorf("subscription %q: %s", request.ID, refusal.Detail)
		}
		registry[request.ID] = row
		for handle, change := range outcome.Changes {
			routes[handle], _ = routes[handle].Apply(change, serial)
		}
	}
	devices := map[string]inventory.Device{}
	for handle, change := range imported {
		change.Written = 1
		devices[handle] = inventory.Device{}.Apply(change)
	}
	return all, errors.Join(fill(followed, cfg.Names.RegistryTable(), registry), fill(followed, cfg.Names.RoutesTable(), routes),
		fill(followed, cfg.Names.DevicesTable(), devices))
}

// fill stores rows as if they had been read from a table's topic.
func fill[T any](followed follow.Tables, topic string, rows map[string]T) error {
	store, err := followed.Storage(topic, 0)
	for key, row := range rows {
		var value []byte
		if err == nil {
			value, err = versioned.Marshal(row)
		}
		if err == nil {
			err = store.Set(key, value)
		}
	}
	return err
}

// noChecks takes every client's topic to be there.
type noChecks struct{}

func (noChecks) Client(string) *subscription.Refusal               { return nil }
func (noChecks) Create(subscription.Request) *subscription.Refusal { return nil }
