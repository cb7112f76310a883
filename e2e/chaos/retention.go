package main

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// retentionFaults delete source records that no replica has forwarded. For that, all replicas are halted in one of three ways.
func (d *deployment) retentionFaults() []fault {
	halted := func(halt func(context.Context, func() error) error) fault {
		return d.replicas.exclusive(fault{"source expired unread", func(ctx context.Context, rng random) error {
			return halt(ctx, func() error {
				pause(ctx, rng.between(time.Second, 3*time.Second))
				return d.deleteRecords(ctx, rng)
			})
		}})
	}
	return []fault{
		halted(d.replicas.whileFrozen), halted(d.replicas.whileEnded(syscall.SIGTERM)), halted(d.replicas.whileEnded(syscall.SIGKILL)),
	}
}

// forbidAndExpire deletes source records past a forbidden topic's cursors. The replicas run, so it races with their live fetches too.
func (c *clientTopic) forbidAndExpire(ctx context.Context, rng random) error {
	return c.outage(ctx, rng, func(*outage) error {
		if err := c.deny(ctx); err != nil {
			return err
		}
		pause(ctx, rng.between(2*time.Second, 4*time.Second))
		return c.deleteSourceRecords(ctx, rng)
	}, c.permit)
}

// deleteRecords does what retention does, to half of the source's partitions. It stops where the run's own reader is,
// so that the checker knows every event that is deleted.
func (d *deployment) deleteRecords(ctx context.Context, rng random) error {
	d.deleting.Lock()
	defer d.deleting.Unlock()
	var committed kadm.OffsetResponses
	err := retry(ctx, func(ctx context.Context) (err error) {
		committed, err = d.brokers.Admin.FetchOffsets(ctx, d.group())
		return errors.Join(err, committed.Error())
	})
	if err != nil {
		return err
	}
	var starts kadm.Offsets
	for _, n := range rng.Perm(sourcePartitions)[:sourcePartitions/2] {
		partition := int32(n)
		offset, ok := committed.Lookup(d.source(), partition)
		if !ok || offset.At < 0 {
			continue // a group that has committed nothing can't know what it missed
		}
		r := retention{partition: partition, start: d.sourceReader.position(partition), committed: offset.At, at: time.Now()}
		d.recorder.locked(func() { d.recorder.retentions = append(d.recorder.retentions, r) })
		d.faultLog.note("source %d is deleted up to offset %d, with %d committed", partition, r.start, r.committed)
		starts.AddOffset(d.source(), partition, r.start, -1)
	}
	return retry(ctx, func(ctx context.Context) error {
		deleted, err := d.brokers.Admin.DeleteRecords(ctx, starts)
		return errors.Join(err, deleted.Error())
	})
}
