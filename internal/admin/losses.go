package admin

import (
	"context"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/loss"
	"github.com/cmrelay/cmrelay/internal/settings"
)

// ReadLosses lists what the deployment has lost, whether or not a replica has noted it yet.
func ReadLosses(ctx context.Context, cfg settings.Config) (losses []loss.Loss, err error) {
	err = withLedger(ctx, cfg, func(ledger *loss.Ledger, cluster *kafka.Cluster) error {
		losses, err = ledger.All(ctx, cluster)
		return err
	})
	return losses, err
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
