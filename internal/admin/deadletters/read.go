// Package deadletters reads dead letters, and delivers them to those who missed them.
package deadletters

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/settings"
)

// ErrNotFound is the cause when an id names no dead letter.
var ErrNotFound = errors.New("there is no such dead letter")

// Letter is a record of the dead letter topic.
type Letter struct {
	deadletter.Letter
	// ID is the record's offset, with "partition/" in front for any partition but the first.
	ID string
	// Record has only the original's headers.
	Record *kafka.Record
}

func letterOf(record *kafka.Record) Letter {
	letter, n, err := deadletter.Read(record.Headers)
	if err != nil {
		letter.Detail = err.Error()
	} else {
		record.Headers = record.Headers[:n]
	}
	return Letter{letter, strings.TrimPrefix(fmt.Sprintf("%d/%d", record.Partition, record.Offset), "0/"), record}
}

// event names the event that a letter is about. A crash may write its letter twice, and a source topic
// that was made again has the same offsets for other events, so neither place would do alone.
func (l Letter) event() string {
	sum := sha256.Sum256(slices.Concat(l.Record.Key, []byte{0}, l.Record.Value))
	return fmt.Sprintf("%s/%x", l.Source, sum[:8])
}

// Selection picks dead letters. The zero value picks all.
type Selection struct {
	IDs           []string // in place of Range
	Range         records.Range
	Cause, Client string
}

// Each calls visit with each selected letter, oldest first, until it fails.
func Each(ctx context.Context, cfg settings.Config, which Selection, visit func(Letter) error) (failure error) {
	offer := func(record *kafka.Record) bool {
		l := letterOf(record)
		if (which.Cause == "" || which.Cause == string(l.Cause)) && (which.Client == "" || which.Client == l.Client) {
			failure = visit(l)
		}
		return failure == nil
	}
	if len(which.IDs) == 0 {
		err := records.Each(ctx, cfg.Connection, cfg.Names.DeadLetters(), which.Range, offer)
		return errors.Join(err, failure)
	}
	var found []*kafka.Record // all first, so that a mistyped id stops everything
	for _, id := range which.IDs {
		record, err := recordAt(ctx, cfg.Connection, cfg.Names.DeadLetters(), id)
		if err != nil {
			return err
		}
		if record == nil {
			return fmt.Errorf("%q: %w: see cmrelay dead-letters list", id, ErrNotFound)
		}
		found = append(found, record)
	}
	for _, record := range found {
		if !offer(record) {
			break
		}
	}
	return failure
}

// recordAt takes a position as "offset" or "partition/offset".
func recordAt(ctx context.Context, conn kafka.Connection, topic, position string) (*kafka.Record, error) {
	partition, offset, ok := parsePosition(position)
	if !ok {
		return nil, nil
	}
	return records.At(ctx, conn, topic, partition, offset)
}

func parsePosition(position string) (partition int32, offset int64, ok bool) {
	before, after, hasPartition := strings.Cut(position, "/")
	if !hasPartition {
		before, after = "0", position
	}
	p, err1 := strconv.ParseUint(before, 10, 31)
	o, err2 := strconv.ParseUint(after, 10, 62)
	return int32(p), int64(o), err1 == nil && err2 == nil
}

// original is the event as it was in the source, or nil if the letter lacks a part that the source no longer has.
func (l Letter) original(ctx context.Context, conn kafka.Connection) (*kafka.Record, error) {
	topic, position, _ := strings.Cut(l.Source, "/")
	if l.Omitted == "" {
		event := *l.Record
		event.Topic = topic
		event.Partition, event.Offset, _ = parsePosition(position) // They choose the partition of an event without a key.
		return &event, nil
	}
	record, err := recordAt(ctx, conn, topic, position)
	if record == nil || l.Omitted == deadletter.OmittedAll {
		return record, err
	}
	if !l.describes(record) {
		return nil, nil // the topic was made again, and this is another event
	}
	return record, nil
}

// describes reports whether an event has the letter's key and headers.
func (l Letter) describes(event *kafka.Record) bool {
	sameHeader := func(a, b kafka.Header) bool { return a.Key == b.Key && bytes.Equal(a.Value, b.Value) }
	return bytes.Equal(event.Key, l.Record.Key) && slices.EqualFunc(event.Headers, l.Record.Headers, sameHeader)
}
