// Package kafkatest gives package tests an embedded broker on a network in memory. Inside synctest.Test, its
// timeouts and those of its clients take no real time. Such a test must not use zstd, whose finalizers close channels
// from outside the test.
package kafkatest

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// Broker is a cluster of one broker, and the ways to reach it.
type Broker struct {
	Fake    *kfake.Cluster
	Conn    kafka.Connection
	Cluster *kafka.Cluster
}

// Start starts a broker that ends with the test.
func Start(t testing.TB, opts ...kfake.Opt) Broker {
	t.Helper()
	network := new(kfake.VirtualNetwork)
	fake, err := kfake.NewCluster(append(opts, kfake.Ports(9092), kfake.ListenFn(network.Listen))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(fake.Close)
	conn := kafka.Connection{Brokers: fake.ListenAddrs(), Dial: network.DialContext}
	cluster, err := kafka.Open(conn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	return Broker{fake, conn, cluster}
}
