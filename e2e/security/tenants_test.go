package security

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// withTenants gives some clients topics of their own for requests and replies.
func withTenants(d *harness.Deployment, clients ...string) {
	d.Env = append(d.Env, "CMRELAY_CLIENT_REQUEST_TOPIC="+steps.RequestTopic(d, "{client}"), "CMRELAY_CLIENT_RESPONSE_TOPIC="+steps.ResponseTopic(d, "{client}"))
	var topics []string
	for _, client := range clients {
		topics = append(topics, steps.RequestTopic(d, client), steps.ResponseTopic(d, client))
	}
	d.CreateTopics(1, topics...)
}

// withSecuredTenants also gives each a user, <prefix>tenant<name>, with the documented rights and no other.
func withSecuredTenants(t *testing.T, d *harness.Deployment, clients ...string) {
	withTenants(d, clients...)
	for _, r := range steps.RightsIn(t, "docs/security.md") {
		if r.Who == "cmrelay" && strings.Contains(r.Purpose, steps.ForTenants) {
			harness.Check(t, d.Cluster.AddACLs(harness.Context(t), r.ACL(t, d)))
		}
		for _, name := range clients {
			if own := r; r.Who == "tenant" {
				own.Who += name
				harness.Check(t, d.Cluster.AddACLs(harness.Context(t), own.ACL(t, d)))
			}
		}
	}
	for _, name := range clients {
		harness.Check(t, d.Cluster.SetPassword(harness.Context(t), steps.SCRAM512, d.Prefix+"tenant"+name, steps.Password))
	}
}

// tenant is a client that uses its own topics, as its own Kafka user.
type tenant struct {
	t       *testing.T
	d       *harness.Deployment
	name    string
	kafka   *kgo.Client
	replies []harness.Reply
}

func newTenant(t *testing.T, d *harness.Deployment, name string, login ...kgo.Opt) *tenant {
	client, err := kgo.NewClient(append(login, kgo.SeedBrokers(d.Brokers...), kgo.ConsumeTopics(steps.ResponseTopic(d, name)), kgo.FetchMaxWait(250*time.Millisecond),
		kgo.DefaultProduceTopic(steps.RequestTopic(d, name)), kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(64<<20))...)
	harness.Check(t, err)
	t.Cleanup(client.Close)
	return &tenant{t: t, d: d, name: name, kafka: client}
}

func (c *tenant) send(requests ...*kgo.Record) {
	c.t.Helper()
	for _, request := range requests {
		request.Topic = ""
	}
	harness.Check(c.t, c.kafka.ProduceSync(harness.Context(c.t), requests...).FirstErr())
}

// next gives the next n replies.
func (c *tenant) next(n int) (replies []harness.Reply) {
	c.t.Helper()
	for len(c.replies) < n {
		fetches := c.kafka.PollFetches(harness.Context(c.t))
		harness.Check(c.t, fetches.Err())
		for record := range fetches.RecordsAll() {
			reply, err := harness.ParseReply(record)
			harness.Check(c.t, err)
			c.replies = append(c.replies, reply)
		}
	}
	replies, c.replies = c.replies[:n], c.replies[n:]
	return replies
}

// ask sends a request, and checks the reason in its reply. It gives all that the reply says beside the request's own words.
func (c *tenant) ask(request *kgo.Record, reason string) string {
	c.t.Helper()
	c.send(request)
	reply := c.next(1)[0]
	if reply.Reason != reason {
		c.t.Errorf("%s asked %s, and got %q %s; want %q", c.name, request.Value, reply.Reason, reply.Detail, reason)
	}
	return reply.Detail + harness.Header(reply.Record, "ce_warning")
}

func TestTenantsKeepToTheirOwn(t *testing.T) {
	t.Parallel()
	cluster, security := steps.SecuredCluster(t, harness.Options{Real: harness.Real()}, steps.WithSCRAM)
	d := steps.DeploySecured(t, cluster, security, steps.DocumentedRights(t))
	d.AddClients("C")
	withSecuredTenants(t, d, "A", "B", "C")
	tenants := map[string]*tenant{}
	login := func(name string) []kgo.Opt {
		return []kgo.Opt{kgo.DialTLSConfig(security.ClientTLS()), kgo.SASL(scram.Auth{User: d.Prefix + "tenant" + name, Pass: steps.Password}.AsSha512Mechanism())}
	}
	d.Start("--registered-only", "--exactly-once")
	for name, grant := range map[string]string{
		"A": "--allow-target /Net=West --allow-filter /radio/power",
		"B": "--allow-target @site=coast --allow-filter /Net=East/Node/users --allow-filter /Net=West/Node/radio/key",
		"C": "--allow-target west-2 --max-subscriptions 8",
	} {
		steps.MustRun(t, d, strings.Fields("client set "+name+" "+grant)...)
		tenants[name] = newTenant(t, d, name, login(name)...)
	}
	harness.Check(t, steps.ResultSays(d.Run(steps.TenantsNetwork, "device", "import", "-f", "-"), 0))
	handles, start := []string{"west-1", "west-2", "east-1"}, time.Now().Add(-time.Minute)
	change := func(id int) {
		for _, handle := range handles {
			d.Publish(harness.Event(handle, id, harness.Edit("replace", "/", steps.SecretsOf(handle, id))),
				harness.Event(handle, id, harness.Edit("merge", "/users/admin", `"`+handle+`-admin"`), harness.Edit("merge", "/radio", `{"key":"`+handle+`-key"}`)))
		}
		d.Drain()
	}
	for _, handle := range handles {
		steps.LoadDevice(t, d, handle, steps.SecretsOf(handle, 0))
	}
	change(0)

	const plain = "B"
	lastRequest := map[string]string{}
	for name, other := range map[string]string{"A": "B", "B": "C", "C": "A"} {
		c, id := tenants[name], func(n int) string { return fmt.Sprint(name, "-", n) }
		option := map[bool]string{true: `"notices":true`, false: `"syncOnStart":true`}[name == plain]
		if warning := c.ask(d.Request(harness.CreateType, steps.WithMembers(harness.CreateBody(id(1), []string{"*"}), option)), ""); !strings.Contains(warning, "grant") {
			t.Errorf("%s is not told that its grant narrows *: %q", name, warning)
		}
		c.ask(d.Create(id(2), []string{"/Net=East", "/Net=West", "@site=coast", "@site=hill"}, "//key", "/users", "/radio[key='west-1-key']"), "")
		c.ask(d.Create(id(3), []string{"*"}, "/Net=East/Node/radio", "/Net"), "")
		c.ask(d.Request("dataJobCreated", fmt.Sprintf(`{"eventType":"dataJobCreated","event":{"dataJob":{"id":%q,"productionJobDefinition":`+
			`{"targetSelector":{"dataNodeSelector":"/Net=East/Node=1/users\n/Net=West"}}}}}`, id(4))), "")
		c.ask(d.Request(steps.ResyncType, steps.ResyncBody(id(1), `,"targetFilter":["east-1","west-1","west-2"]`)), "")
		replay := d.Request(steps.ResyncType, steps.ResyncBody(id(1), fmt.Sprintf(`,"from":%q`, start.Format(time.RFC3339))))
		c.ask(replay, "")
		lastRequest[name] = harness.Header(replay, "ce_id")

		// A device outside the grant, and another's subscription, get the same answers whether or not they exist.
		outside := map[string][2]string{"A": {"east-1", "/Net=East/Node=1"}, "B": {"west-2", "/Net=West/Node=2"}, "C": {"east-1", "/Net=East/Node=1"}}[name]
		for i, reason := range []string{"forbidden", ""} {
			absent := outside[i] + "9"
			said := c.ask(d.Request(steps.ModifyType, harness.CreateBody(id(3), []string{outside[i]})), reason)
			if otherwise := c.ask(d.Request(steps.ModifyType, harness.CreateBody(id(3), []string{absent})), reason); strings.ReplaceAll(otherwise, absent, outside[i]) != said {
				t.Errorf("%s can tell that %s exists: %q, but %q", name, outside[i], said, otherwise)
			}
		}
		c.ask(d.Request(steps.ModifyType, harness.CreateBody(id(3), []string{"*"}, "/Net=East/Node/radio", "/Net")), "")
		for _, theirs := range []string{other + "-1", other + "-99", name + "-x-1"} {
			for _, request := range []*kgo.Record{
				d.Create(theirs, []string{"*"}), d.Delete(theirs), d.Request(steps.ModifyType, harness.CreateBody(theirs, []string{"*"})), d.Request(steps.ResyncType, steps.ResyncBody(theirs, "")),
			} {
				c.ask(request, "forbidden")
			}
		}

		for _, topic := range []string{d.Requests, steps.RequestTopic(d, other), steps.ResponseTopic(d, name), d.Source, d.Group + "-clients-table", d.Group + "-registry-input"} {
			if err := c.kafka.ProduceSync(harness.Context(t), &kgo.Record{Topic: topic}).FirstErr(); !errors.Is(err, kerr.TopicAuthorizationFailed) {
				t.Errorf("%s writes to %s: %v", name, topic, err)
			}
		}
		for topic, want := range map[string]error{d.Topic(name): nil, d.Topic(other): kerr.TopicAuthorizationFailed, steps.ResponseTopic(d, other): kerr.TopicAuthorizationFailed} {
			reader, err := kgo.NewClient(append(login(name), kgo.SeedBrokers(d.Brokers...), kgo.ConsumeTopics(topic))...)
			harness.Check(t, err)
			if err := reader.PollFetches(harness.Context(t)).Err(); !errors.Is(err, want) {
				t.Errorf("%s reads %s: got %v, want %v", name, topic, err, want)
			}
			reader.Close()
		}
	}

	// C floods. A's request comes after all of C's, and is answered long before the last of them.
	const flood = 3000
	var requests []*kgo.Record
	for n := range flood {
		requests = append(requests, d.Create(fmt.Sprint("C-", 100+n), []string{"west-2"}))
	}
	tenants["C"].send(requests...)
	tenants["A"].ask(d.Create("A-5", []string{"west-2"}), "")
	reasons := map[string]int{}
	for _, reply := range tenants["C"].next(flood) {
		reasons[reply.Reason]++
	}
	if !maps.Equal(reasons, map[string]int{"": 4, "over-quota": flood - 4}) {
		t.Errorf("the flood's verdicts are %v", reasons)
	}
	trail := steps.AuditOf(t, d)
	if behind := len(trail) - slices.IndexFunc(trail, func(e steps.AuditEntry) bool { return e.Subject == "A-5" }); behind < flood/2 {
		t.Errorf("A's request overtook only %d of %d", behind, flood)
	}

	for name, request := range lastRequest {
		steps.AwaitAnswer(t, d, name, request)
	}
	change(1)
	for name, want := range map[string]string{"A": "west-1-power west-2-power", "B": "east-1-admin west-1-key", "C": "west-2-admin west-2-key west-2-power"} {
		harness.EventuallyTrue(t, name+" has its changes", func() bool {
			return slices.Contains(harness.IDs(d.Read(d.Topic(name))), 1)
		})
		steps.DrainCache(t, d)
		records := d.Read(d.Topic(name))
		if replayed := slices.Contains(harness.IDs(records), 0); replayed != (name == plain) {
			t.Errorf("%s has got old events: %t", name, replayed)
		}
		snapshots := slices.DeleteFunc(slices.Clone(records), func(r *kgo.Record) bool { return harness.Header(r, "cmrelay-snapshot") == "" })
		live := slices.DeleteFunc(slices.Clone(records), func(r *kgo.Record) bool { return harness.ID(r) != 1 })
		for what, some := range map[string][]*kgo.Record{"topic": records, "snapshots": snapshots, "changes": live} {
			if got := steps.SecretsIn(some); got != want {
				t.Errorf("%s's %s: %s; want %s", name, what, got, want)
			}
		}
	}
	if shared := d.Read(d.Responses); len(shared) > 0 {
		t.Errorf("the shared topic has a tenant's reply: %s", shared[0].Value)
	}
	d.AddClients("D")
	if reply := d.Ask("D-1", d.Create("D-1", []string{"*"})); reply.Reason != "forbidden" {
		t.Errorf("a client that isn't registered got %q", reply.Reason)
	}
}

func TestAGrantThatNarrowsHoldsForHeldEventsAndSnapshots(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.Start()
	for _, handle := range []string{"ch-1", "ch-2"} {
		steps.LoadDevice(t, d, handle, `{"p":1,"q":1}`)
	}
	steps.MustRun(t, d, "client", "set", "A", "--allow-target", "ch-1", "--allow-target", "ch-2")
	a := steps.FollowStreams(t, d, "A")
	steps.Accept(t, d, "A-1", harness.CreateType, steps.WithMembers(harness.CreateBody("A-1", []string{"*"}), `"syncOnStart":true`))
	for _, handle := range []string{"ch-1", "ch-2"} {
		a.Next(handle, `snapshot 1/1 {"p":1,"q":1}`, "synced A-1")
	}
	mend := steps.BreakTopic(t, d, "forbidden", d.Topic("A"))
	d.Publish(harness.Event("ch-1", 1, harness.Edit("merge", "/q", "2")), harness.Event("ch-1", 2, harness.Edit("merge", "/p", "2")),
		harness.Event("ch-2", 3, harness.Edit("merge", "/p", "2")), harness.Event("ch-3", 4, harness.Edit("merge", "/p", "2")))
	d.Drain()
	steps.MustRun(t, d, "client", "set", "A", "--allow-target", "ch-1", "--allow-filter", "/p")
	mend()
	a.Next("ch-1", `snapshot 1/1 {"p":2}`)
	a.Next("ch-2", "device-removed A-1")
	harness.Check(t, steps.ResultSays(d.Run(harness.Body(harness.Change("/q")), "explain", "ch-1", "-f", "-"), 0, "outside the client's grant"))
	steps.CommandSays(t, d, 0, "client get A", "ch-1", "/p", "1, no limit")

	steps.CommandSays(t, d, 0, "client delete A", "1 subscription")
	a.Next("", "synced A-1", "ended A-1 revoked")
	steps.CommandSays(t, d, 3, "client get A", "no registered client")
	d.Publish(harness.Event("ch-3", 5, harness.Change("/p")))
	d.Drain()
	if ids := slices.Compact(harness.IDs(d.Read(d.Topic("A")))); !slices.Equal(ids, []int{-1}) {
		t.Errorf("A has the events %v", ids)
	}
	var actions []string
	for _, e := range steps.AuditOf(t, d) {
		actions = append(actions, strings.TrimSpace(e.Action+" "+e.Subject+" "+e.Verdict))
		if fromTopic := strings.HasPrefix(e.Source, d.Requests+"/0/"); fromTopic != (e.Action == "subscription create") || e.Source == "" {
			t.Errorf("the source of %+v is wrong", e)
		}
	}
	if want := []string{
		"cache enable ch-1", "cache load ch-1", "cache enable ch-2", "cache load ch-2", "client set A", "subscription create A-1 accepted",
		"client set A", "client delete A", "subscription delete A-1 accepted",
	}; !slices.Equal(actions, want) {
		t.Errorf("the audit trail has %q, want %q", actions, want)
	}
}

func TestATenantsBrokenTopicsHarmNobodyElse(t *testing.T) {
	d := suite.Deploy(t, "A", "B", "C")
	withTenants(d, "A", "B")
	first := d.Start()
	for _, name := range []string{"A", "B", "C"} { // C has no topics for requests or replies yet.
		steps.MustRun(t, d, "client", "set", name)
	}
	steps.CommandSays(t, d, 1, "doctor", steps.RequestTopic(d, "C"), steps.ResponseTopic(d, "C"))
	a, b := newTenant(t, d, "A"), newTenant(t, d, "B")
	mend := steps.BreakTopic(t, d, "forbidden", steps.ResponseTopic(d, "B"))
	b.send(&kgo.Record{Value: []byte("junk")})
	b.send(&kgo.Record{Value: make([]byte, 20<<20)})
	b.send(d.Create("B-1", []string{"CH-1"}), d.Delete("B-2"))
	harness.EventuallyTrue(t, "B's requests are taken", func() bool { return len(steps.AuditOf(t, d, "--subject", "B-2")) > 0 })
	a.ask(d.Create("A-1", []string{"CH-1"}), "")
	if letters := d.Await(d.DeadLetters(), 2); !strings.Contains(harness.Header(letters[1], "cmrelay-detail"), "16 MiB") {
		t.Errorf("the second dead letter has the headers %q", letters[1].Headers)
	}

	harness.Check(t, first.Stop(harness.Context(t)))
	d.Start()
	mend()
	if replies := b.next(2); replies[0].ID != "B-1" || replies[0].Reason != "" {
		t.Errorf("B's held replies are %+v", replies)
	}
	d.CreateTopics(2, steps.RequestTopic(d, "C"), steps.ResponseTopic(d, "C"))
	newTenant(t, d, "C").ask(d.Create("C-1", []string{"CH-1"}), "")

	// A topic that is made again is read from its start.
	steps.BreakTopic(t, d, "deleted", steps.RequestTopic(d, "C"))()
	again := d.Create("C-2", []string{"CH-1"})
	again.Topic = steps.RequestTopic(d, "C")
	harness.Check(t, d.Client().ProduceSync(harness.Context(t), again).FirstErr())
	harness.EventuallyTrue(t, "C-2 is taken", func() bool { return len(steps.AuditOf(t, d, "--subject", "C-2")) > 0 })

	steps.CommandSays(t, d, 0, "subscription delete --client C", "2 subscriptions")
	steps.WantListed(t, d, "A-1", "B-1")
}
