// Package kafka connects to a cluster, and works with its topics, offsets and records. It knows no goka.
package kafka

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
)

const dialTimeout = 5 * time.Second

// Connection says how to reach a cluster. Every client of every command is made from one.
type Connection struct {
	Brokers  []string
	ClientID string
	TLS      func() *tls.Config // nil for plain text; it is asked for each connection
	SASL     sasl.Mechanism     // nil for none
	// Throttled, if set, is told of each delay that a broker imposes for a quota.
	Throttled ThrottleHook
	// Dial, if set, takes the place of TCP and of TLS.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// ThrottleHook is a kgo.Hook that is told how long a broker will make the next request wait.
type ThrottleHook func(delay time.Duration)

// OnBrokerThrottle implements kgo.HookBrokerThrottle.
func (h ThrottleHook) OnBrokerThrottle(_ kgo.BrokerMetadata, delay time.Duration, _ bool) { h(delay) }

// Client opens a client. It never asks a broker to create a topic.
func (c Connection) Client(opts ...kgo.Opt) (*kgo.Client, error) {
	base := []kgo.Opt{
		kgo.SeedBrokers(c.Brokers...),
		kgo.DialTimeout(dialTimeout),
		// New partitions and new leaders are noticed in seconds, not in franz-go's minutes.
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.MetadataMaxAge(5 * time.Second),
		kgo.DisableClientMetrics(),
	}
	if c.ClientID != "" {
		base = append(base, kgo.ClientID(c.ClientID))
	}
	if c.Throttled != nil {
		base = append(base, kgo.WithHooks(c.Throttled))
	}
	if c.Dial != nil {
		base = append(base, kgo.Dialer(c.Dial))
	} else if c.TLS != nil {
		base = append(base, kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}, Config: c.TLS()}
			return dialer.DialContext(ctx, network, address)
		}))
	}
	if c.SASL != nil {
		base = append(base, kgo.SASL(c.SASL))
	}
	client, err := kgo.NewClient(append(base, opts...)...)
	if err != nil {
		return nil, fmt.Errorf("set up a Kafka client: %w", err)
	}
	return client, nil
}
