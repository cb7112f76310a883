package kafka

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
)

// usualReplicas is how many let a topic take safe writes while one broker is down.
const usualReplicas = 3

// Replicas is a topic's replication factor. It goes by the partition with the fewest, since one that is being moved has more.
func Replicas(topic kadm.TopicDetail) int {
	var counts []int
	for _, p := range topic.Partitions {
		counts = append(counts, len(p.Replicas))
	}
	if len(counts) == 0 {
		return 0
	}
	return slices.Min(counts)
}

// Replicated gives the topic the source's replication, or the brokers' default if that is more. It creates nothing.
func (t OwnTopic) Replicated(ctx context.Context, admin *kadm.Client, source string) (OwnTopic, error) {
	metadata, err := admin.Metadata(ctx, source)
	if _, forbidden := errors.AsType[*kadm.AuthError](err); forbidden {
		metadata, err = admin.BrokerMetadata(ctx)
	}
	if err != nil {
		return t, err
	}
	brokers := len(metadata.Brokers)
	if t.Replicas = Replicas(metadata.Topics[source]); t.Replicas == 0 { // The source is yet to come, or this user may not see it.
		t.Replicas = min(usualReplicas, brokers)
	}
	// The brokers' defaults can be read without a right on the cluster only from what a new topic would get. If they
	// refuse this one, AllowedConfig says why.
	answers, _ := admin.ValidateCreateTopics(ctx, t.Partitions, -1, TopicConfig{"cleanup.policy": t.Policy()}.pointers(), t.Name)
	defaults := answers[t.Name]
	inSync := defaults.Configs["min.insync.replicas"]
	needed, _ := strconv.Atoi(inSync.MaybeValue())
	if t.Replicas = max(t.Replicas, int(defaults.ReplicationFactor)); needed > 1 {
		t.Replicas = max(t.Replicas, min(needed+1, brokers))
	}
	// With Kafka's default of 1, a leader that is alone for a moment acknowledges what only its own disk has.
	if t.Replicas >= usualReplicas && needed < 2 {
		t.InSync = 2
	}
	return t, nil
}
