// Package requester does what the programs around cmrelay do: it sends requests as a client, and events as a DMI plugin.
package requester

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/codecs/request"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

// Client writes to the subscription and source topics, and reads the response topic. Any goroutine may use it.
type Client struct {
	names    topics.Names
	producer *kgo.Client
	codecs   *kafka.Codecs
	replies  *replies
}

// New prepares a client.
func New(conn kafka.Connection, names topics.Names) (*Client, error) {
	// A broker's size limit counts compressed bytes, and lists of cm-handles compress well.
	codecs := new(kafka.Codecs)
	zstd, err := codecs.Compressor("zstd")
	if err != nil {
		return nil, err
	}
	producer, err := conn.Client(
		kgo.WithCompressor(zstd),
		kgo.ProducerBatchMaxBytes(request.MaxBytes+1<<20),
		kgo.ProducerLinger(0),
		// Wrong TLS settings show before the first write, so a connection that closes at once is a passing fault.
		kgo.AlwaysRetryEOF(),
		kgo.AllowIdempotentProduceCancellation(),
	)
	if err != nil {
		return nil, err
	}
	return &Client{names: names, producer: producer, codecs: codecs, replies: newReplies(conn, names.Response)}, nil
}

// Close ends the client's connections.
func (c *Client) Close() {
	c.producer.Close()
	c.replies.close()
}

// Ask sends a request and waits for the reply to that very request.
func (c *Client) Ask(ctx context.Context, asked subscription.Request) (reply subscription.Reply, err error) {
	if err := c.replies.start(ctx); err != nil {
		return reply, err
	}
	asked.EventID = uuid.NewString()
	headers, value, err := request.Encode(asked)
	if err != nil {
		return reply, err
	}
	answered, forget := c.replies.expect(&asked)
	defer forget()
	record := &kgo.Record{Topic: c.names.Subscription, Key: []byte(asked.ID), Headers: headers, Value: value}
	if err := c.produce(ctx, record); err != nil {
		return reply, err
	}
	select {
	case got := <-answered:
		reply, err = got.reply, got.err
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		err = fmt.Errorf("the request was sent, and takes effect when cmrelay reads it, but no reply came (is cmrelay running?): %w", err)
	}
	return reply, err
}

// Watch has a function told of every reply that the client reads, from its first request on, until stop is called.
func (c *Client) Watch(watcher Watcher) (stop func()) { return c.replies.watch(watcher) }

func (c *Client) produce(ctx context.Context, record *kgo.Record) error {
	err := c.codecs.Produce(ctx, c.producer, record).FirstErr()
	switch {
	case errors.Is(err, kerr.MessageTooLarge):
		return fmt.Errorf("%d bytes are too many for the topic %s, even compressed: send less at once, or raise its max.message.bytes", len(record.Value), record.Topic)
	case err != nil:
		return records.Explain(record.Topic, err)
	}
	return nil
}

// RefusedError says that cmrelay has refused a request.
type RefusedError struct {
	ID string
	subscription.Refusal
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("%s was refused (%s): %s", e.ID, e.Reason, e.Detail)
}
