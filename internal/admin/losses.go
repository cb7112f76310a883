package admin

import (
	"cmp"
	"context"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/loss"
	"github.com/cmrelay/cmrelay/internal/settings"
)

// ReadLosses lists what the deployment has lost, whether or not a replica has noted it yet.
func ReadLosses(ctx context.Context, cfg settings.Config) (losses []loss.Loss, err error) {
	err = withLedger(ctx, cfg, func(ledger *loss.Ledger, cluster *kafka.Cluster) error {
		truncations, truncationsErr := ledger.UnnotedTruncations(ctx, cluster)
		losses, err = ledger.All(ctx, cluster)
		losses = append(truncations, losses...)
		return cmp.Or(err, truncationsErr)
	})
	return losses, err
}

// RecentLosses is for a replica that is asked every few seconds. It leaves out the truncations that it has yet to note.
type RecentLosses struct {
	Losses []loss.Loss
	ledger *loss.Ledger
	began  time.Time
}

// Update reads only what is new in the ledger, which has many checkpoints. It starts afresh once a minute, in case that
// topic was made again. r must not be updated twice.
func (r RecentLosses) Update(ctx context.Context, cfg settings.Config) (RecentLosses, error) {
	r.Losses = nil
	err := Open(cfg, func(d Deployment) (err error) {
		if time.Since(r.began) > time.Minute || r.ledger.Update(ctx, d.Cluster) != nil {
			if r.ledger, err = loss.Read(ctx, cfg.Connection, cfg.Names); err != nil {
				r.began = time.Time{}
				return err
			}
			r.began = time.Now()
		}
		r.Losses, err = r.ledger.All(ctx, d.Cluster)
		return err
	})
	return r, err
}

// ClearLosses removes the notes of losses, once an operator has dealt with them.
func ClearLosses(ctx context.Context, cfg settings.Config) error {
	return withLedger(ctx, cfg, func(ledger *loss.Ledger, cluster *kafka.Cluster) error { return ledger.Clear(ctx, cluster) })
}

func withLedger(ctx context.Context, cfg settings.Config, use func(*loss.Ledger, *kafka.Cluster) error) error {
	ledger, err := loss.Read(ctx, cfg.Connection, cfg.Names)
	if err != nil {
		return err
	}
	return Open(cfg, func(d Deployment) error { return use(ledger, d.Cluster) })
}
