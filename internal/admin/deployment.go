// Package admin is what the commands and the pages ask of a deployment. It works through Kafka alone, and needs no replica.
package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/kafka/gokaclient"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// Deployment is one cmrelay on a cluster.
type Deployment struct {
	Cluster       *kafka.Cluster
	Names         topics.Names
	Subscriptions *routing.Subscriptions
	// Source says in the audit trail who makes the changes.
	Source string
	// Owner is set in a replica that has one, whose own devices it then reads without Kafka.
	Owner *device.Owner
}

// Open calls use with a deployment that has no Subscriptions. It also works before the first replica has run.
func Open(cfg settings.Config, use func(Deployment) error) error {
	cluster, err := kafka.Open(cfg.Connection)
	if err != nil {
		return err
	}
	defer cluster.Close()
	return use(Deployment{Cluster: cluster, Names: cfg.Names, Source: commandSource()})
}

// Connect is Open for a job that needs a replica to have run.
func Connect(ctx context.Context, cfg settings.Config, use func(Deployment) error) error {
	return Open(cfg, func(d Deployment) error {
		topic := d.Names.RegistryTable()
		found, err := d.Cluster.Describe(ctx, topic)
		if err != nil {
			return err
		} else if found[topic].Fault() == kafka.ReasonMissing {
			return fmt.Errorf("there is no topic %s: cmrelay has not run on this cluster with --group %s, or the topic was deleted", topic, d.Names.Group)
		}
		return use(d)
	})
}

// WithTables reads the followed tables to their ends, and calls use with them. It joins no group.
func WithTables(ctx context.Context, cfg settings.Config, use func(Deployment) error) error {
	return Connect(ctx, cfg, func(d Deployment) error {
		d.Subscriptions = routing.NewSubscriptions(cfg.ListKeys)
		if err := d.read(ctx, d.Subscriptions.Tables(d.Names)); err != nil {
			return err
		}
		return use(d)
	})
}

// ReadTables gives a copy of some of the followed tables, as they are now.
func (d Deployment) ReadTables(ctx context.Context, topics ...string) (*routing.Subscriptions, error) {
	read := routing.NewSubscriptions(path.ListKeys{})
	return read, d.read(ctx, read.Tables(d.Names).Only(topics...))
}

// read fills copies of tables up to their present ends.
func (d Deployment) read(ctx context.Context, followed follow.Tables) error {
	// A deployment that an earlier release runs lacks the newer tables.
	found, err := d.Cluster.Describe(ctx, d.Names.SchemasTable(), d.Names.DevicesTable(), d.Names.ClientsTable(), d.Names.RegistryTable())
	if err != nil {
		return err
	}
	followed = slices.DeleteFunc(followed, func(t follow.Table) bool { return found[t.Topic].Fault() == kafka.ReasonMissing })
	views, err := gokaclient.New(d.Cluster, slog.New(slog.DiscardHandler)).NewViews(followed)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	for _, view := range views {
		group.Go(func() error { return view.Run(ctx) })
	}
	err = followed.CatchUp(ctx, d.Cluster)
	stop()
	if failure := group.Wait(); err != nil {
		return errors.Join(failure, err)
	}
	return nil
}

// ReadSubscriptions gives the subscription tables as they are now.
func ReadSubscriptions(ctx context.Context, cfg settings.Config) (read *routing.Subscriptions, err error) {
	err = WithTables(ctx, cfg, func(d Deployment) error {
		read = d.Subscriptions
		return nil
	})
	return read, err
}

// ReadRegistry is ReadSubscriptions for a job that needs no device or route, which may take long to read.
func ReadRegistry(ctx context.Context, cfg settings.Config) (read *routing.Subscriptions, err error) {
	err = Connect(ctx, cfg, func(d Deployment) error {
		read, err = d.ReadTables(ctx, d.Names.RegistryTable(), d.Names.ClientsTable())
		return err
	})
	return read, err
}

// ReadSuspensions lists what all replicas hold, as of their last commits.
func ReadSuspensions(ctx context.Context, cfg settings.Config) (suspensions []delivery.Suspension, err error) {
	err = Connect(ctx, cfg, func(d Deployment) error {
		// The split topic exists only while splitting is on, so it tells which group forwards.
		found, err := d.Cluster.Describe(ctx, d.Names.Split())
		if err != nil {
			return err
		}
		group, _ := d.Names.Forwarder(found[d.Names.Split()].Partitions() > 0)
		suspensions, err = delivery.ReadSuspensions(ctx, d.Cluster, d.Names.Held(), group, d.Names.CacheGroup())
		return err
	})
	return suspensions, err
}

// within does a job with a timeout of its own.
func within(ctx context.Context, timeout time.Duration, job func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return job(ctx)
}

// inParts does a job for some items at a time, each time within the timeout.
func inParts[T any](ctx context.Context, items []T, timeout time.Duration, job func(context.Context, []T) error) error {
	const partSize = 10_000
	for part := range slices.Chunk(items, partSize) {
		if err := within(ctx, timeout, func(ctx context.Context) error { return job(ctx, part) }); err != nil {
			return err
		}
	}
	return nil
}
