package processor

import (
	"cmp"
	"context"
	"errors"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/fair"
)

// ReadClientRequests passes the requests in the registered clients' own topics on to the registry, until ctx ends.
// One replica should run it. A second does no harm, because the registry knows a request that it has seen.
//
// It is no goka graph, because its topics come and go. It takes a few requests of each client in turn, and more only when
// those are answered. So a flood waits in its own topic, and never in a queue that others share.
func ReadClientRequests(ctx context.Context, env Env) {
	r := clientRequests{env: env, letters: env.deadLetters()}
	fair.Read(ctx, fair.Config{
		Cluster: env.Cluster, Group: env.Names.ClientRequestsGroup(), Checkpoints: env.Checkpoints, Topics: r.topics, Handle: r.pass, Log: env.Log,
	})
}

type clientRequests struct {
	env     Env
	letters deadLetters
}

func (r clientRequests) topics() (topics []string) {
	for _, client := range r.env.Subscriptions.RegisteredClients() {
		if r.env.Names.CheckClient(client) == nil { // It may have been registered under other templates.
			topics = append(topics, r.env.Names.ClientRequestTopic(client))
		}
	}
	return topics
}

// pass returns when the requests are answered.
func (r clientRequests) pass(ctx context.Context, taken []fair.Record) error {
	cluster, names := r.env.Cluster, r.env.Names
	limit, err := cluster.MaxMessageBytes(ctx, names.RegistryInput())
	if err != nil {
		return err
	}
	limit = min(limit, kafka.MaxRecordBytes) - kafka.FramingBytes
	var inputs, letters []*kafka.Record
	var counted []func()
	for _, one := range taken {
		input, err := registryInput(one.Record, position(one.Record, one.TopicID, one.Shift))
		input.Client = names.ClientInRequestTopic(one.Topic)
		if len(input.Request.ID) > kafka.SmallRecordBytes {
			err = errors.New("the id is too large to reply to")
		}
		if err = cmp.Or(one.Err, err); err != nil {
			letter := deadletter.Letter{Cause: deadletter.UnreadableRequest, Detail: err.Error(), Client: input.Client}
			record := r.letters.letterFor(one.Record, letter, func(f func()) { counted = append(counted, f) })
			// A client must not be able to write a letter that its topic refuses.
			for smaller := record; smaller != nil && kafka.SizeOf(record) > clientLetterBytes; smaller = r.letters.smallerLetter(*record) {
				record = smaller
			}
			letters = append(letters, record)
			continue
		}
		record := &kafka.Record{Topic: names.RegistryInput(), Key: []byte(input.Request.ID)}
		if record.Value, err = versioned.Marshal(input); err != nil || kafka.SizeOf(record) > limit {
			record.Value = withoutTerms(input, record.Topic)
		}
		inputs = append(inputs, record)
	}
	if err := errors.Join(cluster.WriteAll(ctx, limit, inputs), cluster.WriteAll(ctx, clientLetterBytes, letters)); err != nil {
		return err
	}
	for _, count := range counted {
		count()
	}
	if len(inputs) == 0 {
		return nil
	}
	if err := cluster.AwaitCommitted(ctx, names.RegistryGroup(), inputs[len(inputs)-1]); err != nil {
		return err
	}
	return cluster.AwaitEnd(ctx, names.RoutesGroup(), names.RoutesInput())
}

// clientLetterBytes bounds the dead letter of a request from a client's own topic. A larger one leaves out the value.
const clientLetterBytes = 64 << 10
