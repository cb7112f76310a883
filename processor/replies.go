package processor

import (
	"context"
	"errors"

	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/codecs/request"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables"
)

// NewReplies writes the replies for the clients' own response topics. It holds those for a broken topic, as the forwarder
// holds events, so that no other client waits.
func NewReplies(env Env) (Processor, error) {
	r := replies{env.Names, env.deadLetters()}
	cfg := subscriptionsGroup(1000)
	cfg.Compression, cfg.Rejected = "", r.letters.rejectedReply
	followed := env.Subscriptions.Tables(env.Names).Only(env.Names.ClientsTable())
	cfg.BeforeBatch = func(ctx context.Context) error { return followed.CatchUp(ctx, env.Cluster) }
	cfg.HeldTopic, cfg.Own = env.Names.Held(), []string{env.Names.DeadLetters()}
	cfg.Holding = &delivery.Holding{
		Expired: func(string, int64) {},
		Topics: func() (topics []string) {
			for _, client := range env.Subscriptions.RegisteredClients() {
				topics = append(topics, env.Names.ClientResponseTopic(client))
			}
			return topics
		},
	}
	return env.build(goka.DefineGroup(goka.Group(env.Names.RepliesGroup()),
		goka.Input(goka.Stream(env.Names.RepliesInput()), new(codec.Bytes), onRecords(r.deliver)),
	), cfg)
}

type replies struct {
	names   topics.Names
	letters deadLetters
}

func (r replies) deliver(run run) error {
	for record := range run.Records() {
		change, err := versioned.Unmarshal[tables.RouteChange](record.Value)
		if errors.Is(err, versioned.ErrLaterFormat) {
			return err
		}
		var out *kafka.Record
		if err = errNotOurs; change.Reply != nil && change.Reply.Client != "" {
			out, err = replyRecord(r.names.ClientResponseTopic(change.Reply.Client), *change.Reply)
		}
		if err == nil && run.Admit(out.Topic, len(out.Value)) {
			run.Copy(out.Topic, out, out.Value, kafka.Hash(out.Key))
		} else if err != nil && !run.Info().Again {
			r.letters.write(run, deadletter.UnreadableRequest, err)
		}
	}
	return nil
}

func replyRecord(topic string, reply subscription.Reply) (*kafka.Record, error) {
	headers, value, err := request.EncodeReply(reply)
	return &kafka.Record{Topic: topic, Key: []byte(reply.ID), Headers: headers, Value: value}, err
}

// rejectedReply still gives a client its verdict when the list of targets is too large for a topic on the reply's way.
func (d deadLetters) rejectedReply(refusal delivery.Rejection) *kafka.Record {
	record := refusal.Refused
	internal := record.Topic == d.names.RoutesInput() || record.Topic == d.names.RepliesInput()
	var reply subscription.Reply
	if !internal && !d.names.Internal(record.Topic) && record.Topic != d.names.DeadLetters() {
		reply, _ = request.DecodeReply(record.Headers, record.Value)
	} else if change, _ := versioned.Unmarshal[tables.RouteChange](record.Value); internal && change.Reply != nil {
		reply = *change.Reply
	}
	if len(reply.Targets) == 0 {
		return d.rejected(refusal)
	}
	d.log.Warn("a reply goes without its targets", "subscription", reply.ID, "topic", record.Topic, "error", refusal.Err)
	reply.Targets, reply.Pending, reply.Rejected = nil, nil, nil
	// It was encoded with them before.
	if internal {
		record.Value, _ = versioned.Marshal(tables.RouteChange{Reply: &reply})
	} else {
		record.Headers, record.Value, _ = request.EncodeReply(reply)
	}
	return &record
}
