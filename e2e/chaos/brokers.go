package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

const brokerCount = 3

// brokers is the Kafka cluster. All deployments of a run share it, and so they share its faults.
type brokers struct {
	*harness.Cluster
	client   *kgo.Client
	network  *network
	faultLog faultLog
	logs     logFolder
	// allInSync is held for writing from a broker's kill until every partition's ISR is complete again.
	allInSync sync.RWMutex
}

func startBrokers(ctx context.Context, logs logFolder) (*brokers, error) {
	b := &brokers{logs: logs}
	b.network = newNetwork(&b.faultLog)
	var err error
	b.Cluster, err = harness.Start(ctx, harness.Options{
		Real: true, Nodes: brokerCount, Advertise: b.network.add,
		Properties: map[string]string{
			"broker.session.timeout.ms":    "3000",
			"broker.heartbeat.interval.ms": "500",
			// Without this, leaders would gather on the broker that has lived longest.
			"leader.imbalance.check.interval.seconds": "20",
			"log.cleaner.backoff.ms":                  "5000",
			"num.io.threads":                          "4",
			"num.network.threads":                     "2",
			"replica.fetch.backoff.ms":                "200",
			// With the default of 11, a new quota would punish the ten seconds before it, long after it is lifted.
			"quota.window.num": "3",
		},
	})
	if err != nil {
		return nil, err
	}
	if b.client, err = b.Client(); err == nil {
		err = b.network.start()
	}
	if err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

func (b *brokers) close() {
	for node := range brokerCount {
		b.saveLog(node)
	}
	b.logs.add("cluster-faults.log", b.faultLog.lines.String())
	b.network.close()
	if b.client != nil {
		b.client.Close()
	}
	b.Close()
}

func (b *brokers) saveLog(node int) {
	if process := b.Broker(node); process != nil {
		b.logs.add(fmt.Sprintf("broker-%d.log", node), process.Log())
	}
}

func (b *brokers) injectFaults(ctx context.Context, seed uint64, rate int, flowing func() bool) error {
	var workers errgroup.Group
	workers.Go(func() error {
		return b.faultLog.injectFaults(ctx, newRandom(seed, "network"), 15*time.Second, flowing, b.network.faults()...)
	})
	workers.Go(func() error {
		return b.faultLog.injectFaults(ctx, newRandom(seed, "brokers"), 45*time.Second, flowing, fault{"broker killed", b.kill})
	})
	workers.Go(func() error {
		return b.faultLog.injectFaults(ctx, newRandom(seed, "quota"), 40*time.Second, flowing, b.quota(rate))
	})
	return workers.Wait()
}

func (b *brokers) kill(ctx context.Context, rng random) error {
	b.allInSync.Lock()
	defer b.allInSync.Unlock()
	node := rng.IntN(brokerCount)
	b.faultLog.note("broker %d is killed", node)
	b.saveLog(node)
	b.KillBroker(node)
	pause(ctx, rng.between(time.Second, 6*time.Second))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), harness.Patience)
	defer cancel()
	if err := b.RestartBroker(ctx, node); err != nil {
		return err
	}
	return b.awaitMetadata(ctx, nil, inSync)
}

func inSync(topic kmsg.MetadataResponseTopic) error {
	for _, p := range topic.Partitions {
		if len(p.ISR) < brokerCount {
			return fmt.Errorf("partition %d is in sync only on %v", p.Partition, p.ISR)
		}
	}
	return nil
}

// awaitMetadata waits until each broker's metadata for a topic passes a test. A nil topic means every topic.
func (b *brokers) awaitMetadata(ctx context.Context, topic *string, test func(kmsg.MetadataResponseTopic) error) error {
	return retry(ctx, func(ctx context.Context) error {
		for node := range brokerCount {
			req := kmsg.NewPtrMetadataRequest()
			if topic != nil {
				req.Topics, req.IncludeTopicAuthorizedOperations = []kmsg.MetadataRequestTopic{{Topic: topic}}, true
			}
			resp, err := req.RequestWith(ctx, b.client.Broker(node))
			if err != nil {
				return errors.Join(err, b.Broker(node).Alive())
			}
			for _, t := range resp.Topics {
				if err := test(t); err != nil {
					return fmt.Errorf("broker %d, topic %s: %w", node, *t.Topic, err)
				}
			}
		}
		return nil
	})
}
