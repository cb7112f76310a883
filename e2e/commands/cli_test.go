package commands

import (
	"encoding/json"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestSubscriptionCommands(t *testing.T) {
	d := suite.Deploy(t, "A", "B")
	steps.CommandSays(t, d, 1, "subscription list", "cmrelay has not run on this cluster")
	r := d.Start()
	steps.CommandSays(t, d, 0, "subscription list -o json", "[]")
	steps.CommandSays(t, d, 0, "subscription create A-10 --target CH-1 --filter /p/c1 --filter /acl=a,b", "A-10 accepted", d.Topic("A"))
	steps.CommandSays(t, d, 3, "subscription create A-10 --target CH-2", "A-10 refused (duplicate-id)")
	steps.CommandSays(t, d, 3, "subscription create Z-1 --target CH-2 -o json", `"accepted":false`, `"reason":"topic-missing"`)
	steps.CommandSays(t, d, 3, "subscription create A-2 --target CH-2 --filter /p[", "invalid-filter")
	many := "- {subscriptionId: \"B:\\e[2J<b>\", predicates: [{targetFilter: ['*']}]}\n- {subscriptionId: B-2, predicates: [{targetFilter: [007]}]}"
	harness.Check(t, steps.ResultSays(d.Run(many, "subscription", "create", "-f", "-"), 0, `B:\x1b[2J<b> accepted`, "B-2 accepted"))

	steps.CommandSays(t, d, 0, "subscription list", "A-10 A "+d.Topic("A")+" 1 2", `B:\x1b[2J<b>`)
	if listed := steps.CommandSays(t, d, 0, "subscription list --target 007", "B-2", "B:"); strings.Contains(listed.Stdout, "A-10") {
		t.Errorf("A-10 is not on 007:\n%s", listed.Stdout)
	}
	steps.CommandSays(t, d, 0, "subscription get A-10", "TARGETS CH-1", "FILTER /acl=a,b")
	steps.AwaitPage(t, r, "/goka/query/routes/CH-1", http.StatusOK, "A-10", "/p/c1")
	steps.AwaitPage(t, r, "/goka/query/routes/*", http.StatusOK, "&lt;b")

	saved := steps.CommandSays(t, d, 0, "subscription get A-10 -o json").Stdout
	steps.CommandSays(t, d, 0, "subscription delete A-10 B-2", "A-10 deleted", "B-2 deleted")
	steps.CommandSays(t, d, 3, "subscription delete A-10", "unknown-id")
	steps.CommandSays(t, d, 3, "subscription get A-10", "no subscription")
	harness.Check(t, steps.ResultSays(d.Run(saved, "subscription", "create", "-f", "-"), 0))
	steps.CommandSays(t, d, 0, "subscription get A-10 -o json", strings.TrimSpace(saved))

	// These are 2 MB, and fit the topic's 1 MB only because the request is compressed.
	handles := strings.Join(steps.Numbered("/SubNetwork=Europe/ManagedElement=", 50_000), "\r\n")
	harness.Check(t, steps.ResultSays(d.Run(handles, "subscription", "create", "A-wide", "--targets-from", "-", "--timeout=2m"), 0, "50000 targets"))
}

func TestACommandWaitsForItsOwnReply(t *testing.T) {
	d := suite.Deploy(t, "A")
	// With no replica running, the first request stays unanswered, and its reply comes after the second was sent.
	d.Publish(d.Create("A-1", []string{"CH-1"}))
	steps.CommandSays(t, d, 4, "subscription create A-1 --target CH-1 --timeout 2s")
	sent := len(d.Read(d.Requests))
	second, err := harness.Command(harness.Context(t), "subscription", "create", "A-1", "--target", "CH-2", "--timeout=2m")
	harness.Check(t, err)
	second.Env = append(second.Env, d.Settings()...)
	waiting, err := harness.StartProcess(second)
	harness.Check(t, err)
	defer waiting.Kill()
	d.Await(d.Requests, sent+1)
	d.Start()
	if err := waiting.Wait(harness.Context(t)); err == nil || !strings.Contains(waiting.Log(), "duplicate-id") {
		t.Errorf("got %v: %s", err, waiting.Log())
	}
}

func TestPublishTailStatusAndClients(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.Start()
		steps.SubscribeExample(d)
		steps.CommandSays(t, d, 0, "tail A --exit")
		steps.CommandSays(t, d, 0, `publish CH-1 --path /p/c1 --path /p/c4 --value {"n":1} -H ce_id=7`, "published to "+d.Source)
		harness.Check(t, steps.ResultSays(d.Run(harness.Body(harness.Edit("delete", "/p/c1", "")), "publish", "CH-1", "-f", "-"), 0))
		d.Drain()
		if tail := steps.CommandSays(t, d, 0, "tail A --exit", "CH-1 replace /p/c1", "CH-1 delete /p/c1"); strings.Contains(tail.Stdout, "/p/c4") {
			t.Errorf("A did not subscribe to /p/c4:\n%s", tail.Stdout)
		}
		first := steps.CommandSays(t, d, 0, "tail A --from 1h --count 1 -o json", `"key":"CH-1"`, `{"key":"ce_id","value":"7"}`, `"value":{"n":1}`)
		if !json.Valid([]byte(first.Stdout)) {
			t.Errorf("not one event: %s", first.Stdout)
		}
		steps.CloudEvent(t, d.Read(d.Topic("A"))[0])
		steps.CommandSays(t, d, 1, "tail Z", d.Topic("Z")+" does not exist")

		steps.BreakTopic(t, d, "forbidden", d.Topic("A"))
		d.Publish(harness.Event("CH-1", 8, harness.Change("/p/c1")))
		d.Drain()
		steps.AwaitCommand(t, d, 0, "client list -o json", `"state":"suspended","reason":"topic-forbidden","since":"2`, `"held":1}`, `"state":"active","held":0}`)
		steps.AwaitCommand(t, d, 0, "status", "SUBSCRIPTIONS 2", "2, 1 suspended", "forward "+d.Group+" "+d.Source+" Stable 2 0", "topic-forbidden")
	})
}

func TestStatusShowsLagWhileNothingRuns(t *testing.T) {
	d := suite.Deploy(t)
	harness.Check(t, d.Start().Stop(harness.Context(t)))
	d.Publish(steps.ExampleEvents()...)
	steps.CommandSays(t, d, 0, "status -o json", `"members":0,"lag":6`)
}

func TestWrongUsageDoesNothing(t *testing.T) {
	d := suite.Deploy(t)
	for command, complaint := range map[string]string{
		"nonsense":                                               "not a command",
		"subscription nonsense":                                  "not a command",
		"--tls run":                                              "flags go after the command",
		"run --nonsense":                                         "cmrelay run --help",
		"run extra":                                              "unexpected argument",
		"subscription get":                                       "ID is missing",
		"subscription list -o yaml":                              "text or json",
		"subscription create A-1":                                "--target",
		"subscription create A-1 --target":                       "needs an argument",
		"subscription create A-1 -t a,b":                         "repeat --target",
		"subscription create A-1 -t a --filter=":                 "--filter is empty",
		"subscription create -f /no/such/file":                   "no such file",
		"publish CH-1 --path /p --value {":                       "not JSON",
		"dead-letters list --cause big":                          "too-large",
		"status --timeout 0s":                                    "--timeout",
		"subscription modify A-1":                                "--target",
		"subscription modify -f x --notices":                     "give no --notices",
		"subscription create A-1 -t a --stop-time soon":          "--stop-time",
		"subscription create A-1 -t a --exclude-operation merge": "replace",
		"subscription resync A-1 --from end":                     "--from",
		"subscription resync A-1 --from 1h -t a":                 "all the client's devices",
		"mirror":                                                 "CLIENT is missing",
		"tail A --from yesterday":                                "--from",
	} {
		steps.CommandSays(t, d, 2, command, complaint)
	}
	if sent := len(d.Read(d.Requests)) + len(d.Read(d.Source)); sent > 0 {
		t.Errorf("%d records were written", sent)
	}
	steps.CommandSays(t, d, 1, "status --brokers "+harness.FreeAddress(), "check --brokers")
	steps.CommandSays(t, d, 0, "version -o json", `"version":`)
}

func TestBashCompletion(t *testing.T) {
	d := suite.Deploy(t)
	binary, err := harness.Binary()
	harness.Check(t, err)
	script := steps.CommandSays(t, d, 0, "completion bash").Stdout + `COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _cmrelay; echo "${COMPREPLY[@]}"`
	for typed, want := range map[string]string{
		"sub": "subscription", "subscription del": "delete", "subscription create A-1 --target x --targets": "--targets-from", "run --exa": "--exactly-once",
	} {
		bash := exec.Command("bash", append([]string{"-c", script, "bash", binary}, strings.Fields(typed)...)...)
		if got := strings.TrimSpace(steps.RunTool(t, bash, "")); got != want {
			t.Errorf("%s: got %q, want %q", typed, got, want)
		}
	}
}

func TestTheDemosFaultAndItsNetwork(t *testing.T) {
	d := suite.Deploy(t, "A")
	steps.CommandSays(t, d, 1, "demo break A", "not a demo's broker")
	d.Read(d.Topic("A"))

	// The test's own broker has this port, so the demo must take another.
	_, taken, _ := strings.Cut(d.Brokers[0], ":")
	cmd, err := harness.Command(harness.Context(t), "demo", "--broker-port="+taken, "--http-port=0")
	harness.Check(t, err)
	demo, err := harness.StartProcess(cmd)
	harness.Check(t, err)
	defer demo.Kill()
	var export string
	harness.EventuallyTrue(t, "the demo prints its broker", func() bool {
		export = regexp.MustCompile(`CMRELAY_BROKERS=\S+\n`).FindString(demo.Log())
		return export != ""
	})
	d.Env = []string{
		strings.TrimSpace(export), "CMRELAY_GROUP=", "CMRELAY_SOURCE_TOPIC=", "CMRELAY_CLIENT_TOPIC=", "CMRELAY_SUBSCRIPTION_TOPIC=", "CMRELAY_RESPONSE_TOPIC=",
	}
	steps.CommandSays(t, d, 0, "demo break A")
	steps.CommandSays(t, d, 0, "publish CH-1 --path /p/c1/held")
	steps.AwaitCommand(t, d, 0, "client list -o json", `"reason":"topic-missing"`, `"held":1}`)
	steps.CommandSays(t, d, 0, "demo mend A")
	steps.AwaitCommand(t, d, 0, "tail A --exit", "/p/c1/held")

	// The network's traffic fits its schema, and reaches its three clients.
	if states := steps.CommandSays(t, d, 0, "tail assurance --from start --count 1 -o json", `"operationalState":"DISABLED"`); strings.Contains(states.Stdout, "administrativeState") {
		t.Errorf("the copy is not cut: %s", states.Stdout)
	}
	if trees := steps.CommandSays(t, d, 0, "mirror planner", "gnb-sligo-2", "nRPCI"); strings.Contains(trees.Stdout, "cork") || !strings.Contains(demo.Log(), "planner mirrors the 4 nodes") {
		t.Errorf("the demo printed %s, and the mirror has %s", demo.Log(), trees.Stdout)
	}
	steps.AwaitCommand(t, d, 0, "tail field --exit -o json", `"operation":"create"`, `"administrativeState":"LOCKED"`)
	if cells := steps.CommandSays(t, d, 0, "mirror field"); strings.Contains(cells.Stdout, "UNLOCKED") {
		t.Errorf("the locked cells are %s", cells.Stdout)
	}
	steps.CommandSays(t, d, 0, "dead-letters list -o json", "[]")
	harness.Check(t, demo.Stop(harness.Context(t)))
}
