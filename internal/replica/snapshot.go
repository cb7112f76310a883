package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/lovoo/goka"
	"golang.org/x/sync/errgroup"

	"github.com/cmrelay/cmrelay/internal/datacache"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/processor"
	"github.com/cmrelay/cmrelay/tables"
)

// Visit reads the subscription tables to their ends for a command, which may then use the cluster. It joins no group.
func Visit(ctx context.Context, cfg settings.Config, use func(processor.Env) error) error {
	cluster, err := openDeployment(ctx, cfg.Connection, cfg.Names)
	if err != nil {
		return err
	}
	defer cluster.Close()
	env := processor.Env{Cluster: cluster, Names: cfg.Names, Subscriptions: tables.NewSubscriptions(cfg.ListKeys)}
	views, err := tableViews(env)
	if err == nil {
		err = runUntil(ctx, env.AwaitSubscriptions, views...)
	}
	if err != nil {
		return err
	}
	return use(env)
}

// runUntil runs views until await returns.
func runUntil(ctx context.Context, await func(context.Context) error, views ...*goka.View) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	for _, view := range views {
		group.Go(func() error { return view.Run(ctx) })
	}
	err := await(ctx)
	stop()
	if failure := group.Wait(); err != nil {
		return errors.Join(failure, err)
	}
	return nil
}

// ReadSubscriptions gives the subscription tables as they are now.
func ReadSubscriptions(ctx context.Context, conn kafka.Connection, names topics.Names, keys path.ListKeys) (read *tables.Subscriptions, err error) {
	err = Visit(ctx, settings.Config{Connection: conn, Names: names, ListKeys: keys}, func(env processor.Env) error {
		read = env.Subscriptions
		return nil
	})
	return read, err
}

// ReadCache gives a cached node from the cache table itself, with no replica's help.
func ReadCache(ctx context.Context, cfg settings.Config, q datacache.Query) (node []byte, err error) {
	err = Visit(ctx, cfg, func(env processor.Env) error {
		if env.Subscriptions.DataSync([]byte(q.Handle)) == 0 {
			return datacache.ErrOff
		}
		device, err := datacache.NewCopy(env, cfg.ListKeys, os.TempDir(), q.Handle)
		if err != nil {
			return err
		}
		defer device.Table.Close()
		if err = runUntil(ctx, func(ctx context.Context) error { return env.AwaitCache(ctx, device.Table) }, device.View); err == nil {
			node, err = device.Read(q)
		}
		return err
	})
	return node, err
}

// ReadSuspensions lists what all replicas hold, as of their last commits.
func ReadSuspensions(ctx context.Context, conn kafka.Connection, names topics.Names) ([]kafka.Suspension, error) {
	cluster, err := openDeployment(ctx, conn, names)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	group, _, err := forwarderOf(ctx, cluster, names)
	if err != nil {
		return nil, err
	}
	return cluster.Suspensions(ctx, group, names.Held())
}

// forwarderOf finds the forwarder's group and input from the cluster alone: the split topic exists only while splitting is on.
func forwarderOf(ctx context.Context, cluster *kafka.Cluster, names topics.Names) (group, input string, err error) {
	found, err := cluster.Describe(ctx, names.Split())
	group, input = names.Forwarder(found[names.Split()].Partitions() > 0)
	return group, input, err
}

func openDeployment(ctx context.Context, conn kafka.Connection, names topics.Names) (*kafka.Cluster, error) {
	cluster, err := kafka.Open(conn, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	found, err := cluster.Describe(ctx, names.RegistryTable())
	if topic := found[names.RegistryTable()]; err == nil && topic.Fault() == kafka.ReasonMissing {
		err = fmt.Errorf("there is no topic %s: cmrelay has not run on this cluster with --group %s", names.RegistryTable(), names.Group)
	}
	if err != nil {
		cluster.Close()
		return nil, err
	}
	return cluster, nil
}
