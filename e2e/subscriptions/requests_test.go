package subscriptions

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestRequestsInEveryFormAndTheirReplies(t *testing.T) {
	const terms = `"predicates":[{"targetFilter":["CH-1"],"scopeFilter":{"xpathFilter":[]}}]`
	d := suite.Deploy(t, "A", "B", "C", "fault-app")
	d.Start()
	structured := d.Request("", `{"specversion":"1.0","id":"1","source":"e2e","type":"`+harness.CreateType+`","data":{"subscriptionId":"C-1",`+terms+`}}`)
	structured.Headers, structured.Key = harness.Headers("content-type", "application/cloudevents+json"), []byte("any key")
	requests := map[string]*kgo.Record{
		"A-1":                d.Request(harness.CreateType, `{"data":{"subscriptionId":"A-1",`+terms+`}}`),
		"B-1":                d.Request(harness.CreateType, `{"subscriptionId":"B-1",`+terms+`}`),
		"C-1":                structured,
		"fault-app:cells-eu": d.Create("fault-app:cells-eu", []string{"CH-1"}),
	}
	wantReply := func(id string, reply harness.Reply, ceType string) {
		t.Helper()
		e := steps.CloudEvent(t, reply.Record)
		if e.Type() != ceType || e.Extensions()["correlationid"] != id || reply.Reason != "" {
			t.Errorf("the reply to %s has the headers %q", id, reply.Record.Headers)
		}
	}
	for id, request := range requests {
		reply := d.Ask(id, request)
		wantReply(id, reply, "subscriptionCreateResponse")
		steps.WantValue(t, id, reply.Record, `{"data":{"subscriptionId":"`+id+`","acceptedTargets":["CH-1"],"rejectedTargets":[],"pendingTargets":[]}}`)
	}
	d.Publish(harness.Event("CH-1", 1, harness.Change("/any/path")))
	d.Drain()
	for id := range requests {
		wantReply(id, d.Ask(id, d.Delete(id)), "subscriptionDeleteResponse")
	}
	d.Publish(harness.Event("CH-1", 2, harness.Change("/any/path")))
	d.Drain()
	for _, client := range []string{"A", "B", "C", "fault-app"} {
		steps.WantIDs(t, client, d.Read(d.Topic(client)), 1)
	}
}

func TestRefusals(t *testing.T) {
	d := suite.Deploy(t, "A", "locked")
	// This template lets a client's name spell the deployment's other topics.
	d.Start("--client-topic=" + d.Prefix + "{client}")
	harness.Check(t, d.Cluster.Forbid(harness.Context(t), d.Topic("locked")))
	targets := []string{"CH-1", "CH-2"}
	predicate := func(id, more string) *kgo.Record {
		return d.Request(harness.CreateType, fmt.Sprintf(`{"subscriptionId":%q,"predicates":[{"targetFilter":["CH-1","CH-2"],%s}]}`, id, more))
	}
	d.Subscribe("to-A:kept", []string{"CH-1"}, "/kept")
	topics := d.Topics()

	for _, c := range []struct {
		id, reason, detail string
		request            *kgo.Record // by default, a create of the two targets
		noTargets          bool
	}{
		{id: "nodash", reason: "invalid-id"},
		{id: ":1", reason: "invalid-id"},
		{id: "to-A:", reason: "invalid-id"},
		{id: "a b:1", reason: "invalid-id"},
		{id: "source:1", reason: "invalid-id"},
		{id: "common:1", reason: "invalid-id"},
		{id: "subscription:1", reason: "invalid-id"},
		{id: "response:1", reason: "invalid-id"},
		{id: "relay-routes-table:1", reason: "invalid-id"},
		{id: "relay-dead-letters:1", reason: "invalid-id"},
		{id: "to-absent:1", reason: "topic-missing", detail: d.Topic("absent")},
		{id: "to-locked:1", reason: "topic-forbidden", detail: d.Topic("locked")},
		{id: "to-A:filter", reason: "invalid-filter", detail: "/p[", request: d.Create("to-A:filter", targets, "/p", "/p[")},
		{id: "to-A:none", reason: "invalid-request", request: d.Create("to-A:none", []string{}), noTargets: true},
		{id: "to-A:type", reason: "invalid-request", request: d.Request("subscriptionUpdateRequest", harness.CreateBody("to-A:type", targets))},
		{id: "to-A:shape", reason: "invalid-request", request: predicate("to-A:shape", `"scopeFilter":{"xpathFilter":"/p"}`)},
		{id: "to-A:store", reason: "invalid-request", detail: "attic", request: predicate("to-A:store", `"scopeFilter":{"datastore":"attic"}`)},
		{id: "to-A:member", reason: "invalid-request", detail: "scopeFiltre", request: predicate("to-A:member", `"scopeFiltre":{}`)},
		{id: "to-A:kept", reason: "duplicate-id"},
		{id: "to-A:unknown", reason: "unknown-id", request: d.Delete("to-A:unknown"), noTargets: true},
		{id: "to-A:large", reason: "too-large", request: d.Create("to-A:large", targets, steps.Numbered("/p/c", 20_000)...)},
	} {
		if c.request == nil {
			c.request = d.Create(c.id, targets)
		}
		reply := d.Ask(c.id, c.request)
		steps.CloudEvent(t, reply.Record)
		if reply.Reason != c.reason || reply.Detail == "" || !strings.Contains(reply.Detail, c.detail) {
			t.Errorf("%s: got %q (%s), want %q with a detail that holds %q", c.id, reply.Reason, reply.Detail, c.reason, c.detail)
		}
		if len(reply.Accepted) > 0 || !c.noTargets && !slices.Equal(reply.Rejected, targets) {
			t.Errorf("%s: want every target rejected in %.300s", c.id, reply.Record.Value)
		}
	}

	d.Subscribe("to-A:kept", []string{"CH-1"}, "/kept") // the same terms again
	d.Publish(harness.Event("CH-1", 1, harness.Change("/kept")), harness.Event("CH-1", 2, harness.Change("/p/c1")), harness.Event("CH-2", 3, harness.Change("/p")))
	d.Drain()
	steps.WantIDs(t, "A, after refusals that must change nothing,", d.Read(d.Topic("A")), 1)
	if after := d.Topics(); !slices.Equal(after, topics) {
		t.Errorf("the topics were %v, and are now %v", topics, after)
	}
}

func TestARefusalIsNotRemembered(t *testing.T) {
	d := suite.Deploy(t)
	d.Start()
	wantReason := func(want string) {
		t.Helper()
		if got := d.Ask("A-1", d.Create("A-1", []string{"CH-1"})).Reason; got != want {
			t.Fatalf("the reason is %q, want %q", got, want)
		}
	}
	wantReason("topic-missing")
	d.AddClients("A")
	harness.Check(t, d.Cluster.Forbid(harness.Context(t), d.Topic("A")))
	wantReason("topic-forbidden")
	harness.Check(t, d.Cluster.Permit(harness.Context(t), d.Topic("A")))
	wantReason("")
}

// deployWide is deploy with three partitions in the subscription topic, so that requests overtake each other.
func deployWide(t *testing.T, clients ...string) *harness.Deployment {
	t.Helper()
	t.Parallel()
	d := harness.DeployBare(t, suite.Cluster(t))
	d.CreateTopics(3, d.Source, d.Common, d.Requests, d.Responses)
	d.AddClients(clients...)
	return d
}

func TestConcurrentRequestsForOneHandle(t *testing.T) {
	clients := steps.Numbered("c", 12)
	d := deployWide(t, clients...)
	d.Start()
	d.Start()
	// Each client's requests share a key, so they keep their order. The even clients end with a delete.
	var requests []*kgo.Record
	for step := range 4 {
		for i, client := range clients {
			request := d.Create(client+"-1", []string{"CH-1"}, fmt.Sprint("/step", step))
			if step == 3 && i%2 == 1 {
				continue
			} else if step%2 == 1 {
				request = d.Delete(client + "-1")
			}
			request.Key = []byte(client)
			requests = append(requests, request)
		}
	}
	d.Publish(requests...)
	steps.WantAccepted(t, d, len(requests))

	d.Publish(harness.Event("CH-1", 0, harness.Change("/step0")), harness.Event("CH-1", 2, harness.Change("/step2")))
	d.Drain()
	for i, client := range clients {
		steps.WantIDs(t, client, d.Read(d.Topic(client)), []int{2}[:i%2]...)
	}
}

func TestAReplyIsAPromise(t *testing.T) {
	suite.InBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		// The second replica learns of each change well after the client does.
		proxy := d.Proxy()
		replicas := []*harness.Replica{d.Start(), proxy.Start()}
		proxy.Intercept(func(call harness.Call) harness.Verdict {
			if slices.ContainsFunc(tableTopics(d), func(table string) bool { return call.Is(kmsg.Fetch, table) }) {
				return harness.Slow
			}
			return harness.Pass
		})
		handles := steps.Numbered("CH-", 12) // enough to reach every partition
		var want []int
		id := 0
		publish := func() {
			var events []*kgo.Record
			for _, handle := range handles {
				events = append(events, harness.Event(handle, id, harness.Change("/p")))
				id++
			}
			d.Publish(events...)
			// A later request may rightly cancel, or catch, events that are not yet forwarded.
			d.Drain()
		}
		for round := 0; round < 15 || steps.Forwarded(t, replicas[0]) == 0 || steps.Forwarded(t, replicas[1]) == 0; round++ {
			if round == 500 {
				t.Fatal("one replica forwards nothing")
			}
			d.Subscribe("A-1", handles)
			want = append(want, steps.IDRange(id, id+len(handles))...)
			publish()
			d.Unsubscribe("A-1")
			publish()
		}
		if found := steps.Audit(d.Read(d.Topic("A")), want, ""); len(found.Lost)+len(found.Leaked) > 0 {
			t.Error(found)
		}
	})
}
