// Package deadletter reads and writes the headers that a record gains as a dead letter.
package deadletter

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Cause is the code in cmrelay-cause.
type Cause string

// The causes of a dead letter.
const (
	Unreadable          Cause = "unreadable"           // an event that no client could be given
	UnreadableRequest   Cause = "unreadable-request"   // a request without an id to reply to
	TooLarge            Cause = "too-large"            // one copy, for its topic
	Rejected            Cause = "rejected"             // one copy, by its topic's other rules
	Uncached            Cause = "uncached"             // an edit that the cache could not apply; clients got it
	UnreadableLifecycle Cause = "unreadable-lifecycle" // a lifecycle event from which no device's facts follow
)

// Causes lists them.
func Causes() []string {
	return []string{string(Unreadable), string(UnreadableRequest), string(TooLarge), string(Rejected), string(Uncached), string(UnreadableLifecycle)}
}

const (
	formatHeader  = "cmrelay-format"
	causeHeader   = "cmrelay-cause"
	detailHeader  = "cmrelay-detail"
	sourceHeader  = "cmrelay-source"
	clientHeader  = "cmrelay-client"
	topicHeader   = "cmrelay-topic"
	omittedHeader = "cmrelay-omitted"

	format    = "1"
	maxDetail = 1024
)

// Header is a header of a Kafka record.
type Header = kgo.RecordHeader

// Omitted says what a dead letter had to leave out to be written.
type Omitted string

// What can be left out.
const (
	OmittedValue Omitted = "value"
	OmittedAll   Omitted = "key,value,headers"
)

// Letter is what is known of a dead letter beside the original's key, value and headers.
type Letter struct {
	Cause  Cause
	Detail string
	Source string // topic/partition/offset
	// Client is set when only that client's copy failed, and Topic whenever one copy did.
	Client, Topic string
	Omitted       Omitted
}

// Source formats a record's place.
func Source(topic string, partition int32, offset int64) string {
	return topic + "/" + strconv.Itoa(int(partition)) + "/" + strconv.FormatInt(offset, 10)
}

// Headers are to follow the original's. The first marks where ours begin.
func (l Letter) Headers() []Header {
	detail := strings.ToValidUTF8(l.Detail[:min(len(l.Detail), maxDetail)], "?")
	headers := []Header{
		{Key: formatHeader, Value: []byte(format)}, {Key: causeHeader, Value: []byte(l.Cause)}, {Key: detailHeader, Value: []byte(detail)}, {Key: sourceHeader, Value: []byte(l.Source)},
		{Key: clientHeader, Value: []byte(l.Client)}, {Key: topicHeader, Value: []byte(l.Topic)}, {Key: omittedHeader, Value: []byte(l.Omitted)},
	}
	return slices.DeleteFunc(headers, func(h Header) bool { return len(h.Value) == 0 })
}

// Read splits a dead letter's headers. The first n are the original's.
func Read(headers []Header) (letter Letter, n int, err error) {
	for n = len(headers) - 1; n >= 0 && headers[n].Key != formatHeader; n-- {
		switch value := string(headers[n].Value); headers[n].Key {
		case causeHeader:
			letter.Cause = Cause(value)
		case detailHeader:
			letter.Detail = value
		case sourceHeader:
			letter.Source = value
		case clientHeader:
			letter.Client = value
		case topicHeader:
			letter.Topic = value
		case omittedHeader:
			letter.Omitted = Omitted(value)
		}
	}
	if n < 0 {
		return Letter{}, 0, errors.New("not a dead letter of cmrelay's")
	}
	if version := string(headers[n].Value); version != format {
		return Letter{}, 0, fmt.Errorf("a dead letter of format %q, from a later release", version)
	}
	return letter, n, nil
}
