package processor

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/metrics"
)

var errNotOurs = errors.New("not a record that cmrelay wrote")

// deadLetters makes the dead letters of every processor.
type deadLetters struct {
	names   topics.Names
	metrics *metrics.Metrics
	log     *slog.Logger
}

func (e Env) deadLetters() deadLetters { return deadLetters{e.Names, e.Metrics, e.Log} }

// letterFor makes a record's dead letter. It is counted and logged when afterCommit says that it exists.
func (d deadLetters) letterFor(record *kafka.Record, letter deadletter.Letter, afterCommit func(func())) *kafka.Record {
	original := unsplit(d.names, record)
	letter.Source = deadletter.Source(original.Topic, original.Partition, original.Offset)
	afterCommit(func() {
		d.metrics.DeadLetter(string(letter.Cause))
		d.log.Warn("dead letter", "cause", letter.Cause, "detail", letter.Detail, "source", letter.Source, "client", letter.Client)
	})
	return d.letterRecord(*original, letter)
}

func (d deadLetters) letterRecord(original kafka.Record, letter deadletter.Letter) *kafka.Record {
	if letter.Omitted != "" {
		original.Value = nil
	}
	return &kafka.Record{
		Topic: d.names.DeadLetters(), Key: original.Key, Value: original.Value,
		Headers: slices.Concat(original.Headers, letter.Headers()),
	}
}

// write sets the run's current record aside.
func (d deadLetters) write(run run, cause deadletter.Cause, err error) {
	letter := d.letterFor(run.Record(), deadletter.Letter{Cause: cause, Detail: err.Error()}, run.AfterCommit)
	run.Write(letter, kafka.Hash(letter.Key))
}

// rejected turns a record that a broker refused into a dead letter, and a refused dead letter into a smaller one.
func (d deadLetters) rejected(r delivery.Rejection) *kafka.Record {
	if r.Refused.Topic == d.names.DeadLetters() {
		return d.smallerLetter(r.Refused)
	}
	// What cmrelay reads itself waits until its topic is mended, unless no setting could make room for it.
	if d.names.Internal(r.Refused.Topic) && !beyondAnyTopic(&r.Refused) {
		return nil
	}
	letter := deadletter.Letter{
		Cause:  deadletter.Rejected,
		Detail: fmt.Sprintf("%s refused a value of %d bytes: %v", r.Refused.Topic, len(r.Refused.Value), r.Err),
		Topic:  r.Refused.Topic,
	}
	if r.TooLarge {
		letter.Cause = deadletter.TooLarge
	}
	if r.Again {
		letter.Omitted = deadletter.OmittedValue // An earlier letter has it.
	}
	letter.Client, _ = d.names.ClientOf(letter.Topic)
	return d.letterFor(r.Source, letter, r.AfterCommit)
}

// beyondAnyTopic reports whether a record is too large for a worker to write, whatever its topic takes.
func beyondAnyTopic(record *kafka.Record) bool {
	return kafka.SizeOf(record) >= kafka.LargestRecordBytes-kafka.FramingBytes
}

func (d deadLetters) smallerLetter(refused kafka.Record) *kafka.Record {
	letter, n, err := deadletter.Read(refused.Headers)
	switch {
	case err != nil || letter.Omitted == deadletter.OmittedAll:
		return nil
	case letter.Omitted == deadletter.OmittedValue:
		letter.Omitted = deadletter.OmittedAll
		return d.letterRecord(kafka.Record{}, letter)
	}
	letter.Omitted = deadletter.OmittedValue
	return d.letterRecord(kafka.Record{Key: refused.Key, Headers: refused.Headers[:n]}, letter)
}
