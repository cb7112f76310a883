package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// ClientID is the client id of every release. It tells cmrelay's members of a group from others.
const ClientID = "cmrelay"

// OwnerClientID is that of the members of the cache's group. An earlier release, whose cache had no owners, used ClientID there.
const OwnerClientID = ClientID + "-cache"

// Group is what a broker says of a consumer group. One that doesn't exist has no members.
type Group struct {
	State   string
	Members []Member
}

// Member is one consumer in a group.
type Member struct {
	clientID, host string
	instanceID     *string
	topics         []string
	assigned       kadm.TopicsSet
}

// DescribeGroup asks who is in a group, under either of Kafka's group protocols.
func DescribeGroup(ctx context.Context, admin *kadm.Client, name string) (Group, error) {
	groups, err := admin.DescribeGroups(ctx, name)
	if err = cmp.Or(err, groups[name].Err); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return Group{}, fmt.Errorf("describe the group %s: %w", name, err)
	}
	group := Group{State: groups[name].State}
	if len(groups[name].Members) == 0 {
		return describeConsumerGroup(ctx, admin, name, group)
	}
	for _, m := range groups[name].Members {
		member := Member{clientID: m.ClientID, host: m.ClientHost, instanceID: m.InstanceID}
		if joined, ok := m.Join.AsConsumer(); ok {
			member.topics = joined.Topics
		}
		if assigned, ok := m.Assigned.AsConsumer(); ok {
			for _, topic := range assigned.Topics {
				member.assigned.Add(topic.Topic, topic.Partitions...)
			}
		}
		group.Members = append(group.Members, member)
	}
	return group, nil
}

// describeConsumerGroup is for a group that a member with group.protocol=consumer has joined, whose members DescribeGroups leaves out.
func describeConsumerGroup(ctx context.Context, admin *kadm.Client, name string, empty Group) (Group, error) {
	groups, err := admin.DescribeConsumerGroups(ctx, name)
	if err = cmp.Or(err, groups[name].Err); errors.Is(err, kerr.TopicAuthorizationFailed) {
		return Group{}, fmt.Errorf("describe the group %s, whose members read a topic that this user may not describe: %w", name, err)
	} else if err != nil {
		return empty, ctx.Err() // It is no such group, or the brokers are older than Kafka 4.
	}
	group := Group{State: groups[name].State}
	for _, m := range groups[name].Members {
		// A member that subscribed by a pattern lists no topics.
		topics := slices.Concat(m.SubscribedTopics, m.Assignment.Topics())
		group.Members = append(group.Members, Member{m.ClientID, m.ClientHost, m.InstanceID, topics, m.Assignment})
	}
	return group, nil
}

// Settled is false in a rebalance of the classic protocol, when the broker doesn't tell what members read.
func (g Group) Settled() bool { return !strings.HasSuffix(g.State, "Rebalance") }

// Has reports whether any member has a client id.
func (g Group) Has(clientID string) bool {
	return slices.ContainsFunc(g.Members, func(m Member) bool { return m.clientID == clientID })
}

// Readers lists the members that have subscribed to a topic.
func (g Group) Readers(topic string) []Member {
	return slices.DeleteFunc(slices.Clone(g.Members), func(m Member) bool { return !slices.Contains(m.topics, topic) })
}

// Foreign names the readers of a topic that are not cmrelay.
func (g Group) Foreign(topic string) (names []string) {
	for _, m := range g.Readers(topic) {
		if m.clientID != ClientID && m.clientID != OwnerClientID {
			names = append(names, fmt.Sprintf("%s at %s", cmp.Or(m.clientID, "a consumer"), strings.TrimPrefix(m.host, "/")))
		}
	}
	slices.Sort(names)
	return names
}

// Owners gives the instance id, or else the host, of the member that has each partition of a topic.
func (g Group) Owners(topic string) map[int32]string {
	owners := map[int32]string{}
	for _, m := range g.Members {
		for partition := range m.assigned[topic] {
			owners[partition] = *cmp.Or(m.instanceID, &m.host)
		}
	}
	return owners
}

// ForbiddenTopics lists the topics that other consumers in the group read, and this client may not describe. As the
// group's leader, it can't assign their partitions.
func (g Group) ForbiddenTopics(ctx context.Context, client *kgo.Client) ([]string, error) {
	var names []string
	for _, m := range g.Members {
		if m.clientID != ClientID && m.clientID != OwnerClientID {
			names = append(names, m.topics...)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	found, err := describe(ctx, client, names...)
	return slices.DeleteFunc(names, func(name string) bool { return !errors.Is(found[name].Err, kerr.TopicAuthorizationFailed) }), err
}
