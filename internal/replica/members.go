package replica

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/loss"
)

const membersInterval = 2 * time.Second

// watchMembers warns of other consumers in --group that take events from cmrelay, or that it would leave without partitions.
// Neither shows as lag or as a failed request.
func (r *Replica) watchMembers(ctx context.Context, cluster *kafka.Cluster) {
	names := r.cfg.Names
	var notedForeign, saidForeign, saidForbidden []string
	for range every(ctx, membersInterval) {
		group, err := cluster.Group(ctx, names.Group)
		if err != nil || !group.Settled() { // The processors report brokers that are away.
			continue
		}
		foreign := group.Foreign(names.Source)
		if !slices.Equal(foreign, notedForeign) && r.noteForeign(ctx, cluster, notedForeign, foreign) == nil {
			notedForeign = foreign
		}
		switch {
		case slices.Equal(foreign, saidForeign):
		case len(foreign) > 0:
			r.log.Warn("another consumer reads the source in cmrelay's group, and no client gets what it takes: stop it, or give it another group",
				"members", foreign, "group", names.Group, "topic", names.Source)
		default:
			r.log.Info("no other consumer reads the source in cmrelay's group any more", "group", names.Group)
		}
		saidForeign = foreign
		r.foreign.Store(int64(len(foreign)))

		forbidden, err := cluster.ForbiddenTopics(ctx, group)
		if err != nil || slices.Equal(forbidden, saidForbidden) {
			continue
		}
		if saidForbidden = forbidden; len(forbidden) > 0 {
			r.log.Warn("other members of the group get no partitions while cmrelay leads it: allow Describe on their topics, then restart a replica",
				"topics", forbidden, "group", names.Group)
		}
	}
}

// noteForeign notes a loss when other consumers come, and again when they go, because only a load or a resync from then
// on has all that they took.
func (r *Replica) noteForeign(ctx context.Context, cluster *kafka.Cluster, before, now []string) error {
	takenBy := strings.Join(slices.Compact(slices.Sorted(slices.Values(slices.Concat(before, now)))), ", ")
	note := loss.Loss{Kind: loss.OffsetsReset, At: time.Now(), Topic: r.cfg.Names.Source, TakenBy: takenBy}
	return cluster.Write(ctx, note.Record(r.cfg.Names))
}
