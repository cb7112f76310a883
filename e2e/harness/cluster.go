// Package harness runs the built cmrelay binary against Kafka brokers on loopback.
//
// Cluster, Process and Replica return errors, and serve benchmarks and fault runs too.
// Deployment is the layer for tests: it fails the test instead.
package harness

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Options describe a cluster. The zero value is one embedded broker.
type Options struct {
	Real       bool              // Apache Kafka in place of kfake
	Nodes      int               // 1 if zero
	Properties map[string]string // broker settings, on top of the harness's own
	Security   *Security         // nil for plain text
	// OnDisk makes kfake keep its records in files, as CutPower needs.
	OnDisk bool
	// Advertise is told where a node listens for cmrelay, and returns the address of a proxy in front of it.
	Advertise func(node int, listener string) string

	// The rest is for Apache Kafka alone.
	FullJIT bool   // compile as in production: slower to start, faster to run
	Heap    string // "512m" if empty
}

// Cluster is a running Kafka cluster that checks ACLs. Anonymous users may do all that Forbid has not denied.
type Cluster struct {
	Brokers []string       // for cmrelay: secured or proxied, if the options say so
	Direct  []string       // for the harness's own clients; on kfake the same as Brokers
	Fake    *kfake.Cluster // nil on Apache Kafka
	Admin   *kadm.Client

	login        []kgo.Opt
	nodes        []*node
	dir          string
	fakeSettings []kfake.Opt
	brief        bool // it ends with one test, so that test needn't delete its topics

	accepted sync.Map // the connections of a secured kfake
}

// Start starts a cluster and waits until it answers.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	opts.Nodes = max(opts.Nodes, 1)
	if opts.Advertise == nil {
		opts.Advertise = func(_ int, listener string) string { return listener }
	}
	c := &Cluster{}
	start := c.startEmbedded
	if opts.Real {
		start = c.startApache
	}
	if err := start(ctx, opts); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Attach uses a cluster that Start has started in another process. Close leaves it running.
func Attach(brokers ...string) (*Cluster, error) {
	c := &Cluster{Brokers: brokers, Direct: brokers}
	return c, c.connect()
}

func (c *Cluster) connect() error {
	client, err := c.Client()
	if err != nil {
		return err
	}
	c.Admin = kadm.NewClient(client)
	return nil
}

// Real tells Apache Kafka from the embedded broker.
func (c *Cluster) Real() bool { return c.Fake == nil }

// Client opens a client with every right. It places keys as Java does, and doesn't compress.
func (c *Cluster) Client(opts ...kgo.Opt) (*kgo.Client, error) {
	all := []kgo.Opt{
		kgo.SeedBrokers(c.Direct...),
		kgo.MetadataMinAge(20 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
		kgo.UnknownTopicRetries(-1),
		kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.DisableClientMetrics(),
	}
	all = append(all, c.login...)
	return kgo.NewClient(append(all, opts...)...)
}

// Close stops the cluster and deletes its data.
func (c *Cluster) Close() {
	if c.Admin != nil {
		c.Admin.Close()
	}
	if c.Fake != nil {
		c.Fake.Close()
	}
	c.stopApache()
}

// CreateTopics creates topics with the default replication, and waits until their partitions have leaders.
func (c *Cluster) CreateTopics(ctx context.Context, partitions int, configs map[string]string, topics ...string) error {
	settings := map[string]*string{}
	for name, value := range configs {
		settings[name] = &value
	}
	created, err := c.Admin.CreateTopics(ctx, int32(partitions), -1, settings, topics...)
	if err == nil {
		err = created.Error()
	}
	if err != nil {
		return fmt.Errorf("create %v: %w", topics, err)
	}
	return Until(ctx, func() error {
		ends, err := c.Admin.ListEndOffsets(ctx, topics...)
		return errors.Join(err, ends.Error())
	})
}

// DeleteTopics deletes topics, and waits until a broker no longer lists them.
func (c *Cluster) DeleteTopics(ctx context.Context, topics ...string) error {
	deleted, err := c.Admin.DeleteTopics(ctx, topics...)
	if err == nil {
		err = deleted.Error()
	}
	if err != nil {
		return fmt.Errorf("delete %v: %w", topics, err)
	}
	return Until(ctx, func() error {
		listed, err := c.Admin.ListTopics(ctx, topics...)
		for _, topic := range topics {
			if listed.Has(topic) {
				return fmt.Errorf("%s is still listed", topic)
			}
		}
		return err
	})
}

// Until calls check until it returns nil. When ctx ends first, it returns the last complaint.
func Until(ctx context.Context, check func() error) error {
	var complaint error
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil || errors.Is(err, ErrExited) {
			return err
		}
		if complaint == nil || ctx.Err() == nil {
			complaint = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting: %w", complaint)
		case <-time.After(pause):
		}
	}
}
