package gokaclient

import (
	"context"
	"errors"
	"log/slog"

	"github.com/IBM/sarama"
)

// consumerGroup is what goka reads its input with.
type consumerGroup struct {
	sarama.ConsumerGroup // nil: goka calls only the methods below

	sessions sessions
	log      *slog.Logger
}

// Consume returns only when ctx ends. After a rebalance or a fault, goka would sleep or stop.
func (c *consumerGroup) Consume(ctx context.Context, _ []string, handler sarama.ConsumerGroupHandler) error {
	c.sessions.handler = handler
	c.sessions.group.Run(ctx, &c.sessions)
	if err := c.sessions.close(); err != nil && !errors.Is(err, context.Canceled) {
		c.log.Warn("stopping", "group", c.sessions.group.Name(), "error", err)
	}
	return nil
}

// Errors has nothing to tell goka, because the delivery loop retries after every fault.
func (c *consumerGroup) Errors() <-chan error { return nil }

// Close has nothing left to close once Consume has returned.
func (c *consumerGroup) Close() error { return nil }
