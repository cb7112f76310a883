package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"golang.org/x/sync/errgroup"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/topics"
	"github.com/cmrelay/cmrelay/internal/yangpath"
	"github.com/cmrelay/cmrelay/processor"
	"github.com/cmrelay/cmrelay/tables"
)

// ReadSubscriptions reads the tables to their ends, for a command. It joins no group and writes nothing.
func ReadSubscriptions(ctx context.Context, conn kafka.Connection, names topics.Names, keys yangpath.ListKeys) (*tables.Subscriptions, error) {
	cluster, err := openDeployment(ctx, conn, names)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	env := processor.Env{Cluster: cluster, Names: names, Subscriptions: tables.NewSubscriptions(keys)}
	views, err := tableViews(env)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	for _, view := range views {
		group.Go(func() error { return view.Run(ctx) })
	}
	err = env.AwaitSubscriptions(ctx)
	stop()
	if failure := group.Wait(); err != nil {
		return nil, errors.Join(failure, err)
	}
	return env.Subscriptions, nil
}

// ReadSuspensions lists what all replicas hold, as of their last commits.
func ReadSuspensions(ctx context.Context, conn kafka.Connection, names topics.Names) ([]kafka.Suspension, error) {
	cluster, err := openDeployment(ctx, conn, names)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	group, _, err := ForwarderOf(ctx, cluster, names)
	if err != nil {
		return nil, err
	}
	return cluster.Suspensions(ctx, group, names.Held())
}

// ForwarderOf finds the forwarder's group and input from the cluster alone: the split topic exists only while splitting is on.
func ForwarderOf(ctx context.Context, cluster *kafka.Cluster, names topics.Names) (group, input string, err error) {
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
