package steps

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/onap/ncmp/ncmptest"
)

// CapturedRecords reads what a running NCMP had on one of its topics, for another topic.
func CapturedRecords(t *testing.T, file, from, to string) (records []*kgo.Record) {
	t.Helper()
	for line := range strings.Lines(RepositoryFile(t, "e2e/testdata/ncmp/"+file)) {
		var captured struct {
			Topic, Key    string
			HeadersBase64 map[string][]byte
			Value         json.RawMessage
		}
		harness.Check(t, json.Unmarshal([]byte(line), &captured))
		record := &kgo.Record{Topic: to, Key: []byte(captured.Key), Value: captured.Value}
		for name, value := range captured.HeadersBase64 {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: value})
		}
		if captured.Topic == from {
			records = append(records, record)
		}
	}
	return records
}

// WithNCMP starts a stand-in for NCMP, and points the deployment at it.
func WithNCMP(t *testing.T, d *harness.Deployment) *ncmptest.Server {
	server := ncmptest.Start(t)
	d.Env = append(d.Env, "CMRELAY_NCMP_URL="+server.URL, "CMRELAY_NCMP_USERNAME="+ncmptest.Username, "CMRELAY_NCMP_PASSWORD="+ncmptest.Password)
	return server
}

// PluginSide plays a plugin by hand.
type PluginSide struct {
	*harness.Deployment
	t     *testing.T
	Asked *harness.Tail
	Seen  int
}

// TellPlugins has the deployment ask a plugin for events, and returns that plugin's side.
func TellPlugins(t *testing.T, d *harness.Deployment, format, plugin string) *PluginSide {
	d.TellPlugins(format, plugin)
	d.CreateTopics(3, d.PluginRequests(), d.PluginAnswers(), d.Lifecycle)
	return &PluginSide{Deployment: d, t: t, Asked: d.Tail(d.PluginRequests())}
}

// Next waits for a request that has all the texts in its type, correlation id or value. It passes over others, because
// a slow test gets repeats.
func (p *PluginSide) Next(texts ...string) (request *kgo.Record) {
	p.t.Helper()
	harness.Eventually(p.t, func() error {
		var got []string
		for i, record := range p.Asked.Records()[p.Seen:] {
			said := fmt.Sprint(harness.Header(record, "ce_type"), " ", harness.Header(record, "ce_correlationid"), " ", string(record.Value))
			if got = append(got, said); !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(said, text) }) {
				request, p.Seen = record, p.Seen+i+1
				return nil
			}
		}
		return fmt.Errorf("no request has %q:\n%s", texts, strings.Join(got, "\n"))
	})
	return request
}

// Answer accepts or rejects a request.
func (p *PluginSide) Answer(request *kgo.Record, accepted bool) {
	p.Publish(harness.PluginAnswer(p.PluginAnswers(), request, accepted))
}

// AwaitState waits until a subscription's last reply has these accepted, pending and rejected targets.
func (p *PluginSide) AwaitState(id, want string) {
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
