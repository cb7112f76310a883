package faults

import (
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestKilledAgainAndAgainUnderLoad(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		d.ShortSessions()
		d.Flags = append(d.Flags, "--max-poll-records=5") // so that a replica is nearly always inside a batch
		replicas := []*harness.Replica{d.Start(), d.Start()}
		tr := steps.NewTraffic(t, d)
		stop := tr.Flow()
		for kill := range 5 {
			steps.AwaitForwarding(t, replicas[kill%2])
			replicas[kill%2].Kill()
			replicas[kill%2] = d.Launch()
		}
		stop()
		for _, r := range replicas {
			harness.Check(t, r.AwaitReady(harness.Context(t)))
		}
		tr.Verify(exactlyOnce)
	})
}

// The worst moment for a crash is between a batch's copies and its commit.
// Without transactions the checker must find repeats there, or its silence elsewhere would prove nothing.
func TestKilledBeforeTheCommitRepeatsOnlyWithoutTransactions(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		d.ShortSessions()
		proxy := d.Proxy()
		r := proxy.Start()
		tr := steps.NewTraffic(t, d)
		proxy.Intercept(steps.Holding(steps.EndOfBatch(d)))
		tr.Send(100)
		proxy.AwaitFaults(1)
		r.Kill()
		proxy.Close()
		d.Start()
		tr.Verify(exactlyOnce)
		if !exactlyOnce && len(tr.Audit(d.Topic("A")).Repeated) == 0 {
			t.Error("the checker has found no repeat")
		}
	})
}

func TestReplicasGoOneFiveTwoFour(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		d.ShortSessions()
		steps.AddPartitions(t, d, 12)
		first := d.Start()
		d.Subscribe("A-ballast", steps.Numbered("idle-", 5000)) // so that loading the tables takes a while
		tr := steps.NewTraffic(t, d)
		stop := tr.Flow()
		tr.AwaitProgress()

		five := []*harness.Replica{first, d.Launch(), d.Launch(), d.Launch(), d.Launch()}
		five[4].Kill() // still loading
		five[3].Signal(syscall.SIGTERM)
		first.Signal(syscall.SIGTERM)
		four := []*harness.Replica{five[1], five[2], d.Launch(), d.Launch()}
		for _, stopped := range []*harness.Replica{first, five[3]} {
			harness.Check(t, stopped.Wait(harness.Context(t)))
		}
		for _, r := range four {
			steps.AwaitForwarding(t, r)
		}
		stop()
		tr.Verify(exactlyOnce)
	})
}

func TestAReplicaFrozenPastItsSessionCommitsNothing(t *testing.T) {
	t.Parallel()
	for _, moment := range []string{"writing", "committing"} {
		t.Run(moment, func(t *testing.T) {
			suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
				d.ShortSessions()
				d.Flags = append(d.Flags, "--concurrency=1")
				proxy := d.Proxy()
				frozen := proxy.Start()
				tr := steps.NewTraffic(t, d)
				match := steps.EndOfBatch(d)
				if moment == "writing" {
					match = func(call harness.Call) bool { return call.Is(kmsg.Produce, d.Topic("A")) }
				}
				proxy.Intercept(steps.Holding(match))
				tr.Send(100)
				proxy.AwaitFaults(1)
				frozen.Freeze()

				other := d.Start()
				tr.Send(100)
				d.Drain()
				proxy.Intercept(nil)
				frozen.Thaw()
				// Its batch is older than the group's offsets, so a commit of it would show as lag.
				harness.EventuallyTrue(t, "the woken replica has joined again", func() bool {
					joined := steps.GroupMembers(t, d, d.Group) == 2
					if lag, err := d.Cluster.Lag(harness.Context(t), d.Group, d.Source); err == nil && lag > 0 {
						t.Fatalf("the offsets have gone back by %d", lag)
					}
					return joined
				})
				if counted := steps.Forwarded(t, frozen); counted > 0 {
					t.Errorf("the woken replica counts %v events as committed", counted)
				}

				harness.Check(t, other.Stop(harness.Context(t)))
				tr.Send(100)
				tr.Verify(exactlyOnce)
			})
		})
	}
}
