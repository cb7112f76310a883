package upgrade

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// The ids of the events that are sent beside the traffic. They are above any of the traffic's.
const (
	replayedID = 1_000_000 + iota
	unreplayedID
	unreadableID
	cacheEditID
	probeID               // and one more for each probe
	noticedID = 2_000_000 // and one more for each of G's events
)

// cachedDevices are enough to have trees on both replicas' partitions of the cache.
const cachedDevices = 4

const getStill = "cache get STILL --include-descendants"

// upgrade is a deployment that goes from the released binary to the one under test. Its clients are:
//
//	A  gets the traffic all along.
//	B  is suspended by the release, and mended after the upgrade.
//	C  subscribes to every cm-handle, with a filter.
//	D  has dead letters, and the release replays one of them.
//	E  has its subscription deleted by the release.
//	F  subscribes while both binaries run.
//	G  has notices, and the release serves its replay. The first release had neither.
type upgrade struct {
	t                 *testing.T
	d                 *harness.Deployment
	exactlyOnce       bool
	released, current string // the binaries

	replicas  [2]*harness.Replica
	stateDirs [2]string // each outlives its replica, as a volume does
	traffic   *steps.Traffic
	mendB     func()
	g         *steps.Streams // nil without that client
	still     any            // what the release's `cache get` has printed
	edits     int            // how many rounds of edits the cached devices have had
	probes    int
}

// releasedRights are those that a release's manual asked for.
func releasedRights(t *testing.T, commit string) []steps.Right {
	t.Helper()
	return steps.RightsIn(t, "e2e/testdata/released/acls-"+commit[:7]+".md")
}

func TestARollingUpgrade(t *testing.T) {
	t.Parallel()
	binaries := map[string]string{}
	for _, commit := range []string{harness.FirstRelease, harness.LastRelease} {
		binaries[commit] = steps.ReleasedBinary(t, commit) // Without a history this skips even in CI, which can't install one.
	}
	cluster, security := steps.SecuredCluster(t, harness.Options{Real: harness.Real()}, steps.WithSCRAM)

	for name, c := range map[string]struct {
		from                 string
		exactlyOnce, notices bool
	}{
		"at-least-once":                   {from: harness.LastRelease, notices: true},
		"exactly-once":                    {from: harness.LastRelease, notices: true, exactlyOnce: true},
		"without-notices":                 {from: harness.LastRelease},
		"exactly-once-from-first-release": {from: harness.FirstRelease, exactlyOnce: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := steps.DeploySecured(t, cluster, security, releasedRights(t, c.from)) // with the right to transactions, in both modes
			d.AddClients("C", "D", "E", "F", "G")
			d.Env = append(d.Env, fmt.Sprintf("CMRELAY_EXACTLY_ONCE=%t", c.exactlyOnce))
			u := &upgrade{
				t: t, d: d, exactlyOnce: c.exactlyOnce, released: binaries[c.from], current: d.Binary,
				stateDirs: [2]string{t.TempDir(), t.TempDir()},
			}

			d.Binary = u.released
			u.start(0)
			u.start(1)
			u.storeSubscriptions()
			if c.notices {
				u.storeReplay()
			}
			u.storeCache()
			u.storeDeadLetters()
			u.storeHeldEvents()
			u.compareAnswers()

			d.Binary = u.current
			stop := u.traffic.Flow()
			u.replace(0)
			u.workSideBySide()
			u.surge(1)
			u.verifyHeldEvents()
			stop()

			u.verifyCache()
			u.verifyDeadLetters()
			u.verifySubscriptions()
			u.verifyTraffic()
			if c.notices {
				u.verifyReplay()
			}
			u.verifyInputsReadAgain()
		})
	}
}

func TestAnUpgradeWithoutTheRightToTransactions(t *testing.T) {
	t.Parallel()
	released := steps.ReleasedBinary(t, harness.LastRelease)
	cluster, security := steps.SecuredCluster(t, harness.Options{Real: harness.Real()}, steps.WithSCRAM)
	rights := releasedRights(t, harness.LastRelease)
	lacking := slices.IndexFunc(rights, func(r steps.Right) bool { return r.Resource == "TransactionalId" })
	d := steps.DeploySecured(t, cluster, security, slices.Delete(slices.Clone(rights), lacking, lacking+1))
	u := &upgrade{t: t, d: d, current: d.Binary}

	d.Binary = released
	old := d.Start()
	u.replicas = [2]*harness.Replica{old, old}
	u.traffic = steps.NewTraffic(t, d)
	u.storeCache()
	stop := u.traffic.Flow()

	// The new replica is not ready, which halts a rollout, and leaves the whole cache to the old one.
	d.Binary = u.current
	r := d.Launch()
	steps.AwaitPage(t, r, "/readyz", http.StatusServiceUnavailable, "allow Write on transactional ids")
	u.editCache()
	u.awaitTrees(old)

	harness.Check(t, old.Stop(harness.Context(t)))
	u.editCache()
	u.traffic.AwaitProgress()
	stop()
	d.Drain()
	if lag, err := cluster.Lag(harness.Context(t), d.Group+"-cache", d.Group+"-cache-input"); err != nil || lag < cachedDevices {
		t.Errorf("the cache is %d records behind, %v; want it to wait with all the last edits", lag, err)
	}
	steps.CommandSays(t, d, 1, "doctor", "the cache, snapshots and notices wait for transactions: allow Write on transactional ids")

	harness.Check(t, cluster.AddACLs(harness.Context(t), rights[lacking].ACL(t, d)))
	harness.Check(t, r.AwaitReady(harness.Context(t)))
	u.awaitTrees(r)
	u.auditTraffic()
}

func (u *upgrade) start(n int) { u.replicas[n] = u.d.Start("--state-dir=" + u.stateDirs[n]) }

// replace restarts a replica as docs/deployment.md says, and waits until both have a share of the traffic.
func (u *upgrade) replace(n int) {
	u.traffic.AwaitProgress()
	harness.Check(u.t, u.replicas[n].Stop(harness.Context(u.t)))
	u.start(n)
	steps.AwaitForwarding(u.t, u.replicas[n])
	steps.AwaitForwarding(u.t, u.replicas[1-n])
}

// surge is replace in the order of a Kubernetes rollout, which starts the new replica first.
func (u *upgrade) surge(n int) {
	old := u.replicas[n]
	u.start(n)
	harness.Check(u.t, old.Stop(harness.Context(u.t)))
	steps.AwaitForwarding(u.t, u.replicas[n])
	steps.AwaitForwarding(u.t, u.replicas[1-n])
}

func (u *upgrade) stopAll() {
	for _, r := range u.replicas {
		harness.Check(u.t, r.Stop(harness.Context(u.t)))
	}
}
