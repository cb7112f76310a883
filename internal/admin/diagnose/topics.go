package diagnose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/routing"
)

// need is what cmrelay wants of a topic.
type need struct {
	topic      string
	operations []kadm.ACLOperation
	remedy     string          // if it is missing
	own        *kafka.OwnTopic // nil for another's
}

func (d *doctor) checkTopics(ctx context.Context) error {
	names := d.cfg.Names
	given := func(topic, flag string, op kadm.ACLOperation) need {
		return need{topic: topic, operations: []kadm.ACLOperation{op}, remedy: "create it, or correct " + flag}
	}
	needs := []need{
		given(names.Source, "--source-topic", kadm.OpRead),
		given(names.Subscription, "--subscription-topic", kadm.OpRead),
		given(names.Response, "--response-topic", kadm.OpWrite),
	}
	if names.Common != "" {
		needs = append(needs, given(names.Common, "--common-topic", kadm.OpWrite))
	}
	partitions := int32(cmp.Or(d.partitions(ctx, names.CacheTable()), d.partitions(ctx, names.CacheInput()), d.cfg.CachePartitions, device.DefaultPartitions))
	if chosen := d.cfg.CachePartitions; chosen > 0 && chosen != int(partitions) {
		detail, remedy := device.OtherPartitions(names, partitions, chosen)
		d.report("cache", Warning, detail, remedy)
	}
	own := append(names.Own(), device.Topics(names, partitions)...)
	if d.cfg.TellPlugins != "" {
		needs = append(needs, given(names.PluginRequest, "--plugin-request-topic", kadm.OpWrite), given(names.PluginResponse, "--plugin-response-topic", kadm.OpRead))
		own = append(own, names.OwnPlugins()...)
	}
	if d.cfg.NCMP.URL != "" {
		own = append(own, names.OwnNCMPReads())
	}
	if d.cfg.SplitPartitions > 0 || d.exists(ctx, names.Split()) {
		split := names.OwnSplit(max(1, d.cfg.SplitPartitions))
		// A replica gives the safe steps to other partitions. Kafka's default retention stands in for the source's.
		split.Exact, split.Retention = false, 7*24*time.Hour
		own = append(own, split)
	}
	for _, topic := range own {
		needs = append(needs, need{topic: topic.Name, operations: []kadm.ACLOperation{kadm.OpRead, kadm.OpWrite, kadm.OpDescribeConfigs}, own: &topic})
	}
	source, _ := d.admin.ListTopics(ctx, names.Source) // judge tells what is wrong with it.
	d.sourceReplicas = kafka.Replicas(source[names.Source])
	findings, err := d.judge(ctx, needs)
	d.findings = append(d.findings, findings...)
	d.checkOtherReplication(ctx, needs)
	d.reportReassignment()
	return err
}

// tablesReadable goes by checkTopics' findings. Reading a table that has a fault may fail or never end, and later checks must still run.
func (d *doctor) tablesReadable(ctx context.Context) bool {
	names := d.cfg.Names
	faulty := slices.ContainsFunc(routing.NewSubscriptions(d.cfg.ListKeys).Tables(names), func(table follow.Table) bool {
		return slices.ContainsFunc(d.findings, func(f Finding) bool { return f.Subject == "topic "+table.Topic && f.Verdict == Fault })
	})
	return !faulty && d.exists(ctx, names.RegistryTable()) && d.exists(ctx, names.RoutesTable())
}

// checkClients reports only the clients' topics that have something wrong, as there may be thousands.
func (d *doctor) checkClients(ctx context.Context) error {
	names := d.cfg.Names
	if !d.tablesReadable(ctx) {
		return nil
	}
	subscriptions, err := admin.ReadSubscriptions(ctx, d.cfg)
	if err != nil {
		return err
	}
	d.checkInventory(subscriptions)
	d.cacheInUse, d.cached = subscriptions.NeedsCache(), subscriptions.Synced()
	var needs []need
	for _, client := range slices.Sorted(slices.Values(subscriptions.Clients())) {
		needs = append(needs, need{
			topic: names.ClientTopic(client), operations: []kadm.ACLOperation{kadm.OpWrite},
			remedy: "create it, and the events held for " + client + " will follow; or delete that client's subscriptions",
		})
	}
	written := len(needs)
	if names.ClientRequest != "" {
		for _, client := range subscriptions.RegisteredClients() {
			remedy := "create it, so that " + client + " can make its own requests"
			needs = append(needs, need{topic: names.ClientRequestTopic(client), operations: []kadm.ACLOperation{kadm.OpRead}, remedy: remedy},
				need{topic: names.ClientResponseTopic(client), operations: []kadm.ACLOperation{kadm.OpWrite}, remedy: remedy})
			written++
		}
	}
	findings, err := d.judge(ctx, needs)
	findings = slices.DeleteFunc(findings, func(f Finding) bool { return f.Verdict == OK })
	if d.findings = append(d.findings, findings...); len(findings) == 0 && err == nil {
		d.report("clients", OK, count(written, "topic")+" can be written to", "")
	}
	return err
}

func (d *doctor) judge(ctx context.Context, needs []need) (findings []Finding, err error) {
	if len(needs) == 0 { // or the broker would describe every topic
		return nil, nil
	}
	var names []string
	for _, n := range needs {
		names = append(names, n.topic)
	}
	// Halved on an error, because kadm lets one forbidden topic fail the whole request.
	metadata, err := d.admin.Metadata(kadm.WithAuthorizedOps(ctx), names...)
	if _, forbidden := errors.AsType[*kadm.AuthError](err); forbidden && len(needs) > 1 {
		first, err1 := d.judge(ctx, needs[:len(needs)/2])
		second, err2 := d.judge(ctx, needs[len(needs)/2:])
		return append(first, second...), cmp.Or(err1, err2)
	} else if forbidden {
		metadata.Topics = kadm.TopicDetails{names[0]: {Err: kerr.TopicAuthorizationFailed}}
	} else if err != nil {
		return nil, fmt.Errorf("ask the brokers about topics: %w", err)
	}
	// A replica needs no right to read the configuration of others' topics.
	configs, err := d.admin.DescribeTopicConfigs(ctx, slices.DeleteFunc(names, func(name string) bool {
		topic := metadata.Topics[name]
		return topic.Err != nil || lacking(topic.AuthorizedOperations, kadm.OpDescribeConfigs) != ""
	})...)
	if err != nil {
		return nil, fmt.Errorf("read the topics' configuration: %w", err)
	}
	for _, n := range needs {
		config, _ := configs.On(n.topic, nil)
		f := Finding{Subject: "topic " + n.topic}
		f.Verdict, f.Detail, f.Remedy = d.judgeTopic(ctx, n, metadata.Topics[n.topic], config)
		findings = append(findings, f)
	}
	return findings, ctx.Err()
}

func (d *doctor) judgeTopic(ctx context.Context, n need, topic kadm.TopicDetail, config kadm.ResourceConfig) (verdict Verdict, detail, remedy string) {
	policy := setting(config, "cleanup.policy")
	missing := errors.Is(topic.Err, kerr.UnknownTopicOrPartition)
	denied := lacking(topic.AuthorizedOperations, n.operations...)
	if errors.Is(topic.Err, kerr.TopicAuthorizationFailed) {
		denied = operations(n.operations)
	}
	size := count(len(topic.Partitions), "partition")
	switch {
	case missing && n.own != nil:
		return d.judgeCreation(ctx, *n.own)
	case missing:
		return Fault, "it does not exist", n.remedy
	case denied != "":
		return Fault, "this user lacks " + denied, "add an ACL that allows " + denied + " on it, and remove any that denies it"
	case topic.Err != nil:
		return Fault, topic.Err.Error(), "look in the brokers' logs"
	case slices.ContainsFunc(topic.Partitions.Sorted(), func(p kadm.PartitionDetail) bool { return p.Leader < 0 }):
		return Fault, "a partition has no leader", "bring back a broker that holds it"
	case n.own == nil && strings.Contains(policy, "compact"):
		return Warning, "it is compacted, so a record may be dropped before it is read", "set its cleanup.policy to delete"
	case n.own == nil:
		return OK, size, ""
	case n.own.Exact && len(topic.Partitions) != int(n.own.Partitions):
		return Fault, fmt.Sprintf("it has %s, and must have %d", size, n.own.Partitions), "delete it, and cmrelay makes it again"
	}
	if wanted := n.own.Policy(); policy != wanted {
		return Fault, fmt.Sprintf("its cleanup.policy is %q, which would lose data", policy), "set its cleanup.policy to " + wanted
	}
	copies, why, how := d.judgeReplication(topic, config)
	verdict, detail, remedy = d.judgeConfig(ctx, *n.own, config)
	switch {
	case verdict == OK && copies == OK:
		return OK, size + ", cleanup.policy " + policy + detail, ""
	case verdict == OK:
		return copies, why, how
	case copies == OK:
		return verdict, detail, remedy
	case copies == Fault:
		verdict = Fault
	}
	return verdict, detail + "; " + why, strings.TrimSuffix(remedy+"; "+how, "; ")
}

func (d *doctor) judgeCreation(ctx context.Context, topic kafka.OwnTopic) (verdict Verdict, detail, remedy string) {
	var allowed kafka.TopicConfig
	topic, err := topic.Replicated(ctx, d.admin, d.cfg.Names.Source)
	if err == nil {
		allowed, err = topic.AllowedConfig(ctx, d.admin)
	}
	switch {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return Fault, "it does not exist, and this user may not create it", "allow Create on topics with the prefix " + d.cfg.Names.Group + "-"
	case err != nil:
		return Fault, "it does not exist, and can't be created: " + err.Error(), "check that all brokers are up, and their default.replication.factor and topic policy"
	}
	return OK, "cmrelay will create it" + refusedSettings(topic.Config(), allowed), ""
}
