package e2e

import (
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

func awaitForwarding(t *testing.T, r *harness.Replica) {
	t.Helper()
	before := forwarded(t, r)
	harness.EventuallyTrue(t, "the replica forwards", func() bool { return forwarded(t, r) > before })
}

// holding is a rule that holds the calls that match.
func holding(match func(harness.Call) bool) harness.Rule {
	return func(call harness.Call) harness.Verdict {
		if match(call) {
			return harness.Hold
		}
		return harness.Pass
	}
}

// endOfBatch matches the request that makes the forwarder's batch final, in either mode.
func endOfBatch(d *harness.Deployment) func(harness.Call) bool {
	return func(call harness.Call) bool {
		return call.Key == kmsg.EndTxn || call.Key == kmsg.OffsetCommit && call.Group == d.Group
	}
}

func TestKilledAgainAndAgainUnderLoad(t *testing.T) {
	inBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		d.ShortSessions()
		d.Flags = append(d.Flags, "--max-poll-records=5") // so that a replica is nearly always inside a batch
		replicas := []*harness.Replica{d.Start(), d.Start()}
		tr := newTraffic(t, d)
		stop := tr.flow()
		for kill := range 5 {
			awaitForwarding(t, replicas[kill%2])
			replicas[kill%2].Kill()
			replicas[kill%2] = d.Launch()
		}
		stop()
		for _, r := range replicas {
			harness.Check(t, r.AwaitReady(harness.Context(t)))
		}
		tr.verify(exactlyOnce)
	})
}

// The worst moment for a crash is between a batch's copies and its commit.
// Without transactions the checker must find repeats there, or its silence elsewhere would prove nothing.
func TestKilledBeforeTheCommitRepeatsOnlyWithoutTransactions(t *testing.T) {
	inBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		d.ShortSessions()
		proxy := d.Proxy()
		r := proxy.Start()
		tr := newTraffic(t, d)
		proxy.Intercept(holding(endOfBatch(d)))
		tr.send(100)
		proxy.AwaitFaults(1)
		r.Kill()
		proxy.Close()
		d.Start()
		tr.verify(exactlyOnce)
		if !exactlyOnce && len(tr.audit(d.Topic("A")).repeated) == 0 {
			t.Error("the checker has found no repeat")
		}
	})
}

func TestReplicasGoOneFiveTwoFour(t *testing.T) {
	inBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		d.ShortSessions()
		addPartitions(t, d, 12)
		first := d.Start()
		d.Subscribe("A-ballast", numbered("idle-", 5000)) // so that loading the tables takes a while
		tr := newTraffic(t, d)
		stop := tr.flow()
		tr.awaitProgress()

		five := []*harness.Replica{first, d.Launch(), d.Launch(), d.Launch(), d.Launch()}
		five[4].Kill() // still loading
		five[3].Signal(syscall.SIGTERM)
		first.Signal(syscall.SIGTERM)
		four := []*harness.Replica{five[1], five[2], d.Launch(), d.Launch()}
		for _, stopped := range []*harness.Replica{first, five[3]} {
			harness.Check(t, stopped.Wait(harness.Context(t)))
		}
		for _, r := range four {
			awaitForwarding(t, r)
		}
		stop()
		tr.verify(exactlyOnce)
	})
}

func TestAReplicaFrozenPastItsSessionCommitsNothing(t *testing.T) {
	t.Parallel()
	for _, moment := range []string{"writing", "committing"} {
		t.Run(moment, func(t *testing.T) {
			inBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
				d.ShortSessions()
				d.Flags = append(d.Flags, "--concurrency=1")
				proxy := d.Proxy()
				frozen := proxy.Start()
				tr := newTraffic(t, d)
				match := endOfBatch(d)
				if moment == "writing" {
					match = func(call harness.Call) bool { return call.Is(kmsg.Produce, d.Topic("A")) }
				}
				proxy.Intercept(holding(match))
				tr.send(100)
				proxy.AwaitFaults(1)
				frozen.Freeze()

				other := d.Start()
				tr.send(100)
				d.Drain()
				proxy.Intercept(nil)
				frozen.Thaw()
				// Its batch is older than the group's offsets, so a commit of it would show as lag.
				harness.EventuallyTrue(t, "the woken replica has joined again", func() bool {
					joined := groupMembers(t, d, d.Group) == 2
					if lag, err := d.Cluster.Lag(harness.Context(t), d.Group, d.Source); err == nil && lag > 0 {
						t.Fatalf("the offsets have gone back by %d", lag)
					}
					return joined
				})
				if counted := forwarded(t, frozen); counted > 0 {
					t.Errorf("the woken replica counts %v events as committed", counted)
				}

				harness.Check(t, other.Stop(harness.Context(t)))
				tr.send(100)
				tr.verify(exactlyOnce)
			})
		})
	}
}
