package steps

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// WantAccepted waits for n replies in all, none of which may be a refusal.
func WantAccepted(t *testing.T, d *harness.Deployment, n int) {
	t.Helper()
	harness.EventuallyTrue(t, fmt.Sprintf("%d replies have come", n), func() bool { return len(d.Replies().Records()) >= n })
	for _, record := range d.Replies().Records() {
		if harness.Header(record, "ce_reason") != "" {
			t.Fatalf("%s was refused: %q", record.Key, record.Headers)
		}
	}
}

// WantListed checks the ids that `cmrelay subscription list` prints.
func WantListed(t *testing.T, d *harness.Deployment, want ...string) {
	t.Helper()
	result := d.Run("", "subscription", "list", "-o", "json")
	var listed []struct{ SubscriptionID string }
	if err := json.Unmarshal([]byte(result.Stdout), &listed); err != nil || result.Code != 0 {
		t.Fatalf("subscription list: %v: %+v", err, result)
	}
	var ids []string
	for _, subscription := range listed {
		ids = append(ids, subscription.SubscriptionID)
	}
	if !slices.Equal(ids, want) {
		t.Errorf("%d subscriptions are listed, want %d: %.300s", len(ids), len(want), result.Stdout)
	}
}

// SubscribeAll subscribes each client to one cm-handle, with one write.
func SubscribeAll(t *testing.T, d *harness.Deployment, clients []string, handle string, filter func(client string) string) {
	t.Helper()
	before := len(d.Replies().Records())
	var requests []*kgo.Record
	for _, client := range clients {
		requests = append(requests, d.Create(client+"-1", []string{handle}, filter(client)))
	}
	d.Publish(requests...)
	WantAccepted(t, d, before+len(requests))
}

// The ce_type of the requests that change a subscription.
const (
	ModifyType = "subscriptionModifyRequest"
	ResyncType = "subscriptionResyncRequest"
)

// WithMembers adds members, given as JSON, to the body of a request.
func WithMembers(body, members string) string {
	return strings.Replace(body, `{"data":{`, `{"data":{`+members+",", 1)
}

// ResyncBody is the value of a resync request, with more members, each after a comma.
func ResyncBody(id, members string) string {
	return fmt.Sprintf(`{"data":{"subscriptionId":%q%s}}`, id, members)
}

// Accept sends a request that has to be accepted.
func Accept(t *testing.T, d *harness.Deployment, id, ceType, body string) {
	t.Helper()
	reply := d.Ask(id, d.Request(ceType, body))
	if want := strings.Replace(ceType, "Request", "Response", 1); reply.Reason != "" || harness.Header(reply.Record, "ce_type") != want {
		t.Fatalf("%s was answered with the headers %q", body, reply.Record.Headers)
	}
}
