package processor

import (
	"fmt"
	"strings"

	"github.com/lovoo/goka"
	"github.com/lovoo/goka/codec"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/codecs/request"
	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables"
)

// NewRequests reads the subscription topic, whose records have any key, and keys them by subscription id.
func NewRequests(env Env) (Processor, error) {
	r := requests{registry: env.Names.RegistryInput(), letters: env.deadLetters()}
	cfg := subscriptionsGroup(100)
	cfg.Rejected = r.rejected
	return env.build(goka.DefineGroup(goka.Group(env.Names.RequestsGroup()),
		goka.Input(goka.Stream(env.Names.Subscription), new(codec.Bytes), onRecords(r.rekey)),
		goka.Output(goka.Stream(r.registry), new(codec.Bytes)),
	), cfg)
}

type requests struct {
	registry string
	letters  deadLetters
}

func (r requests) rekey(run run) error {
	for record := range run.Records() {
		if input, err := registryInput(record, positionOf(run)); err != nil {
			r.letters.write(run, deadletter.UnreadableRequest, err)
		} else {
			send(run, r.registry, input.Request.ID, input)
		}
	}
	return nil
}

// registryInput reads a request. An error means that it has no id to reply to.
func registryInput(record *kafka.Record, at tables.Position) (tables.RegistryInput, error) {
	const senderLength = 100
	req, err := request.Decode(record.Headers, record.Value)
	return tables.RegistryInput{
		Request: &req, Position: at,
		Source: deadletter.Source(record.Topic, record.Partition, record.Offset),
		Sender: strings.ToValidUTF8(fmt.Sprintf("%.*s", senderLength, stream.Header(record, "ce_source")), ""),
	}, err
}

// withoutTerms stands in for a request that is too large for the registry's input.
func withoutTerms(input tables.RegistryInput, topic string) []byte {
	input.Request.Terms, input.Request.Job, input.Request.Options = nil, nil, subscription.Options{}
	input.Request.Refusal = subscription.Refuse(subscription.TooLarge,
		"The request does not fit the max.message.bytes of %s: split it, or have that setting raised.", topic)
	value, _ := versioned.Marshal(input) // Strings always encode.
	return value
}

// rejected passes on a refusal in place of a request that is too large for the registry's input,
// so that its client is told and the requests behind it don't wait.
func (r requests) rejected(refusal delivery.Rejection) *kafka.Record {
	record := refusal.Refused
	if record.Topic != r.registry || !refusal.TooLarge {
		return r.letters.rejected(refusal)
	}
	input, err := versioned.Unmarshal[tables.RegistryInput](record.Value)
	if err != nil || len(record.Value) <= kafka.SmallRecordBytes {
		return nil
	}
	if record.Value = withoutTerms(input, record.Topic); len(record.Value) < len(refusal.Refused.Value) {
		return &record
	}
	// Only an id that is far past its limit is left, and no reply can do without it.
	letter := deadletter.Letter{Cause: deadletter.UnreadableRequest, Detail: "the id is too large for " + record.Topic}
	return r.letters.letterFor(refusal.Source, letter, refusal.AfterCommit)
}
