package processor

import (
	"fmt"
	"slices"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/internal/kafka"
)

// letterFor makes a record's dead letter. It is counted and logged when afterCommit says that it exists.
func (e Env) letterFor(record *kafka.Record, letter deadletter.Letter, afterCommit func(func())) *kafka.Record {
	original := e.unsplit(record)
	letter.Source = deadletter.Source(original.Topic, original.Partition, original.Offset)
	afterCommit(func() {
		e.Metrics.DeadLetter(string(letter.Cause))
		e.Log.Warn("dead letter", "cause", letter.Cause, "detail", letter.Detail, "source", letter.Source, "client", letter.Client)
	})
	return e.letterRecord(*original, letter)
}

func (e Env) letterRecord(original kafka.Record, letter deadletter.Letter) *kafka.Record {
	return &kafka.Record{
		Topic: e.Names.DeadLetters(), Key: original.Key, Value: original.Value,
		Headers: slices.Concat(original.Headers, kafka.ConvertHeaders[kafka.Header](letter.Headers())),
	}
}

// deadLetter sets the run's current record aside.
func (e Env) deadLetter(run *kafka.Run, cause deadletter.Cause, err error) {
	letter := e.letterFor(run.Record(), deadletter.Letter{Cause: cause, Detail: err.Error()}, run.AfterCommit)
	run.Write(letter, kafka.Hash(letter.Key))
}

// rejected turns a record that a broker refused into a dead letter, and a refused dead letter into a smaller one.
func (e Env) rejected(r kafka.Rejection) *kafka.Record {
	if r.Refused.Topic == e.Names.DeadLetters() {
		return e.smallerLetter(r.Refused)
	}
	letter := deadletter.Letter{
		Cause:  deadletter.Rejected,
		Detail: fmt.Sprintf("%s refused a value of %d bytes: %v", r.Refused.Topic, len(r.Refused.Value), r.Err),
		Topic:  r.Refused.Topic,
	}
	if r.TooLarge {
		letter.Cause = deadletter.TooLarge
	}
	letter.Client, _ = e.Names.ClientOf(letter.Topic)
	return e.letterFor(r.Source, letter, r.AfterCommit)
}

func (e Env) smallerLetter(refused kafka.Record) *kafka.Record {
	letter, n, err := deadletter.Read(kafka.ConvertHeaders[deadletter.Header](refused.Headers))
	switch {
	case err != nil || letter.Omitted == deadletter.OmittedAll:
		return nil
	case letter.Omitted == deadletter.OmittedValue:
		letter.Omitted = deadletter.OmittedAll
		return e.letterRecord(kafka.Record{}, letter)
	}
	letter.Omitted = deadletter.OmittedValue
	return e.letterRecord(kafka.Record{Key: refused.Key, Headers: refused.Headers[:n]}, letter)
}
