package forwarding

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestOrderPerKeyHoldsAtAnyConcurrency(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		r := d.Start("--concurrency=5", "--max-poll-records=7")
		if members := steps.GroupMembers(t, d, d.Group); members != 5 || !strings.Contains(r.Log(), "more workers than partitions") {
			t.Errorf("the group has %d members, want 5 and a warning:\n%s", members, r.Log())
		}
		tr := steps.NewTraffic(t, d)
		tr.Send(1000)
		tr.Verify(true) // without a crash, neither mode repeats
	})
}

func TestOneWorkerAndOnePartitionKeepTheWholeSequence(t *testing.T) {
	t.Parallel()
	d := harness.DeployBare(t, suite.Cluster(t))
	d.CreateTopics(1, d.Source, d.Common, d.Requests, d.Responses, d.Topic("A"), d.Topic("B"))
	if r := d.Start("--concurrency=1"); strings.Contains(r.Log(), "more workers") {
		t.Errorf("a needless warning:\n%s", r.Log())
	}
	steps.NewTraffic(t, d).Send(2000)
	for i, record := range d.Await(d.Topic("A"), 2000) {
		if harness.ID(record) != i {
			t.Fatalf("event %d came as number %d", harness.ID(record), i)
		}
	}
}

func TestRolesRunInSeparateReplicas(t *testing.T) {
	d := suite.Deploy(t, "A", "B")
	d.Launch("--roles=forward")
	d.Start("--roles=forward")
	if members := steps.GroupMembers(t, d, d.Group+"-registry"); members != 0 {
		t.Errorf("the registry has %d members without its role", members)
	}
	subscriptions := d.Start("--roles=subscriptions")
	tr := steps.NewTraffic(t, d)
	tr.Send(100)
	d.Drain()
	if counted := steps.Forwarded(t, subscriptions); counted != 0 {
		t.Errorf("the replica for subscriptions forwarded %v events", counted)
	}
	subscriptions.Kill() // forwarding needs only the tables
	tr.Send(100)
	tr.Verify(true)
}

func TestAStaticMemberGetsItsPartitionsBackWithoutARebalance(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		// No session times out within the test, so only static membership can end the wait.
		d.Flags = append(d.Flags, "--concurrency=1")
		staying, leaving := d.Start("--instance-id=a"), d.Start("--instance-id=b")
		tr := steps.NewTraffic(t, d)
		stop := tr.Flow()
		steps.AwaitForwarding(t, leaving)
		assignments := func() map[string][]int32 {
			groups, err := d.Cluster.Admin.DescribeGroups(harness.Context(t), d.Group)
			harness.Check(t, err)
			all := map[string][]int32{}
			for _, member := range groups[d.Group].Members {
				if assigned, ok := member.Assigned.AsConsumer(); ok && len(assigned.Topics) > 0 {
					all[*member.InstanceID] = assigned.Topics[0].Partitions
				}
			}
			return all
		}
		before, moves := assignments(), strings.Count(staying.Log(), "partitions ")
		harness.Check(t, leaving.Stop(harness.Context(t)))
		steps.AwaitForwarding(t, d.Start("--instance-id=b"))
		if after := assignments(); len(before) != 2 || !maps.EqualFunc(before, after, slices.Equal) || strings.Count(staying.Log(), "partitions ") != moves {
			t.Errorf("the assignments went from %v to %v:\n%s", before, after, staying.Log())
		}
		stop()
		tr.Verify(true)
	})
}

// A replica that wakes from a freeze may write an old row over a new one. Here the test writes it.
func TestAStaleRowIsIgnoredAndWrittenAgain(t *testing.T) {
	d := suite.Deploy(t, "A", "B")
	d.Start()
	d.Subscribe("A-1", []string{"CH-1"})
	d.Subscribe("B-1", []string{"CH-1"})
	table := d.Group + "-routes-table"
	rows := d.Read(table)
	d.Publish(&kgo.Record{Topic: table, Key: rows[0].Key, Value: rows[0].Value, Headers: rows[0].Headers})
	d.Publish(harness.Event("CH-1", 1, harness.Change("/p")))
	d.Drain()
	steps.WantIDs(t, "B", d.Read(d.Topic("B")), 1)

	// Compaction keeps the last record of a key, so that must be right again.
	if repaired := d.Await(table, len(rows)+2); string(repaired[len(repaired)-1].Value) != string(rows[1].Value) {
		t.Errorf("the row ends as %s, want %s", repaired[len(repaired)-1].Value, rows[1].Value)
	}
}
