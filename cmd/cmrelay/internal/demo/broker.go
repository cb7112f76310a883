// Package demo shows cmrelay at work on an embedded broker.
package demo

import (
	"context"
	"fmt"
	"net"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
)

const (
	clusterID  = "cmrelay-demo"
	partitions = 3
	// The broker keeps everything in memory, so a demo left running must forget.
	retentionBytes = "8388608"
)

// Listen takes a loopback port, or any free one if that is taken.
func Listen(port int) (net.Listener, error) {
	if listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port)); err == nil {
		return listener, nil
	}
	return net.Listen("tcp", "127.0.0.1:0")
}

// StartBroker starts the embedded broker, with the topics that an operator would have made.
func StartBroker(listener net.Listener, names topics.Names) (*kfake.Cluster, error) {
	broker, err := kfake.NewCluster(
		kfake.NumBrokers(1),
		kfake.ClusterID(clusterID),
		kfake.ListenFn(func(string, string) (net.Listener, error) { return listener, nil }),
		kfake.BrokerConfigs(map[string]string{"log.cleaner.backoff.ms": "60000"}),
	)
	if err != nil {
		return nil, fmt.Errorf("start the embedded broker: %w", err)
	}
	// C has a topic and no subscription, for the user to try.
	for _, topic := range append(names.Given(), names.Lifecycle, names.ClientTopic("A"), names.ClientTopic("B"), names.ClientTopic("C"),
		names.ClientTopic(planner), names.ClientTopic(assurance), names.ClientTopic(field)) {
		count := int32(partitions)
		if topic == names.Subscription || topic == names.Response {
			count = 1 // so that requests sent without a key keep their order
		}
		if err := broker.CreateTopic(topic, count, map[string]string{"retention.bytes": retentionBytes}); err != nil {
			broker.Close()
			return nil, records.Explain(topic, err)
		}
	}
	return broker, nil
}

// Break deletes a topic on a demo's broker.
func Break(ctx context.Context, conn kafka.Connection, topic string) error {
	return administer(ctx, conn, topic, func(admin *kadm.Client) error {
		_, err := admin.DeleteTopic(ctx, topic)
		return err
	})
}

// Mend creates a topic on a demo's broker.
func Mend(ctx context.Context, conn kafka.Connection, topic string) error {
	return administer(ctx, conn, topic, func(admin *kadm.Client) error {
		_, err := admin.CreateTopic(ctx, partitions, -1, map[string]*string{"retention.bytes": new(retentionBytes)}, topic)
		return err
	})
}

// administer changes no cluster but a demo's: a real one may well be listening on the usual port.
func administer(ctx context.Context, conn kafka.Connection, topic string, change func(*kadm.Client) error) error {
	client, err := conn.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	cluster, err := admin.BrokerMetadata(ctx)
	if err != nil {
		return fmt.Errorf("ask the broker who it is: %w", err)
	}
	if cluster.Cluster != clusterID {
		return fmt.Errorf("%s is not a demo's broker, so nothing was changed: give --brokers the address that the demo printed", conn.Brokers[0])
	}
	if err := change(admin); err != nil {
		return records.Explain(topic, err)
	}
	return nil
}
