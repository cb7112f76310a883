package mirror

import (
	"context"
	"maps"
	"slices"

	"github.com/cmrelay/cmrelay/codecs/request"
	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/subscription/requester"
)

// These find a client's subscriptions for a caller that may not read the registry. They miss one of which all replies and
// notices have expired.

// Announced has each subscription whose last notice in a client's topic isn't its end, and whether it has had heartbeats.
func Announced(ctx context.Context, conn kafka.Connection, topic string) (heartbeats map[string]bool, _ error) {
	heartbeats = map[string]bool{}
	return heartbeats, records.Each(ctx, conn, topic, records.Range{}, func(record *kafka.Record) bool {
		// Each partition has them all, and they are in order only within one.
		if notice, is, err := stream.ReadNotice(record); is && err == nil && record.Partition == 0 {
			switch id := notice.Subscription; notice.Notice {
			case stream.Synced, stream.Current:
				heartbeats[id] = heartbeats[id] || notice.Notice == stream.Current
			case stream.Ended:
				delete(heartbeats, id)
			}
		}
		return true
	})
}

// Accepted lists a client's subscriptions whose last accepted request in a topic of replies wasn't a delete.
func Accepted(ctx context.Context, conn kafka.Connection, topic, client string) ([]string, error) {
	live := map[string]bool{}
	err := records.Each(ctx, conn, topic, records.Range{}, func(record *kafka.Record) bool {
		reply, err := request.DecodeReply(record.Headers, record.Value)
		if name, _ := subscription.ClientOf(reply.ID); err == nil && reply.Refusal == nil && name == client {
			if live[reply.ID] = true; reply.Kind == subscription.Delete {
				delete(live, reply.ID)
			}
		}
		return true
	})
	return slices.Collect(maps.Keys(live)), err
}

// Syncing asks cmrelay which of some subscriptions exist with syncOnStart. That brings no snapshot.
func Syncing(ctx context.Context, requests *requester.Client, ids []string) (syncing []string, _ error) {
	for _, id := range ids {
		reply, err := requests.Ask(ctx, subscription.Request{Kind: subscription.Resync, ID: id, Terms: subscription.Terms{{}}})
		if err != nil {
			return nil, err
		} else if reply.SyncOnStart {
			syncing = append(syncing, id)
		}
	}
	return syncing, nil
}
