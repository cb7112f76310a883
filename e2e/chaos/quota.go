package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// bytesPerEvent is about what cmrelay writes for one event of the load, to all topics together.
const bytesPerEvent = 2000

// quota lets the brokers take only a part of what cmrelay writes at this many events a second.
func (b *brokers) quota(rate int) fault {
	return fault{"producer quota", func(ctx context.Context, rng random) error {
		percent := 25 + rng.IntN(35)
		limit := rate * bytesPerEvent / brokerCount * percent / 100
		b.faultLog.note("each broker takes %d bytes a second from cmrelay", limit)
		if err := b.alterQuota(ctx, kadm.AlterClientQuotaOp{Value: float64(limit)}); err != nil {
			return err
		}
		pause(ctx, rng.between(4*time.Second, 12*time.Second))
		return b.alterQuota(ctx, kadm.AlterClientQuotaOp{Remove: true})
	}}
}

func (b *brokers) alterQuota(ctx context.Context, op kadm.AlterClientQuotaOp) error {
	op.Key = "producer_byte_rate"
	entry := kadm.AlterClientQuotaEntry{
		Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: new("cmrelay")}}, Ops: []kadm.AlterClientQuotaOp{op},
	}
	return retry(ctx, func(ctx context.Context) error {
		altered, err := b.Admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{entry})
		if err != nil {
			return err
		}
		return altered[0].Err
	})
}
