package processor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/codecs/deadletter"
	"github.com/cmrelay/cmrelay/codecs/request"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/keyrule"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables"
)

func event(targets ...string) string {
	var edits []string
	for _, target := range targets {
		edits = append(edits, fmt.Sprintf(`{"operation":"merge","target":%q,"value":{"x":1}}`, target))
	}
	return `{"push-change-update":{"datastore-changes":{"yang-patch":{"edit":[` + strings.Join(edits, ",") + `]}}}}`
}

func (f *fixture) wantVerdicts(want ...subscription.Reason) {
	f.t.Helper()
	var got []subscription.Reason
	for _, record := range f.topics[f.env.Names.Response] {
		reply, err := request.DecodeReply(record.Headers, record.Value)
		f.check(err)
		got = append(got, cmp.Or(reply.Refusal, &subscription.Refusal{Reason: "accepted"}).Reason)
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("the verdicts are %v, want %v", got, want)
	}
}

func (f *fixture) wantDeadLetters(want ...deadletter.Cause) {
	f.t.Helper()
	var got []deadletter.Cause
	for _, record := range f.topics[f.env.Names.DeadLetters()] {
		letter, _, err := deadletter.Read(record.Headers)
		f.check(err)
		got = append(got, letter.Cause)
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("the dead letters are %v, want %v", got, want)
	}
}

func TestEachClientGetsItsEditsFromItsCreateToItsDelete(t *testing.T) {
	f := newFixture(t)
	f.check(errors.Join(f.subscribe("A-1", "CH-1", "/a"), f.subscribe("B-1", "*", "/b")))
	f.forward("CH-1", event("/a", "/b"))
	f.forward("CH-2", event("/a"))
	f.check(f.request("subscriptionDeleteRequest", `{"subscriptionId":"A-1"}`))
	f.forward("CH-1", event("/a"))

	f.wantVerdicts("accepted", "accepted", "accepted")
	f.want("to-A", event("/a"))
	f.want("to-B", event("/b"))
	f.want("common", event("/a", "/b"), event("/a"), event("/a"))
}

func TestRequestsThatAreRefusedOrUnreadable(t *testing.T) {
	f := newFixture(t)
	f.check(errors.Join(f.subscribe("gone-1", "CH-1", "/a"), f.subscribe("A-1", "CH-1", "/a"), f.subscribe("A-1", "CH-1", "/b"), f.request("subscriptionCreateRequest", "junk")))
	f.wantVerdicts(subscription.TopicMissing, "accepted", subscription.DuplicateID)
	f.wantDeadLetters(deadletter.UnreadableRequest)
}

func TestNoVerdictIsGivenWhileTheBrokersDoNotAnswer(t *testing.T) {
	f := newFixture(t)
	f.describeErr = errors.New("no answer")
	if f.subscribe("A-1", "CH-1", "/a") == nil || len(f.env.Subscriptions.List()) > 0 {
		t.Error("the request was decided")
	}
	f.describeErr = nil
	f.check(f.settle())
	f.wantVerdicts("accepted")
}

func TestARequestOfAnUnknownKindDeletesNothing(t *testing.T) {
	f := newFixture(t)
	f.check(f.subscribe("A-1", "CH-1", "/a"))
	terms, _ := f.env.Subscriptions.Terms("A-1")
	value, err := versioned.Marshal(tables.RegistryInput{Request: &subscription.Request{Kind: "renew", ID: "A-1", Terms: terms}, Position: tables.Position{Offset: 9}})
	f.check(err)
	f.produce(kafka.Record{Topic: f.env.Names.RegistryInput(), Key: []byte("A-1"), Value: value})
	f.check(f.settle())
	f.forward("CH-1", event("/a"))
	f.wantVerdicts("accepted", subscription.InvalidRequest)
	f.want("to-A", event("/a"))
}

func TestAnUnreadableEventIsSetAsideOnceAndOnlyIfItHasSubscribers(t *testing.T) {
	f := newFixture(t)
	f.check(f.subscribe("A-1", "CH-1", "/a"))
	f.forward("CH-1", "junk")
	f.forward("CH-2", "junk")
	f.check(newForwarder(f.env, Forwarding{Concurrency: 1}).forward(&fakeRun{fixture: f, record: f.topics["source"][0], again: true}))
	f.wantDeadLetters(deadletter.Unreadable)
	f.want("to-A")
}

func TestTheCacheGetsOnlyDevicesWithDataSync(t *testing.T) {
	f := newFixture(t)
	on, err := versioned.Marshal(tables.RouteChange{DataSync: new(true)})
	f.check(err)
	f.produce(kafka.Record{Topic: f.env.Names.RoutesInput(), Key: []byte("CH-1"), Value: on})
	f.check(f.settle())
	f.forward("CH-2", event("/b"))
	f.forward("CH-1", event("/a"))
	f.want(f.env.Names.CacheInput(), event("/a"))
}

// Data sync is not on yet for a device that the inventory lacks.
func TestASyncedClientIsLeftToTheOwnerEvenBeforeDataSyncIsOn(t *testing.T) {
	f := newFixture(t)
	f.check(f.subscribe("B-1", "CH-1", "/a"))
	f.check(f.request("subscriptionCreateRequest", `{"subscriptionId":"A-1","syncOnStart":true,"predicates":[{"targetFilter":["*"]}]}`))
	f.forward("CH-1", event("/a"))
	f.want("to-A")
	f.want("to-B", event("/a"))
	f.want(f.env.Names.CacheInput(), event("/a"))
	if input, _, err := device.Decode(f.topics[f.env.Names.CacheInput()][0]); err != nil || !slices.Equal(input.Synced, []string{"A"}) {
		t.Errorf("the owner is told %+v, %v", input, err)
	}
}

func TestTheSplitterPlacesEventsByTheKeyRule(t *testing.T) {
	f := newFixture(t)
	rule, err := keyrule.Parse("header:device")
	f.check(err)
	record := &kafka.Record{Key: []byte("random"), Headers: []kafka.Header{{Key: "device", Value: []byte("CH-1")}}}
	f.check(splitter{"split", rule}.split(&fakeRun{fixture: f, record: record}))
	if got := f.topics["split"][0]; got.Partition != kafka.Hash([]byte("CH-1")) || string(got.Key) != "random" {
		t.Errorf("the split topic has %+v", got)
	}
}
