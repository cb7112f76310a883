// Package e2e tests the built binary from outside, on the embedded broker or on Apache Kafka. See docs/testing.md.
package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

var suite harness.Suite

func TestMain(m *testing.M) { suite.Run(m) }

// deploy gives the test its own topics on the shared cluster, and lets it run beside the others.
func deploy(t *testing.T, clients ...string) *harness.Deployment {
	t.Helper()
	t.Parallel()
	return harness.Deploy(t, suite.Cluster(t), clients...)
}

// inBothModes runs a test with --exactly-once off and on, each on a deployment of its own.
func inBothModes(t *testing.T, clients []string, test func(t *testing.T, d *harness.Deployment, exactlyOnce bool)) {
	t.Parallel()
	for name, exactlyOnce := range map[string]bool{"at-least-once": false, "exactly-once": true} {
		t.Run(name, func(t *testing.T) {
			d := deploy(t, clients...)
			d.Flags = append(d.Flags, fmt.Sprintf("--exactly-once=%t", exactlyOnce))
			test(t, d, exactlyOnce)
		})
	}
}

// wantIDs checks that the records are exactly the events with these ids, each once.
func wantIDs(t *testing.T, what string, records []*kgo.Record, want ...int) {
	t.Helper()
	if got := harness.IDs(records); !slices.Equal(got, want) {
		t.Errorf("%s has the events %v, want %v", what, got, want)
	}
}
