package faults

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
	"github.com/cmrelay/cmrelay/internal/admin/diagnose"
)

func createReplicated(t *testing.T, d *harness.Deployment, replicas int16, topics ...string) {
	t.Helper()
	created, err := d.Cluster.Admin.CreateTopics(harness.Context(t), 2, replicas, nil, topics...)
	harness.Check(t, errors.Join(err, created.Error()))
	awaitReplicas(t, d, int(replicas), topics...)
}

// awaitReplicas waits until each partition of some topics has so many replicas, all in sync.
func awaitReplicas(t *testing.T, d *harness.Deployment, want int, topics ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		found, err := d.Cluster.Admin.ListTopicsWithInternal(harness.Context(t), topics...)
		found.EachPartition(func(p kadm.PartitionDetail) {
			if len(p.Replicas) != want || len(p.ISR) != want {
				err = fmt.Errorf("%s/%d has the replicas %v with %v in sync, want %d", p.Topic, p.Partition, p.Replicas, p.ISR, want)
			}
		})
		return errors.Join(err, found.Error())
	})
}

func TestOurTopicsAreReplicatedAsTheSourceIs(t *testing.T) {
	t.Parallel()
	d := harness.DeployBare(t, harness.OwnCluster(t, harness.Options{Nodes: 5})) // Its default is always 3.
	steps.MustRun(t, d, "client", "set", "A", "--allow-target=*")
	steps.AwaitTopicConfig(t, d, d.Group+"-audit", "min.insync.replicas", "2")
	createReplicated(t, d, 4, d.Source, d.Common, d.Requests, d.Responses)
	harness.Check(t, d.Start().Stop(harness.Context(t)))
	awaitReplicas(t, d, 4, d.Group+"-registry-table", d.Group+"-cache-table")

	result := steps.CommandSays(t, d, 1, "doctor -o json", "it has 3 replicas, and the source has 4", "kafka-reassign-partitions.sh")
	var findings []diagnose.Finding
	harness.Check(t, json.Unmarshal([]byte(result.Stdout), &findings))
	moved := map[string]int{}
	for _, f := range findings {
		if f.Reassignment != nil {
			for _, p := range f.Reassignment.Partitions {
				moved[strings.TrimPrefix(p.Topic, d.Group)] += len(p.Replicas)
			}
		}
	}
	if !maps.Equal(moved, map[string]int{"-audit": 4, "-clients-table": 4}) {
		t.Errorf("the reassignment places these numbers of replicas: %v", moved)
	}
}

// One deployment is new, and one has its topics from the last release until doctor's reassignment mends them.
func TestNothingIsLostWithAnyOneBrokersDisk(t *testing.T) {
	if !harness.Real() {
		t.Skip("the embedded broker has no disks")
	}
	t.Parallel()
	released, err := harness.Released(harness.LastRelease)
	if err != nil {
		t.Skip(err)
	}
	kafkasDefaults := map[string]string{"default.replication.factor": "1", "min.insync.replicas": "1"}
	cluster := harness.OwnCluster(t, harness.Options{Real: true, Nodes: 3, Heap: "256m", Properties: kafkasDefaults})
	fresh, old := harness.DeployBare(t, cluster), harness.DeployBare(t, cluster)
	current, both := old.Binary, []*harness.Deployment{fresh, old}
	old.Binary = released
	steps.MustRun(t, fresh, "client", "set", "B", "--allow-target=*") // A command makes topics before there is a source.
	var replicas []*harness.Replica
	for _, d := range both {
		createReplicated(t, d, 3, d.Source, d.Common, d.Requests, d.Responses, d.Topic("A"))
		d.Flags = []string{"--exactly-once", "--session-timeout=20s", "--concurrency=1"}
		replicas = append(replicas, d.Start())
		d.Subscribe("A-1", []string{"CH-1"})
		steps.LoadDevice(t, d, "CH-1", `{"loaded":true}`)
	}
	harness.Check(t, replicas[1].Stop(harness.Context(t)))
	old.Binary = current
	result := steps.CommandSays(t, old, 1, "doctor", "it has 1 replica, and the source has 3")
	file := filepath.Join(t.TempDir(), "reassignment.json")
	harness.Check(t, os.WriteFile(file, []byte(regexp.MustCompile(`(?m)^\{"version".*`).FindString(result.Stdout)), 0o600))
	tool, err := harness.Java(harness.Context(t), append(harness.QuickJVM(), "org.apache.kafka.tools.reassign.ReassignPartitionsCommand",
		"--bootstrap-server", cluster.Direct[0], "--reassignment-json-file", file, "--execute")...)
	harness.Check(t, err)
	steps.RunTool(t, tool, "")
	replicas[1] = old.Start()
	awaitReplicas(t, old, 3)
	steps.CommandSays(t, old, 0, "doctor")

	sent := 0
	send := func() {
		for _, d := range both {
			d.Publish(harness.Event("CH-1", sent, harness.Edit("merge", fmt.Sprint("/leaf", sent), "1")))
		}
		sent++
	}
	for broker := range 3 {
		send()
		cluster.KillBroker(broker)
		harness.Check(t, cluster.ReplaceDisk(harness.Context(t), broker))
		send()
		for _, d := range both {
			d.Await(d.Topic("A"), sent)
		}
		harness.Check(t, cluster.RestartBroker(harness.Context(t), broker))
		awaitReplicas(t, old, 3)
	}

	// No disk has what was written first, and a new replica knows only what Kafka has.
	for i, d := range both {
		harness.Check(t, replicas[i].Stop(harness.Context(t)))
		d.Start()
	}
	send()
	for _, d := range both {
		steps.WantIDs(t, "A", d.Await(d.Topic("A"), sent), steps.IDRange(0, sent)...)
		steps.DrainCache(t, d)
		want := []string{"loaded"}
		for id := range sent {
			want = append(want, fmt.Sprint("leaf", id))
		}
		steps.CommandSays(t, d, 0, "cache get CH-1", want...)
		if losses := lossesOf(t, d); len(losses) > 0 {
			t.Errorf("status has the losses %+v", losses)
		}
	}
}
