package snapshots

import (
	"context"
	"fmt"
	"time"

	"github.com/cmrelay/cmrelay/internal/delivery"
	"github.com/cmrelay/cmrelay/internal/follow"
	"github.com/cmrelay/cmrelay/internal/kafka"
)

// poll asks until the answer is yes: at first often, and in the end once a second.
func poll(ctx context.Context, done func() (bool, error)) error {
	for wait := 5 * time.Millisecond; ; wait = min(wait+wait/4, time.Second) {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if !kafka.Sleep(ctx, wait) {
			return context.Cause(ctx)
		}
	}
}

// awaitGroup returns when a group has committed all that its input has now.
func (s *snapshotter) awaitGroup(ctx context.Context, group, input string) error {
	return s.awaitCopies(ctx, group, input, "", nil)
}

// awaitCopies is awaitGroup, and also waits for what is held for a topic.
func (s *snapshotter) awaitCopies(ctx context.Context, group, input, topic string, replays []delivery.Replay) error {
	found, err := s.Cluster.Describe(ctx, input)
	if err == nil {
		err = found[input].Err
	}
	var ends map[kafka.Partition]int64
	if err == nil {
		ends, err = s.Cluster.EndOffsets(ctx, kafka.PartitionsOf(input, found[input].Partitions())...)
	}
	if err == nil {
		err = poll(ctx, func() (bool, error) {
			return delivery.Reached(ctx, s.Cluster, group, s.Names.Held(), ends, topic, replays)
		})
	}
	if err != nil {
		return fmt.Errorf("wait for the group %s to read %s: %w", group, input, err)
	}
	return nil
}

// awaitForwarder returns when a topic has its copies of all that the source has now.
func (s *snapshotter) awaitForwarder(ctx context.Context, topic string, replays []delivery.Replay) error {
	if s.Split {
		if err := s.awaitGroup(ctx, s.Names.Group, s.Names.Source); err != nil {
			return err
		}
	}
	group, input := s.Names.Forwarder(s.Split)
	return s.awaitCopies(ctx, group, input, topic, replays)
}

// awaitCache returns when the store has all that the source has now.
func (s *snapshotter) awaitCache(ctx context.Context) error {
	if err := s.awaitForwarder(ctx, s.Names.CacheInput(), nil); err != nil {
		return err
	}
	if err := s.awaitGroup(ctx, s.Names.CacheGroup(), s.Names.CacheInput()); err != nil {
		return err
	}
	return s.catchUp(ctx)
}

func (s *snapshotter) catchUp(ctx context.Context) error {
	return append(follow.Tables{s.Store.Table(s.Names)}, s.followed...).CatchUp(ctx, s.Cluster)
}
