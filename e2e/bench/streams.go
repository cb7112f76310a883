package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/loadtest"
)

var streamsClasspath = sync.OnceValues(func() (string, error) {
	root, err := harness.Root()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "e2e", "streams")
	if out, err := exec.Command("mvn", "-B", "-q", "-f", dir).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the Kafka Streams peer: %w\n%s", err, out)
	}
	return filepath.Join(dir, "target", "classes") + ":" + filepath.Join(dir, "target", "dependency", "*"), nil
})

// streams starts the Kafka Streams forwarder that cmrelay is compared with. docs/performance.md gives the reasons for its settings.
func streams(exactlyOnce bool) launcher {
	return func(_ context.Context, b *bench, fixture *loadtest.Fixture) (*instance, error) {
		classpath, err := streamsClasspath()
		if err != nil {
			return nil, err
		}
		state, err := os.MkdirTemp(b.scratch, "streams")
		if err != nil {
			return nil, err
		}
		guarantee, prefix := "at_least_once", fixture.Prefix()+"streams-"
		if exactlyOnce {
			guarantee = "exactly_once_v2"
		}
		return startLogging(exec.Command("java", "-Xmx512m", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
			"-cp", classpath, "peer.Main",
			"peer.source="+fixture.Names.Source, "peer.common="+fixture.Names.Common, "peer.dead-letters="+prefix+"dead-letters",
			"peer.subscriptions="+prefix+"subscriptions", "peer.routes="+prefix+"routes",
			"application.id="+prefix+guarantee, "bootstrap.servers="+b.cluster.Brokers[0], "state.dir="+state,
			"processing.guarantee="+guarantee, "num.stream.threads=2", "enable.metrics.push=false",
			"consumer.isolation.level=read_committed", "consumer.session.timeout.ms=10000", "consumer.heartbeat.interval.ms=500",
			"producer.acks=all", "producer.compression.type=none", "producer.linger.ms=5", "producer.batch.size=131072",
			"producer.buffer.memory=67108864",
		), "state RUNNING")
	}
}

// writeStreamsTables gives Kafka Streams the workload's subscriptions as finished, compacted tables.
func writeStreamsTables(ctx context.Context, cluster *harness.Cluster, fixture *loadtest.Fixture) error {
	if _, err := streamsClasspath(); err != nil {
		return err
	}
	prefix := fixture.Prefix() + "streams-"
	if err := cluster.CreateTopics(ctx, 1, nil, prefix+"subscriptions", prefix+"routes", prefix+"dead-letters"); err != nil {
		return err
	}
	var records []*kgo.Record
	rows := map[string][]string{}
	for _, s := range fixture.Workload.Subscriptions() {
		value, _ := json.Marshal(struct {
			Topic   string   `json:"topic"`
			Filters []string `json:"filters"`
		}{fixture.Names.ClientTopic(s.Client), s.Filters})
		records = append(records, &kgo.Record{Topic: prefix + "subscriptions", Key: []byte(s.ID), Value: value})
		for _, handle := range s.Targets {
			rows[handle] = append(rows[handle], s.ID)
		}
	}
	for handle, ids := range rows {
		value, _ := json.Marshal(ids)
		records = append(records, &kgo.Record{Topic: prefix + "routes", Key: []byte(handle), Value: value})
	}
	client, err := cluster.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	return client.ProduceSync(ctx, records...).FirstErr()
}
