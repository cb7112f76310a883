package onap

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
	"github.com/cmrelay/cmrelay/internal/onap/ncmp/ncmptest"
)

func TestPluginsAreAskedForWhatIsSubscribed(t *testing.T) {
	p := steps.TellPlugins(t, suite.Deploy(t, "A", "B"), "predicates", "dmi")
	p.ShortSessions()
	first := p.Start()
	p.Publish(p.Create("A-1", []string{"ch-1", "/Net=W"}, "/p/c1"))
	p.AwaitState("A-1", "[/Net=W] [ch-1] []")
	asked := p.Next("CreateRequest A-1#dmi", `{"data":{"cmHandles":[{"cmhandleId":"ch-1","privateProperties":{}}],"predicates":[{"targetFilter":["ch-1"],`+
		`"scopeFilter":{"datastore":"ncmp-datastore:passthrough-operational","xpathFilter":["/p/c1"]}}]}}`)

	steps.CommandSays(t, p.Deployment, 0, "subscription create B-1 --target ch-1 --filter /p/c1 --datastore ncmp-datastore:passthrough-operational",
		"B-1 accepted", "1 target pending")

	// Copies don't wait for the plugin, and neither junk nor another's answer counts as its own.
	p.Publish(harness.Event("ch-1", 1, harness.Change("/p/c1")))
	p.Await(p.Topic("A"), 1)
	foreign := harness.PluginAnswer(p.PluginAnswers(), asked, true)
	foreign.Headers = append(foreign.Headers, harness.Headers("ce_correlationid", "A-1#other")...)
	p.Publish(foreign, &kgo.Record{Topic: p.PluginAnswers(), Value: []byte("junk")})
	p.AwaitMetric(1, "cmrelay_plugin_answers_total", `result="unreadable"`)
	p.Next("CreateRequest A-1#dmi", `"ch-1"`)
	steps.CommandSays(t, p.Deployment, 0, "status", "PLUGIN dmi has accepted 0 filters", "yet to answer for 1")
	p.Answer(asked, true) // It is late, as the request has been repeated.
	p.AwaitState("A-1", "[ch-1 /Net=W] [] []")
	p.AwaitState("B-1", "[ch-1] [] []")
	p.Subscribe("B-1", []string{"ch-1"}, "/p/c1")

	p.Publish(harness.LifecycleEvent(p.Lifecycle, "create", "ch-2", "/Net=W/Node=2"))
	p.Answer(p.Next("CreateRequest A-1#dmi", `"targetFilter":["ch-2"]`), false)
	p.AwaitState("A-1", "[ch-1] [] [/Net=W]")
	steps.CommandSays(t, p.Deployment, 0, "doctor", "warning plugins dmi has accepted 1 filter of its devices, and rejected 1")

	// The replica dies before it hears of a request, and the subscription ends meanwhile.
	p.Publish(harness.LifecycleEvent(p.Lifecycle, "create", "ch-3", "/Net=W/Node=3"))
	p.Next("CreateRequest A-1#dmi", `"targetFilter":["ch-3"]`)
	first.Kill()
	p.Publish(p.Delete("A-1"))
	p.Start()
	p.Start()
	p.Answer(p.Next("DeleteRequest A-1#dmi", `"targetFilter":["ch-2","ch-3"]`), true)
	p.Unsubscribe("B-1")
	p.Answer(p.Next("DeleteRequest B-1#dmi", `"targetFilter":["ch-1"]`), true)
	p.AwaitMetric(0, "cmrelay_plugin_filters")
	for _, request := range p.Asked.Records() {
		if request.Partition != asked.Partition || string(request.Key) == "B-1" && harness.Header(request, "ce_type") == harness.CreateType {
			t.Errorf("partition %d has %q %s", request.Partition, request.Headers, request.Value)
		}
		harness.Check(t, steps.CheckMessage(t, "pluginRequest", request))
	}
	for _, reply := range p.Replies().Records() {
		harness.Check(t, steps.CheckMessage(t, "reply", reply))
	}
	harness.Check(t, steps.CheckMessage(t, "pluginAnswer", foreign))
}

// wantCaptured compares a request with one that NCMP wrote, but for its id and time.
func wantCaptured(t *testing.T, got *kgo.Record, line string) {
	t.Helper()
	var want struct {
		Key     string
		Headers map[string]string
		Value   json.RawMessage
	}
	harness.Check(t, json.Unmarshal([]byte(line), &want))
	headers := map[string]string{}
	for _, header := range got.Headers {
		headers[header.Key] = string(header.Value)
	}
	for _, name := range []string{"ce_id", "ce_time"} {
		if len(headers[name]) == len(want.Headers[name]) {
			headers[name] = want.Headers[name]
		}
	}
	var gotValue, wantValue any
	harness.Check(t, errors.Join(json.Unmarshal(got.Value, &gotValue), json.Unmarshal(want.Value, &wantValue)))
	if string(got.Key) != want.Key || !maps.Equal(headers, want.Headers) || !reflect.DeepEqual(gotValue, wantValue) {
		t.Errorf("got %s %q %s\nwant %s", got.Key, headers, got.Value, line)
	}
	harness.Check(t, steps.CheckMessage(t, "pluginRequest", got))
}

func TestThePluginGetsWhatNCMPSentForTheCapturedJob(t *testing.T) {
	p := steps.TellPlugins(t, suite.Deploy(t, "A"), "data-job", ncmptest.Plugin)
	server := steps.WithNCMP(t, p.Deployment)
	server.On(ncmptest.Search+"?outputDmiProperties=true", ncmptest.OK(server.Captured(ncmptest.Search)))
	p.Publish(steps.CapturedRecords(t, "lifecycle-v1.jsonl", "ncmp-events", p.Lifecycle)...)
	r := p.Start("--log-level=debug")
	p.AwaitMetric(1, ncmpReads, `outcome="ok"`)
	job := steps.CapturedRecords(t, "data-job.jsonl", "subscription", p.Requests)
	captured := slices.Collect(strings.Lines(steps.RepositoryFile(t, "e2e/testdata/ncmp/data-job.jsonl")))

	first := p.Ask("A-job1", job[0])
	if len(first.Pending) != 2 {
		t.Fatalf("the first reply is %s", first.Record.Value)
	}
	asked := p.Next()
	wantCaptured(t, asked, captured[2])
	p.Answer(asked, true)
	p.AwaitState("A-job1", fmt.Sprint(first.Pending, " [] []"))

	// This is how an operator has a plugin that has forgotten everything asked again.
	p.Seen = len(p.Read(p.PluginRequests()))
	harness.Check(t, p.Cluster.DeleteTopics(harness.Context(t), p.Group+"-plugins-table"))
	wantCaptured(t, p.Next(), captured[2])

	p.Publish(job[1])
	wantCaptured(t, p.Next("DeleteRequest"), captured[3])
	if shown := r.Log() + p.Run("", "status", "-o", "json").Stdout; strings.Contains(shown, "rack") {
		t.Errorf("a private property is shown:\n%s", shown)
	}
}
