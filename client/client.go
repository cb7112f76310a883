// Package client subscribes to cmrelay, reads a client's topic, and keeps a live copy of the devices' data.
//
// Most programs need only a [Mirror]: it subscribes, applies the snapshots and changes, and asks for a resync after a
// gap. [Client.Read] gives the records themselves, to a program that keeps its own state or none.
package client

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/subscription/requester"
)

// Config says where cmrelay is. Only Brokers is required.
type Config struct {
	// Brokers are Kafka's addresses, as host:port.
	Brokers []string
	// TLS is nil for plain text, and SASL for no login.
	TLS  *tls.Config
	SASL sasl.Mechanism
	// Credentials is another way to give TLS or SASL: from files that may change, and with OAuth.
	Credentials Credentials
	// KafkaClientID is the name by which the brokers' logs and quotas know the program.
	KafkaClientID string

	// RequestTopic and ResponseTopic default to "subscription" and "subscription-response".
	RequestTopic, ResponseTopic string
	// ClientTopic defaults to "cm-events-{client}". A client's name takes the place of {client}, if that is there.
	ClientTopic string

	// Logger hears of the faults from which the client recovers by itself. It defaults to [slog.Default].
	Logger *slog.Logger
}

// Client talks to one cmrelay deployment. Any goroutine may use it.
type Client struct {
	conn     kafka.Connection
	names    topics.Names
	log      *slog.Logger
	requests *requester.Client
}

// New prepares a client. It connects when it is first used.
func New(cfg Config) (*Client, error) {
	if len(cfg.Brokers) == 0 {
		return nil, errors.New("there are no brokers: set Config.Brokers")
	}
	for _, broker := range cfg.Brokers {
		if broker == "" || strings.Contains(broker, ",") {
			return nil, fmt.Errorf("the broker %q is not valid: give each as one host:port", broker)
		}
	}
	c := &Client{
		conn: kafka.Connection{Brokers: cfg.Brokers, ClientID: cfg.KafkaClientID},
		names: topics.Names{
			Subscription: cmp.Or(cfg.RequestTopic, "subscription"),
			Response:     cmp.Or(cfg.ResponseTopic, "subscription-response"),
			Client:       cmp.Or(cfg.ClientTopic, "cm-events-{client}"),
		},
		log: cmp.Or(cfg.Logger, slog.Default()),
	}
	err := secure(&c.conn, cfg, c.log)
	if err != nil {
		return nil, err
	}
	if c.requests, err = requester.New(c.conn, c.names); err != nil {
		return nil, err
	}
	return c, nil
}

// Close ends the client's connections. Stop its mirrors first. Its subscriptions stay.
func (c *Client) Close() { c.requests.Close() }
