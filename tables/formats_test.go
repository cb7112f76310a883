package tables

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/codecs/versioned/golden"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables/tenant"
)

func TestStoredFormats(t *testing.T) {
	day := time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC)
	at := Position{TopicID: "0a", Partition: 2, Offset: 40}
	golden.Check(t, "registration.v1.json", Registration{
		Live: true, Serial: 17, Created: day, Changed: day.AddDate(0, 0, 1), Applied: []Position{at},
		Terms: subscription.Terms{
			{Targets: []string{"CH-1", "CH-4"}, Datastore: subscription.Running, Filters: []string{"/p/c1"}},
			{Targets: []string{"CH-1"}},
		},
		Refusal: &subscription.Refusal{Reason: subscription.DuplicateID, Detail: "Delete it first."},
	})
	golden.Check(t, "routes.v1.json", Routes{FormatRoute("A-10", 17, []int{0, 1}), FormatRoute("B-5#2", 9, []int{0})})
	on := RouteChange{DataSync: new(true)}
	synced, _ := Routes{"A-10#17#0"}.Apply(on, 18)
	golden.Check(t, "route-switch.v1.json", on)
	golden.Check(t, "routes-synced.v1.json", synced)
	if epoch := StoredEpoch(golden.Read(t, "routes-synced.v1.json")); epoch != 18 {
		t.Errorf("the stored epoch reads as %d", epoch)
	}
	golden.Check(t, "registry-input.v1.json", RegistryInput{Position: at, Request: &subscription.Request{
		Kind: subscription.Create, ID: "A-10", EventID: "e1", Terms: subscription.Terms{{Targets: []string{"CH-1"}}},
	}})
	options := subscription.Options{SyncOnStart: true, Notices: true, StopTime: day.AddDate(1, 0, 0), ExcludedOperations: []string{"move"}}
	golden.Check(t, "registration-options.v2.json", Registration{
		Live: true, Serial: 17, Changed: day, Applied: []Position{at}, Terms: subscription.Terms{{Targets: []string{"CH-1"}}}, Options: options, Modified: 20,
		Sync: stream.Sync{Number: 8, RequestID: "e2", Snapshots: &stream.Snapshots{Number: 7, Targets: []string{"CH-1"}}, Replay: &stream.Replay{Number: 8, From: day}},
	})
	golden.Check(t, "registry-input-resync.v2.json", RegistryInput{Position: at, Request: &subscription.Request{Kind: subscription.Resync, ID: "A-10", From: day}})
	golden.Check(t, "client.v1.json", tenant.Client{Granted: day, Revoked: true, Settings: tenant.Settings{
		Grant: tenant.Grant{Targets: []string{"@site=west"}, Filters: []string{"/p"}}, Quotas: tenant.Quotas{Subscriptions: new(0), Targets: new(2), Filters: new(3)},
	}})
	golden.Check(t, "registration-granted.v2.json", Registration{Live: true, Changed: day, Applied: []Position{at}, Granted: true, OwnTopics: true, OwnRecords: true})
	golden.Check(t, "registry-input-client.v2.json", RegistryInput{
		Request: &subscription.Request{Kind: subscription.Delete, ID: "A-10"}, Source: "t/2/40", Sender: "app", Client: "A", Forced: true, Revoked: true,
	})
	golden.Check(t, "route-reply-client.v2.json", RouteChange{Reply: &subscription.Reply{Kind: subscription.Create, ID: "A-10", Client: "A"}})
	golden.Check(t, "route-update.v2.json", RouteChange{Reply: &subscription.Reply{Kind: subscription.Create, ID: "A-10", Update: true, AsOf: 17}})
	golden.Check(t, "route-change.v1.json", RouteChange{Add: "A-10#17#0", Remove: "A-10#3#0", Reply: &subscription.Reply{
		Kind: subscription.Delete, ID: "A-10", EventID: "e1", Targets: []string{"CH-1"},
	}})
}

func TestStoredFormatsOfTheExactStream(t *testing.T) {
	day, at := time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC), Position{TopicID: "0a", Partition: 2, Offset: 40}
	terms, options := subscription.Terms{{Targets: []string{"CH-1"}}}, subscription.Options{SyncOnStart: true, OldValues: true}
	golden.Check(t, "registration-old-values.v3.json", Registration{Live: true, Serial: 17, Changed: day, Applied: []Position{at}, Terms: terms, Options: options})
	golden.Check(t, "registry-input-old-values.v3.json", RegistryInput{
		Position: at, Request: &subscription.Request{Kind: subscription.Create, ID: "A-10", Terms: terms, Options: options},
	})
	golden.Check(t, "registration-earlier.v2.json", Registration{Live: true, Serial: 17, Changed: day, Applied: []Position{at}, Terms: terms, Sync: stream.Sync{
		Number: 8, Snapshots: &stream.Snapshots{Number: 8, All: true, Targets: []string{"CH-1"}, Earlier: map[string]int64{"*": 7}},
	}})
	golden.Check(t, "registration-partitions.v3.json", Registration{Live: true, Serial: 17, Changed: day, Applied: []Position{at}, Terms: terms, Sync: stream.Sync{
		Number: 8, Snapshots: &stream.Snapshots{Number: 8, Partitions: map[int32]int64{0: 7, 3: 8}},
	}})
	golden.Check(t, "registry-input-partitions.v3.json", RegistryInput{
		Position: at, Request: &subscription.Request{Kind: subscription.Resync, ID: "A-10", Partitions: []int32{0, 3}},
	})
	golden.Check(t, "registry-input-served.v1.json", RegistryInput{Served: 8})
}

func TestAJobIsStoredInTheSecondFormat(t *testing.T) {
	terms, job := subscription.JobTerms("/A=1"), &subscription.Job{DataSelector: json.RawMessage(`{"notificationFilter":""}`), NoClient: true}
	golden.Check(t, "registration-job.v2.json", Registration{Live: true, Serial: 3, Terms: terms, Job: job, Applied: []Position{}})
	golden.Check(t, "registry-input-job.v2.json", RegistryInput{Request: &subscription.Request{Kind: subscription.Create, ID: "job9", Terms: terms, Job: job}})
}

func TestStoredRecordsOfAModifiedSubscriptionWithRecordsOfItsOwn(t *testing.T) {
	row := Registration{Live: true, Serial: 17, Modified: 21, OwnRecords: true, Terms: subscription.Terms{{Targets: []string{"CH-1"}}}}
	table := map[string]Routes{}
	for key, change := range row.Reroute("A-10").Changes {
		table[key], _ = table[key].Apply(change, 1)
	}
	golden.Check(t, "routes-own.v1.json", table["CH-1\xffA-10"])
	golden.Check(t, "routes-revision.v1.json", table["\xffA-10"])
}
