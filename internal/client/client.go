// Package client does what the programs around cmrelay do: it sends requests as a client, and events as a DMI plugin.
package client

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

// Client writes to the subscription and source topics, and reads the response topic. It serves one goroutine.
type Client struct {
	conn     kafka.Connection
	names    topics.Names
	producer *kgo.Client
	replies  *records.Reader // opened by the first request
}

// New prepares a client.
func New(conn kafka.Connection, names topics.Names) (*Client, error) {
	producer, err := conn.Client(
		// A broker's size limit counts compressed bytes, and lists of cm-handles compress well.
		kgo.ProducerBatchCompression(kgo.ZstdCompression()),
		kgo.ProducerBatchMaxBytes(request.MaxBytes+1<<20),
		kgo.ProducerLinger(0),
		kgo.AllowIdempotentProduceCancellation(),
	)
	if err != nil {
		return nil, err
	}
	return &Client{conn: conn, names: names, producer: producer}, nil
}

// Close ends the client's connections.
func (c *Client) Close() {
	c.producer.Close()
	if c.replies != nil {
		c.replies.Close()
	}
}

// Ask sends a request and waits for the reply to that very request.
func (c *Client) Ask(ctx context.Context, asked subscription.Request) (reply subscription.Reply, err error) {
	if c.replies == nil {
		if c.replies, err = records.Open(ctx, c.conn, c.names.Response, records.Range{OnlyNew: true, Follow: true}); err != nil {
			return reply, err
		}
	}
	asked.EventID = uuid.NewString()
	headers, value, err := request.Encode(asked)
	if err != nil {
		return reply, err
	}
	record := &kgo.Record{Topic: c.names.Subscription, Key: []byte(asked.ID), Headers: headers, Value: value}
	if err := c.produce(ctx, record); err != nil {
		return reply, err
	}
	return c.await(ctx, asked.EventID)
}

func (c *Client) await(ctx context.Context, eventID string) (subscription.Reply, error) {
	for {
		record, err := c.replies.Next(ctx)
		if err != nil {
			return subscription.Reply{}, fmt.Errorf("the request was sent, and takes effect when cmrelay reads it, but no reply came (is cmrelay running?): %w", err)
		}
		if reply, err := request.DecodeReply(record.Headers, record.Value); err == nil && reply.EventID == eventID {
			return reply, nil
		}
	}
}

func (c *Client) produce(ctx context.Context, record *kgo.Record) error {
	err := c.producer.ProduceSync(ctx, record).FirstErr()
	switch {
	case errors.Is(err, kerr.MessageTooLarge):
		return fmt.Errorf("%d bytes are too many for the topic %s, even compressed: send less at once, or raise its max.message.bytes", len(record.Value), record.Topic)
	case err != nil:
		return records.Explain(record.Topic, err)
	}
	return nil
}
