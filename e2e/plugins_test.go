package e2e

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
	"github.com/cmrelay/cmrelay/internal/onap/ncmp/ncmptest"
)

// pluginSide plays a plugin by hand.
type pluginSide struct {
	*harness.Deployment
	t        *testing.T
	requests *harness.Tail
	seen     int
}

func tellPlugins(t *testing.T, d *harness.Deployment, format, plugin string) *pluginSide {
	d.TellPlugins(format, plugin)
	d.CreateTopics(3, d.PluginRequests(), d.PluginAnswers(), d.Lifecycle)
	return &pluginSide{Deployment: d, t: t, requests: d.Tail(d.PluginRequests())}
}

// next waits for a request that has all the texts in its type, correlation id or value. It passes over others, because
// a slow test gets repeats.
func (p *pluginSide) next(texts ...string) (request *kgo.Record) {
	p.t.Helper()
	harness.Eventually(p.t, func() error {
		var got []string
		for i, record := range p.requests.Records()[p.seen:] {
			said := fmt.Sprint(harness.Header(record, "ce_type"), " ", harness.Header(record, "ce_correlationid"), " ", string(record.Value))
			if got = append(got, said); !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(said, text) }) {
				request, p.seen = record, p.seen+i+1
				return nil
			}
		}
		return fmt.Errorf("no request has %q:\n%s", texts, strings.Join(got, "\n"))
	})
	return request
}

func (p *pluginSide) answer(request *kgo.Record, accepted bool) {
	p.Publish(harness.PluginAnswer(p.PluginAnswers(), request, accepted))
}

// awaitState waits until a subscription's last reply has these accepted, pending and rejected targets.
func (p *pluginSide) awaitState(id, want string) {
	p.t.Helper()
	harness.Eventually(p.t, func() error {
		var last harness.Reply
		for _, record := range p.Replies().Records() {
			if string(record.Key) == id {
				last, _ = harness.ParseReply(record)
			}
		}
		if got := fmt.Sprint(last.Accepted, last.Pending, last.Rejected); got != want || last.Reason != "" {
			return fmt.Errorf("%s has %s %s, want %s", id, got, last.Reason, want)
		}
		return nil
	})
}

func TestPluginsAreAskedForWhatIsSubscribed(t *testing.T) {
	p := tellPlugins(t, deploy(t, "A", "B"), "predicates", "dmi")
	p.ShortSessions()
	first := p.Start()
	p.Publish(p.Create("A-1", []string{"ch-1", "/Net=W"}, "/p/c1"))
	p.awaitState("A-1", "[/Net=W] [ch-1] []")
	asked := p.next("CreateRequest A-1#dmi", `{"data":{"cmHandles":[{"cmhandleId":"ch-1","privateProperties":{}}],"predicates":[{"targetFilter":["ch-1"],`+
		`"scopeFilter":{"datastore":"ncmp-datastore:passthrough-operational","xpathFilter":["/p/c1"]}}]}}`)

	commandSays(t, p.Deployment, 0, "subscription create B-1 --target ch-1 --filter /p/c1 --datastore ncmp-datastore:passthrough-operational",
		"B-1 accepted", "1 target pending")

	// Copies don't wait for the plugin, and neither junk nor another's answer counts as its own.
	p.Publish(harness.Event("ch-1", 1, harness.Change("/p/c1")))
	p.Await(p.Topic("A"), 1)
	foreign := harness.PluginAnswer(p.PluginAnswers(), asked, true)
	foreign.Headers = append(foreign.Headers, harness.Headers("ce_correlationid", "A-1#other")...)
	p.Publish(foreign, &kgo.Record{Topic: p.PluginAnswers(), Value: []byte("junk")})
	p.AwaitMetric(1, "cmrelay_plugin_answers_total", `result="unreadable"`)
	p.next("CreateRequest A-1#dmi", `"ch-1"`)
	commandSays(t, p.Deployment, 0, "status", "PLUGIN dmi has accepted 0 filters", "yet to answer for 1")
	p.answer(asked, true) // It is late, as the request has been repeated.
	p.awaitState("A-1", "[ch-1 /Net=W] [] []")
	p.awaitState("B-1", "[ch-1] [] []")
	p.Subscribe("B-1", []string{"ch-1"}, "/p/c1")

	p.Publish(harness.LifecycleEvent(p.Lifecycle, "create", "ch-2", "/Net=W/Node=2"))
	p.answer(p.next("CreateRequest A-1#dmi", `"targetFilter":["ch-2"]`), false)
	p.awaitState("A-1", "[ch-1] [] [/Net=W]")
	commandSays(t, p.Deployment, 0, "doctor", "warning plugins dmi has accepted 1 filter of its devices, and rejected 1")

	// The replica dies before it hears of a request, and the subscription ends meanwhile.
	p.Publish(harness.LifecycleEvent(p.Lifecycle, "create", "ch-3", "/Net=W/Node=3"))
	p.next("CreateRequest A-1#dmi", `"targetFilter":["ch-3"]`)
	first.Kill()
	p.Publish(p.Delete("A-1"))
	p.Start()
	p.Start()
	p.answer(p.next("DeleteRequest A-1#dmi", `"targetFilter":["ch-2","ch-3"]`), true)
	p.Unsubscribe("B-1")
	p.answer(p.next("DeleteRequest B-1#dmi", `"targetFilter":["ch-1"]`), true)
	p.AwaitMetric(0, "cmrelay_plugin_filters")
	for _, request := range p.requests.Records() {
		if request.Partition != asked.Partition || string(request.Key) == "B-1" && harness.Header(request, "ce_type") == harness.CreateType {
			t.Errorf("partition %d has %q %s", request.Partition, request.Headers, request.Value)
		}
		harness.Check(t, checkMessage(t, "pluginRequest", request))
	}
	for _, reply := range p.Replies().Records() {
		harness.Check(t, checkMessage(t, "reply", reply))
	}
	harness.Check(t, checkMessage(t, "pluginAnswer", foreign))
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
	harness.Check(t, checkMessage(t, "pluginRequest", got))
}

func TestThePluginGetsWhatNCMPSentForTheCapturedJob(t *testing.T) {
	p := tellPlugins(t, deploy(t, "A"), "data-job", ncmptest.Plugin)
	server := withNCMP(t, p.Deployment)
	server.On(ncmptest.Search+"?outputDmiProperties=true", ncmptest.OK(server.Captured(ncmptest.Search)))
	p.Publish(capturedRecords(t, "lifecycle-v1.jsonl", "ncmp-events", p.Lifecycle)...)
	r := p.Start("--log-level=debug")
	p.AwaitMetric(1, ncmpReads, `outcome="ok"`)
	job := capturedRecords(t, "data-job.jsonl", "subscription", p.Requests)
	captured := slices.Collect(strings.Lines(repositoryFile(t, "e2e/testdata/ncmp/data-job.jsonl")))

	first := p.Ask("A-job1", job[0])
	if len(first.Pending) != 2 {
		t.Fatalf("the first reply is %s", first.Record.Value)
	}
	asked := p.next()
	wantCaptured(t, asked, captured[2])
	p.answer(asked, true)
	p.awaitState("A-job1", fmt.Sprint(first.Pending, " [] []"))

	// This is how an operator has a plugin that has forgotten everything asked again.
	p.seen = len(p.Read(p.PluginRequests()))
	harness.Check(t, p.Cluster.DeleteTopics(harness.Context(t), p.Group+"-plugins-table"))
	wantCaptured(t, p.next(), captured[2])

	p.Publish(job[1])
	wantCaptured(t, p.next("DeleteRequest"), captured[3])
	if shown := r.Log() + p.Run("", "status", "-o", "json").Stdout; strings.Contains(shown, "rack") {
		t.Errorf("a private property is shown:\n%s", shown)
	}
}
