package commands

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

var explainedEdits = []string{
	harness.Change("/p/c1"),
	harness.Edit("merge", "/p", `{"p":{"c2":2,"acl":[{"set":"x","type":"v4","rule":1},{"set":"x","type":"v6","rule":2}]}}`),
}

const explainedSubscriptions = `
- {subscriptionId: A-1, predicates: [{targetFilter: [CH-1], scopeFilter: {xpathFilter: ["/p/acl=x,v6"]}}]}
- {subscriptionId: B-1, predicates: [{targetFilter: ["*"]}]}
- {subscriptionId: C-1, predicates: [{targetFilter: [CH-1], scopeFilter: {xpathFilter: [/q]}}]}
- {subscriptionId: D-1, predicates: [{targetFilter: [CH-2]}]}
- {subscriptionId: E-1, predicates: [{targetFilter: [CH-1]}], excludedOperations: [replace]}
`

func explainFile(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "subscriptions.yaml")
	harness.Check(t, os.WriteFile(path, []byte(explainedSubscriptions), 0o600))
	return path
}

func TestExplainAgreesWithTheForwarder(t *testing.T) {
	d := suite.Deploy(t, "A", "B", "C", "D", "E")
	d.Env = append(d.Env, "CMRELAY_LIST_KEYS=acl=set,type")
	d.Start()
	d.Subscribe("A-1", []string{"CH-1"}, "/p/acl=x,v6")
	d.Subscribe("B-1", []string{"*"})
	d.Subscribe("C-1", []string{"CH-1"}, "/q")
	d.Subscribe("D-1", []string{"CH-2"})
	steps.CommandSays(t, d, 0, "subscription create E-1 --target CH-1 --exclude-operation replace")
	event := harness.Event("CH-1", 1, explainedEdits...)
	d.Publish(event)
	d.Drain()

	online := d.Run(string(event.Value), "explain", "CH-1", "-o", "json")
	var x struct {
		Clients []struct {
			Client, Outcome string
			Copy            json.RawMessage
		}
	}
	if err := json.Unmarshal([]byte(online.Stdout), &x); err != nil || online.Code != 0 {
		t.Fatalf("%v: %+v", err, online)
	}
	var outcomes []string
	for _, v := range x.Clients {
		var got string
		for _, record := range d.Read(d.Topic(v.Client)) {
			got += string(record.Value)
		}
		if said := map[string]string{"whole": string(event.Value), "cut": string(v.Copy)}[v.Outcome]; got != said {
			t.Errorf("%s got %q, but explain said %q", v.Client, got, said)
		}
		outcomes = append(outcomes, v.Client+" "+v.Outcome)
	}
	if got, want := strings.Join(outcomes, ", "), "A cut, B whole, C none, D none, E none"; got != want {
		t.Errorf("the outcomes are %s, want %s", got, want)
	}
	if offline := d.Run(string(event.Value), "explain", "CH-1", "-o", "json", "--subscriptions", explainFile(t)); offline != online {
		t.Errorf("offline it says\n%+v\nand not\n%+v", offline, online)
	}
}

func TestExplainOffline(t *testing.T) {
	t.Parallel()
	d, file := harness.DeployBare(t, suite.Cluster(t)), explainFile(t)
	d.Brokers = []string{harness.FreeAddress()} // nothing answers there
	event := harness.Body(explainedEdits...)
	for _, c := range []struct {
		event string
		flags []string
		code  int
		want  string
	}{
		{event, nil, 0, "A A-1 2 none keys could not be compared"},
		{event, []string{"--list-keys", "acl=set,type"}, 0, `{"p":{"acl":[{"set":"x","type":"v6","rule":2}]}}`},
		{"\ufeff" + event + "\r\n", nil, 0, "B B-1 1 whole"},
		{event, []string{"--client", "D"}, 0, "WHY D - - none none of its subscriptions covers this cm-handle"},
		{event, []string{"--client", "E"}, 0, "E E-1 2 none the operation is one of the subscription's excludedOperations"},
		{event, []string{"--client", "Z"}, 3, `"Z" has no subscription`},
		{harness.Body(`{"operation":"merge","target":"/\u001b[2J"}`), nil, 0, `/\x1b[2J`},
		{event[:30], nil, 3, "unreadable: the value is not valid JSON"},
		{event, []string{"-f", file + ".missing"}, 2, "no such file"},
		{event, []string{"--devices", "-"}, 2, "standard input can't hold both the devices"},
	} {
		result := d.Run(c.event, append([]string{"explain", "CH-1", "-s", file}, c.flags...)...)
		printed := strings.Join(strings.Fields(result.Stdout+result.Stderr), " ")
		if result.Code != c.code || !strings.Contains(printed, c.want) || strings.Contains(printed, "\x1b") {
			t.Errorf("with %q: got %+v, want code %d and %q", c.flags, result, c.code, c.want)
		}
	}
}
