package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// Reassignment is a file for kafka-reassign-partitions.sh.
type Reassignment struct {
	Version    int         `json:"version"`
	Partitions []placement `json:"partitions"`
}

type placement struct {
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	Replicas  []int32 `json:"replicas"`
}

// judgeReplication judges one of cmrelay's topics, and adds it to the reassignment if it has too few replicas.
func (d *doctor) judgeReplication(topic kadm.TopicDetail, config kadm.ResourceConfig) (verdict Verdict, detail, remedy string) {
	replicas := kafka.Replicas(topic)
	inSync, _ := strconv.Atoi(setting(config, "min.insync.replicas"))
	has := "it has " + count(replicas, "replica")
	switch {
	case replicas < d.sourceReplicas:
		d.place(topic)
		return Fault, fmt.Sprintf("%s, and the source has %d", has, d.sourceReplicas), ""
	case replicas < inSync:
		return Fault, fmt.Sprintf("%s, and its min.insync.replicas is %d", has, inSync), "reassign it to more brokers, or lower that setting"
	case len(d.brokers) == 1:
	case replicas == 1:
		return Warning, "it has one replica, so one broker's loss stops cmrelay", "reassign the source to more brokers, and run doctor again"
	case replicas == inSync:
		return Warning, has + " that must all be in sync, so one broker's loss stops cmrelay", "reassign it to more brokers, or lower its min.insync.replicas"
	case replicas > 2 && inSync == 1:
		return Warning, "its min.insync.replicas is 1, so a write may be on one disk alone", "set min.insync.replicas=2 on it"
	}
	return OK, "", ""
}

// checkOtherReplication is for the topics that a command, an earlier release or other settings have made.
func (d *doctor) checkOtherReplication(ctx context.Context, judged []need) {
	others := slices.DeleteFunc(d.cfg.Names.OwnNames(), func(name string) bool {
		return slices.ContainsFunc(judged, func(n need) bool { return n.topic == name })
	})
	found, _ := d.admin.ListTopics(ctx, others...) // The judged topics have the same rights.
	for _, topic := range found.Sorted() {
		if topic.Err != nil {
			continue
		}
		if verdict, detail, remedy := d.judgeReplication(topic, kadm.ResourceConfig{}); verdict == Fault {
			d.report("topic "+topic.Topic, verdict, detail, remedy)
		}
	}
}

// place keeps each partition's replicas, so that no leader moves, and adds brokers in other racks first and then in turn.
func (d *doctor) place(topic kadm.TopicDetail) {
	racks, placed := map[int32]string{}, map[int32]int{}
	for _, broker := range d.brokers {
		racks[broker.NodeID] = *cmp.Or(broker.Rack, new(""))
	}
	for _, p := range d.placements {
		for _, broker := range p.Replicas {
			placed[broker]++
		}
	}
	for _, p := range topic.Partitions.Sorted() {
		replicas := slices.Clone(p.Replicas)
		sharing := func(broker int32) int {
			return len(slices.DeleteFunc(slices.Clone(replicas), func(other int32) bool { return racks[other] != racks[broker] }))
		}
		free := slices.DeleteFunc(slices.Sorted(maps.Keys(racks)), func(broker int32) bool { return slices.Contains(replicas, broker) })
		for len(replicas) < d.sourceReplicas && len(free) > 0 {
			slices.SortStableFunc(free, func(a, b int32) int { return cmp.Or(sharing(a)-sharing(b), placed[a]-placed[b]) })
			placed[free[0]]++
			replicas, free = append(replicas, free[0]), free[1:]
		}
		d.placements = append(d.placements, placement{topic.Topic, p.Partition, replicas})
	}
}

func (d *doctor) reportReassignment() {
	if len(d.placements) == 0 {
		return
	}
	f := Finding{Subject: "replication", Verdict: Fault, Detail: "losing one broker's disk may lose what cmrelay keeps, although the source would survive it"}
	if len(d.brokers) < d.sourceReplicas {
		f.Remedy = "bring back the brokers that are down, and run doctor again"
	} else {
		f.Reassignment = &Reassignment{Version: 1, Partitions: d.placements}
		f.Remedy = "save the reassignment below as reassignment.json, and run kafka-reassign-partitions.sh --bootstrap-server " +
			d.cfg.Connection.Brokers[0] + " --reassignment-json-file reassignment.json --execute"
	}
	d.findings = append(d.findings, f)
}
