package replica

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/tables"
)

var errMixedReleases = errors.New("replicas of an earlier release are running, and there are synced clients, whom only one release " +
	"at a time can serve: stop all of those replicas, and this one starts by itself")

// awaitEarlierRelease leaves synced clients to the replicas of an earlier release for as long as any of those runs the cache.
func (r *Replica) awaitEarlierRelease(ctx context.Context, cluster *kafka.Cluster) error {
	names, said := r.cfg.Names, false
	return kafka.Poll(ctx, func() (bool, error) {
		group, err := cluster.Group(ctx, names.CacheGroup())
		if err != nil || !group.Has(kafka.ClientID) {
			return true, nil //nolint:nilerr // The cache reports a group that it can't reach.
		}
		read, err := admin.Deployment{Cluster: cluster, Names: names}.ReadTables(ctx, names.RegistryTable())
		if err != nil || !read.Streams().AnySynced() {
			return true, err
		}
		if r.setProblem(errMixedReleases); !said {
			r.log.Error("not running", "error", errMixedReleases)
		}
		said = true
		return false, nil
	})
}

// inheritServed keeps the snapshots and replays that an earlier release has served from being served again.
func (active *running) inheritServed(ctx context.Context) (err error) {
	active.servedEarlier, err = device.ServedEarlier(ctx, active.env.Cluster, active.env.Names)
	active.env.Subscriptions.Streams().Inherit(active.servedEarlier)
	return err
}

// forgetServed has the registry drop those requests, after which the earlier release's table isn't needed any more. It
// waits until this replica has the registry, because one of that release would keep them.
func (active *running) forgetServed(ctx context.Context) {
	active.whileOwning(ctx, active.env.Names.RegistryGroup(), func(ctx context.Context) {
		askToTidy[tables.RegistryInput](ctx, active.env, active.env.Names.RegistryInput(), slices.Collect(maps.Keys(active.servedEarlier)))
	})
}
