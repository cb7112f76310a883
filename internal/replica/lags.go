package replica

import (
	"context"

	"github.com/cmrelay/cmrelay/internal/kafka/follow"
)

// TableLags asks the brokers how many offsets of each partition this replica's copies of tables have yet to read,
// by topic. It gives nothing if they don't answer.
func (r *Replica) TableLags(ctx context.Context) map[string]follow.Offsets {
	now := r.running.Load()
	if now == nil {
		return nil
	}
	all := now.followed
	ends, err := all.Ends(ctx, now.env.Cluster)
	if err != nil {
		return nil
	}
	lags := map[string]follow.Offsets{}
	for _, table := range all {
		for _, loaded := range table.Reached() {
			lags[table.Topic], ends = append(lags[table.Topic], max(0, ends[0]-loaded)), ends[1:]
		}
	}
	return lags
}
