package device

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// standbyInterval is how often a standby reads on, and so about how much is left for a takeover to read.
const standbyInterval = time.Second

// StandBy names the partitions whose rows the store is to keep up with, although others own them.
func (o *Owner) StandBy(partitions []int32) {
	r := &o.restorer
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.standby, partitions) {
		o.Log.Info("the cache stands by", "partitions", partitions)
	}
	r.standby, r.moved = partitions, time.Now()
}

func (r *restorer) standsBy() []int32 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.standby
}

// followStandby restores those partitions again and again.
func (o *Owner) followStandby(ctx context.Context) error {
	reader, err := o.Cluster.TableReader(kafka.Partition{Topic: o.Names.CacheTable()})
	if err != nil {
		return err
	}
	defer reader.Close()
	var told []int32
	for kafka.Sleep(ctx, standbyInterval) {
		_ = kafka.Retry(ctx, func() error {
			partitions, whole := o.restorer.standsBy(), true
			for _, number := range partitions {
				read, err := o.readAsStandby(ctx, reader.Of(number), number)
				if err != nil {
					return fmt.Errorf("partition %d: %w", number, err)
				}
				whole = whole && read
			}
			if whole && !slices.Equal(told, partitions) {
				o.Log.Info("the cache's standby has caught up", "partitions", partitions)
				told = partitions
			}
			return nil
		}, kafka.WarnOfRetry(o.Log, "the cache's standby falls behind"))
	}
	return nil
}

// readAsStandby reports whether it has reached the partition's end. It gives way to a takeover at once.
func (o *Owner) readAsStandby(ctx context.Context, reader *kafka.TableReader, number int32) (bool, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if !o.takeStandbyTurn(number, cancel) {
		return false, nil
	}
	defer o.restorer.turn.Unlock()
	_, err := o.readTable(ctx, reader, number, func(int64) {})
	if ctx.Err() != nil {
		return false, nil
	}
	return err == nil, err
}

// takeStandbyTurn fails for a partition that the worker still has, since only one of the two may write its rows.
func (o *Owner) takeStandbyTurn(number int32, interrupt func()) bool {
	o.mu.RLock()
	defer o.mu.RUnlock()
	r := &o.restorer
	r.mu.Lock()
	defer r.mu.Unlock()
	if o.partitions[number] != nil || r.restored[number] != nil || !slices.Contains(r.standby, number) || r.waiting > 0 || !r.turn.TryLock() {
		return false
	}
	r.interrupt = interrupt
	return true
}

// takeTurn interrupts a standby's reading, which may be long.
func (r *restorer) takeTurn() {
	r.mu.Lock()
	r.waiting++
	r.interrupt()
	r.mu.Unlock()
	r.turn.Lock()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting--
}
