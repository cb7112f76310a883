package subscriptions

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// Two replicas decide one request, and the client's topic comes or goes between their verdicts. The first one's row
// arrives after the second has read the table, and before the second's row.
func TestAReplyAgreesWithTheRowThatCounts(t *testing.T) {
	t.Parallel()
	for name, firstAccepts := range map[string]bool{"accepted-then-refused": true, "refused-then-accepted": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := harness.Deploy(t, suite.Cluster(t))
			table := d.Group + "-registry-table"
			// The same instance id hands the registry over at once, without a wait for the session's end.
			startAndHoldRows := func() (*harness.Proxy, *harness.Replica) {
				proxy := d.Proxy()
				proxy.Intercept(steps.Holding(func(call harness.Call) bool { return call.Is(kmsg.Produce, table) }))
				return proxy, proxy.Launch("--roles=forward,subscriptions", "--instance-id=a")
			}
			if firstAccepts {
				d.AddClients("A")
			}
			first, frozen := startAndHoldRows()
			d.Publish(d.Create("A-1", []string{"CH-1"}))
			first.AwaitFaults(1)
			frozen.Freeze()

			if firstAccepts {
				harness.Check(t, d.Cluster.DeleteTopics(harness.Context(t), d.Topic("A")))
			} else {
				d.AddClients("A")
			}
			second, _ := startAndHoldRows()
			second.AwaitFaults(1)
			if firstAccepts {
				d.AddClients("A")
			}
			first.Intercept(nil)
			d.Await(table, 1)
			second.Intercept(nil)

			reply, err := harness.ParseReply(d.Await(d.Responses, 1)[0])
			harness.Check(t, err)
			if accepted := reply.Reason == ""; accepted != firstAccepts {
				t.Errorf("the reply's reason is %q, which is not the verdict of the first row", reply.Reason)
			}
			d.Publish(harness.Event("CH-1", 1, harness.Change("/p")))
			d.DrainHeld()
			if served := len(d.Read(d.Topic("A"))) > 0; served != (reply.Reason == "") {
				t.Errorf("the reply's reason is %q, and whether the subscription is served is %t", reply.Reason, served)
			}
		})
	}
}
