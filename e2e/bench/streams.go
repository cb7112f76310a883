package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/device"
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

// streams starts the Kafka Streams peer. Of cmrelay's flags it knows exactlyOnceFlag. docs/performance.md gives the reasons for its settings.
func streams(flags ...string) launcher {
	return func(_ context.Context, b *bench, fixture *loadtest.Fixture) (*instance, error) {
		classpath, err := streamsClasspath()
		if err != nil {
			return nil, err
		}
		guarantee, prefix := "at_least_once", streamsPrefix(fixture)
		if slices.Contains(flags, exactlyOnceFlag) {
			guarantee = "exactly_once_v2"
		}
		args := []string{
			"-Xmx512m", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classpath, "peer.Main",
			"peer.source=" + fixture.Names.Source, "peer.common=" + fixture.Names.Common, "peer.dead-letters=" + prefix + "dead-letters",
			"peer.subscriptions=" + prefix + "subscriptions", "peer.routes=" + prefix + "routes", "bootstrap.servers=" + b.cluster.Brokers[0],
			"processing.guarantee=" + guarantee, "num.stream.threads=2", "enable.metrics.push=false",
			"consumer.isolation.level=read_committed", "consumer.session.timeout.ms=10000", "consumer.heartbeat.interval.ms=500",
			"producer.acks=all", "producer.compression.type=none", "producer.linger.ms=5", "producer.batch.size=131072",
			"producer.buffer.memory=67108864",
		}
		if fixture.Workload.IsSynced() { // Both modes go on from the same stores.
			args = append(args, "application.id="+prefix+"synced", "state.dir="+b.folder(fixture.Prefix()),
				"peer.loads="+prefix+"loads", fmt.Sprint("peer.partitions=", device.DefaultPartitions),
				"rocksdb.config.setter=peer.Rocks", "statestore.cache.max.bytes=33554432")
		} else {
			args = append(args, "application.id="+prefix+guarantee, "state.dir="+filepath.Join(b.folder(fixture.Prefix()), rand.Text()))
		}
		return startLogging(exec.Command("java", args...), "state RUNNING")
	}
}

func streamsPrefix(fixture *loadtest.Fixture) string { return fixture.Prefix() + "streams-" }

// fillStreams loads the synced workload's devices, which gives the clients their snapshots.
func fillStreams(ctx context.Context, s *trialRun) error {
	start, before, written := time.Now(), s.cpu(), kgo.AbortingFirstErrPromise(s.producer)
	handles := s.fixture.Workload.Handles()
	for i, handle := range handles {
		s.producer.Produce(ctx, &kgo.Record{Topic: streamsPrefix(s.fixture) + "loads", Key: []byte(handle), Value: s.fixture.Workload.Tree(i)}, written.Promise())
	}
	if err := written.Err(); err != nil {
		return err
	}
	_, err := s.run.Verify(ctx)
	s.note("%d devices and their snapshots took %.0f s, with %.0f s of CPU.", len(handles), time.Since(start).Seconds(), (s.cpu() - before).Seconds())
	return err
}

// writeStreamsTables gives Kafka Streams the workload's subscriptions as finished, compacted tables.
func (b *bench) writeStreamsTables(ctx context.Context, fixture *loadtest.Fixture) error {
	if _, err := streamsClasspath(); err != nil {
		return err
	}
	prefix := streamsPrefix(fixture)
	if err := errors.Join(b.cluster.CreateTopics(ctx, 1, nil, prefix+"subscriptions", prefix+"routes", prefix+"dead-letters"),
		b.cluster.CreateTopics(ctx, device.DefaultPartitions, nil, prefix+"loads")); err != nil {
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
	client, err := b.cluster.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	return client.ProduceSync(ctx, records...).FirstErr()
}
