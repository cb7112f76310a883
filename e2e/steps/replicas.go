package steps

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// ForwardedTotal is the metric that counts the source's events.
const ForwardedTotal = "cps_ncmp_cm_avc_events_forwarded_total"

// Forwarded gives a replica's count of the source's events.
func Forwarded(t *testing.T, r *harness.Replica) float64 {
	t.Helper()
	metrics, err := r.Metrics(harness.Context(t))
	harness.Check(t, err)
	return metrics.Sum(ForwardedTotal)
}

// AwaitPage waits until a page has this status and holds each of the texts.
func AwaitPage(t *testing.T, r *harness.Replica, path string, status int, texts ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		got, body, err := r.Get(harness.Context(t), path)
		if err == nil && (got != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(body, text) })) {
			return fmt.Errorf("%s answers %d, want %d with %q: %.500s", path, got, status, texts, body)
		}
		return err
	})
}

// AwaitLog waits until a replica's log holds a text, in any case.
func AwaitLog(t *testing.T, r *harness.Replica, text string) {
	t.Helper()
	harness.EventuallyTrue(t, "the log holds "+text, func() bool { return strings.Contains(strings.ToLower(r.Log()), strings.ToLower(text)) })
}

// GroupMembers counts a group's members.
func GroupMembers(t *testing.T, d *harness.Deployment, group string) int {
	t.Helper()
	groups, err := d.Cluster.Admin.DescribeGroups(harness.Context(t), group)
	harness.Check(t, err)
	return len(groups[group].Members)
}

// AwaitForwarding waits until a replica has forwarded another event.
func AwaitForwarding(t *testing.T, r *harness.Replica) {
	t.Helper()
	before := Forwarded(t, r)
	harness.EventuallyTrue(t, "the replica forwards", func() bool { return Forwarded(t, r) > before })
}

// Holding is a rule that holds the calls that match.
func Holding(match func(harness.Call) bool) harness.Rule {
	return func(call harness.Call) harness.Verdict {
		if match(call) {
			return harness.Hold
		}
		return harness.Pass
	}
}

// EndOfBatch matches the request that makes the forwarder's batch final, in either mode.
func EndOfBatch(d *harness.Deployment) func(harness.Call) bool {
	return func(call harness.Call) bool {
		return call.Key == kmsg.EndTxn || call.Key == kmsg.OffsetCommit && call.Group == d.Group
	}
}
