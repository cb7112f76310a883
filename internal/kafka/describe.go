package kafka

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Topic is what a broker says of a topic.
type Topic struct {
	ID      [16]byte // changes when the topic is deleted and made again
	Err     error    // why it can't be seen
	leaders []int32
	epochs  []int32 // of the leaders
	// These are set when the broker says that this principal may not write, and may not read.
	readOnly, unreadable bool
}

// Partitions is the topic's number of partitions.
func (t Topic) Partitions() int { return len(t.leaders) }

// HexID is the ID as it is stored. It is empty for a topic that can't be seen.
func (t Topic) HexID() string {
	if t.Err != nil {
		return ""
	}
	return hex.EncodeToString(t.ID[:])
}

// Describe asks a broker, never a cache, about topics.
func (c *Cluster) Describe(ctx context.Context, names ...string) (map[string]Topic, error) {
	return describe(ctx, c.client, names...)
}

func describe(ctx context.Context, client *kgo.Client, names ...string) (map[string]Topic, error) {
	topics := make(map[string]Topic, len(names))
	if len(names) == 0 {
		return topics, nil
	}
	req := kmsg.NewPtrMetadataRequest()
	req.IncludeTopicAuthorizedOperations = true
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
		topics[name] = Topic{Err: kerr.UnknownTopicOrPartition}
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return nil, fmt.Errorf("ask the brokers about topics: %w", err)
	}
	for _, t := range resp.Topics {
		topic := Topic{
			ID:         t.TopicID,
			Err:        kerr.ErrorForCode(t.ErrorCode),
			leaders:    make([]int32, len(t.Partitions)),
			epochs:     make([]int32, len(t.Partitions)),
			readOnly:   t.AuthorizedOperations > 0 && t.AuthorizedOperations&(1<<kmsg.ACLOperationWrite) == 0,
			unreadable: t.AuthorizedOperations > 0 && t.AuthorizedOperations&(1<<kmsg.ACLOperationRead) == 0,
		}
		for _, p := range t.Partitions {
			if int(p.Partition) < len(topic.leaders) {
				topic.leaders[p.Partition], topic.epochs[p.Partition] = p.Leader, p.LeaderEpoch
			}
		}
		if t.Topic != nil {
			topics[*t.Topic] = topic
		}
	}
	return topics, nil
}

// Unreadable reports whether the broker says that this principal may not read the topic.
func (t Topic) Unreadable() bool { return t.unreadable }

// Leaderless reports whether a partition has no leader, so that a write to it would only wait.
func (t Topic) Leaderless() bool { return slices.Contains(t.leaders, -1) }

// The reasons for which a topic can't be written to.
const (
	ReasonMissing     = "topic-missing"
	ReasonForbidden   = "topic-forbidden"
	ReasonUnavailable = "topic-unavailable" // the brokers answer, and yet writes to it fail
)

// Fault is why the topic can't be written to, or "" if it can.
func (t Topic) Fault() string {
	if t.Err == nil && t.readOnly {
		return ReasonForbidden
	}
	return ReasonFor(t.Err)
}

// ReasonFor is the reason that a broker's error gives about a topic, or "" if it gives none.
func ReasonFor(err error) string {
	switch {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return ReasonForbidden
	case errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.UnknownTopicID), errors.Is(err, kerr.InvalidTopicException):
		return ReasonMissing
	}
	return ""
}
