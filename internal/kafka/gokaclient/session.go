package gokaclient

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/IBM/sarama"
	"github.com/lovoo/goka"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
)

// sessions shows goka the partitions of all of a group's workers as one sarama session, and starts
// a new one when they change. goka then reads its group table again: after a failed batch or a
// rebalance, the topic is the truth.
type sessions struct {
	group   *delivery.Group
	handler sarama.ConsumerGroupHandler

	mu      sync.RWMutex // held for reading while goka has a run
	current *session
}

// Prepared reports whether the session has the partitions that are owned now.
func (s *sessions) Prepared() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.current != nil && s.current.changes == s.group.Changes()
}

// Prepare starts a session for the partitions owned now. It returns once goka has recovered their tables.
func (s *sessions) Prepare(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	changes := s.group.Changes()
	if s.current != nil && s.current.changes == changes {
		return nil
	}
	if err := s.end(); err != nil {
		return err
	}
	next := &session{topic: s.group.Topic(), changes: changes, claims: map[int32]*claim{}}
	for _, p := range s.group.Partitions() {
		next.claims[p.Number] = &claim{
			partition: p, messages: make(chan *sarama.ConsumerMessage, 1), handled: make(chan struct{}, 1), stopped: make(chan struct{}),
		}
	}
	// The session outlives ctx, so that the batch in Handle can finish; recovery does not.
	next.ctx, next.cancel = context.WithCancel(context.WithValue(context.WithoutCancel(ctx), sessionKey{}, next))
	defer context.AfterFunc(ctx, next.cancel)()
	if err := errors.Join(s.handler.Setup(next), next.ctx.Err()); err != nil {
		next.cancel()
		return fmt.Errorf("recover: %w", errors.Join(err, s.handler.Cleanup(next)))
	}
	for _, c := range next.claims {
		go func() {
			defer close(c.stopped)
			_ = s.handler.ConsumeClaim(next, c) // fails only for a partition that Setup wasn't given
		}()
	}
	s.current = next
	return nil
}

func (s *sessions) end() error {
	old := s.current
	if old == nil {
		return nil
	}
	s.current = nil
	old.cancel()
	for _, c := range old.claims {
		<-c.stopped
	}
	return s.handler.Cleanup(old)
}

func (s *sessions) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.end()
}

// Handle gives goka a run, and waits until its callback has returned.
func (s *sessions) Handle(run *delivery.Run) error {
	if s.handTo(run) {
		return nil
	}
	first := run.Record()
	return errors.Join(fmt.Errorf("the processor failed at %s/%d offset %d", first.Topic, first.Partition, first.Offset), s.close())
}

func (s *sessions) handTo(run *delivery.Run) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.current == nil || s.current.claims[run.Record().Partition] == nil {
		return false
	}
	c := s.current.claims[run.Record().Partition]
	c.mu.Lock()
	defer c.mu.Unlock()
	c.run = run
	select {
	case c.messages <- message(run.Record()):
	case <-c.stopped:
	}
	select {
	case <-c.handled:
		return true
	case <-c.stopped:
		return false
	}
}

type sessionKey struct{}

type session struct {
	sarama.ConsumerGroupSession // nil: goka calls only the methods below

	topic   string
	changes int64
	claims  map[int32]*claim
	ctx     context.Context
	cancel  context.CancelFunc
}

func (s *session) Context() context.Context { return s.ctx }
func (s *session) GenerationID() int32      { return int32(s.changes) }

func (s *session) Claims() map[string][]int32 {
	return map[string][]int32{s.topic: slices.Sorted(maps.Keys(s.claims))}
}

// MarkOffset only says that the callback is done. Offsets are committed by whole batches.
func (s *session) MarkOffset(_ string, partition int32, _ int64, _ string) {
	s.claims[partition].handled <- struct{}{}
}

type claim struct {
	sarama.ConsumerGroupClaim // nil: goka calls only the methods below

	partition kafka.Partition
	mu        sync.Mutex
	run       *delivery.Run
	messages  chan *sarama.ConsumerMessage
	handled   chan struct{}
	stopped   chan struct{}
}

func (c *claim) Topic() string                            { return c.partition.Topic }
func (c *claim) Partition() int32                         { return c.partition.Number }
func (c *claim) InitialOffset() int64                     { return sarama.OffsetOldest }
func (c *claim) Messages() <-chan *sarama.ConsumerMessage { return c.messages }

// RunOf is the run behind a callback's message, which stands for the run's first record.
// The callback's processor must come from NewProcessor.
func RunOf(ctx goka.Context) *delivery.Run {
	return ctx.Context().Value(sessionKey{}).(*session).claims[ctx.Partition()].run
}
