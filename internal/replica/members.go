package replica

import (
	"context"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/loss"
)

const membersInterval = 2 * time.Second

// watchMembers warns of other consumers in --group that take events from cmrelay, or that it would leave without partitions.
// Neither shows as lag or as a failed request.
func (r *Replica) watchMembers(ctx context.Context, cluster *kafka.Cluster) {
	names, ledger := r.cfg.Names, loss.NewLedger(r.cfg.Names)
	var saidForeign, saidForbidden []string
	for range every(ctx, membersInterval) {
		unread := ledger.Update(ctx, cluster) // It comes first, so that an older look at the group never ends a note.
		group, err := cluster.Group(ctx, names.Group)
		if err != nil || !group.Settled() { // The processors report brokers that are away.
			continue
		}
		foreign := group.Foreign(names.Source)
		if unread == nil {
			_ = ledger.NoteForeign(ctx, cluster, foreign) // It is tried again.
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
