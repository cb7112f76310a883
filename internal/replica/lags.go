package replica

import (
	"context"
)

// TableLags asks the brokers how many offsets this replica's copies of tables have yet to read, by topic. It gives
// nothing if they don't answer.
func (r *Replica) TableLags(ctx context.Context) map[string]int64 {
	active := r.running.Load()
	if active == nil {
		return nil
	}
	ends, err := active.followed.Ends(ctx, active.env.Cluster)
	if err != nil {
		return nil
	}
	lags := map[string]int64{}
	for i, table := range active.followed {
		lags[table.Topic] = max(0, ends[i]-table.Reached())
	}
	return lags
}
