package security

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/cmrelay/cmrelay/client"
	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

var mirrorSeed = flag.Uint64("mirror-seed", 1, "decides the edits, and when the mirrors are killed")

// mirrored is one tenant's devices, which keep changing, and the program that mirrors them.
type mirrored struct {
	mirrorProgram
	t       *testing.T
	d       *harness.Deployment
	relay   *harness.Replica
	name    string
	random  *rand.Rand
	handles []string
	// moving is set once the topic has grown. Each instance learns in its own time that a device has another partition.
	moving bool
}

func TestATenantsMirrors(t *testing.T) {
	t.Parallel()
	cluster, security := steps.SecuredCluster(t, harness.Options{Real: harness.Real()}, steps.WithSCRAM)
	d := steps.DeploySecured(t, cluster, security, steps.DocumentedRights(t))
	d.CreateTopics(6, d.Topic("C"))
	withSecuredTenants(t, d, "A", "B", "C")
	relay := d.Start("--registered-only")
	tenant := func(t *testing.T, name string, devices int) *mirrored {
		t.Parallel()
		m := &mirrored{t: t, d: d, relay: relay, name: name, random: rand.New(rand.NewPCG(*mirrorSeed, 0))}
		inventory := "cm-handle,alternate-id\n"
		for i := range devices {
			m.handles = append(m.handles, fmt.Sprint(name, i))
			inventory += fmt.Sprintf("%s,/ME=%[1]s\n", m.handles[i])
		}
		steps.MustRun(t, d, "client", "set", name)
		harness.Check(t, steps.ResultSays(d.Run(inventory, "device", "import", "-f", "-"), 0))
		steps.MustRun(t, d, append([]string{"cache", "enable"}, m.handles...)...)
		for _, handle := range m.handles {
			m.load(handle, 3)
		}
		user := d.Prefix + "tenant" + name
		harness.Check(t, cluster.AddACLs(harness.Context(t),
			kadm.NewACLs().Allow("User:"+user).AllowHosts("*").Groups("app-"+name).ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead)))
		m.mirrorProgram = mirrorProgram{
			Brokers: d.Brokers, Requests: steps.RequestTopic(d, name), Responses: steps.ResponseTopic(d, name), Topic: d.Topic(name),
			Credentials:  client.Credentials{CAFile: security.CertFile, Mechanism: steps.SCRAM512, Username: user, Password: steps.Password},
			Subscription: client.Subscription{ID: name + "-1", Heartbeat: time.Second, Predicates: []client.Predicate{{Targets: m.handles}}},
		}
		return m
	}
	t.Run("restart", func(t *testing.T) { tenant(t, "A", 4).restartsWithNoSnapshot() })
	t.Run("commands", func(t *testing.T) { tenant(t, "B", 2).usesTheCommands() })
	t.Run("group", func(t *testing.T) { tenant(t, "C", 12).sharesTheDevices() })
}

func (m *mirrored) load(handle string, cells int) {
	harness.Check(m.t, steps.ResultSays(m.d.Run(harness.Device(cells), "cache", "load", handle), 0))
}

// churn has the devices change for a random time, of up to so many steps. A mirror that missed or repeated an edit would show it.
func (m *mirrored) churn(most int) {
	for range 1 + m.random.IntN(most) {
		cell := m.random.IntN(8)
		edit := harness.Edit("merge", fmt.Sprint("/lab:site/cell=", cell), fmt.Sprintf(`{"cell":[{"id":"%d","n%d":%d}]}`, cell, m.random.IntN(50), m.random.Int32()))
		if cell > 0 && m.random.IntN(4) == 0 {
			edit = harness.Edit("remove", fmt.Sprint("/lab:site/cell=", cell), "")
		}
		m.d.Publish(harness.Event(m.handles[m.random.IntN(len(m.handles))], 1, edit))
		time.Sleep(20 * time.Millisecond) // This paces the devices, and waits for nothing.
	}
}

// cached has the digest of each device's tree in the cache.
func (m *mirrored) cached() map[string]string {
	trees := map[string]string{}
	for _, handle := range m.handles {
		status, tree, err := m.relay.Get(harness.Context(m.t), steps.CachedPath(handle, "/"))
		if err != nil || status != http.StatusOK {
			m.t.Fatalf("reading %s gives %d, %v", handle, status, err)
		}
		trees[handle] = digest([]byte(tree))
	}
	return trees
}

// exact waits until some mirrors say that they have all partitions as of now, and then gives them no more time: together
// they must hold each device once, as the cache does. At no moment may two hold one. It tells who has each partition.
func (m *mirrored) exact(partitions int, mirrors ...*mirrorProcess) (holders map[int32]*mirrorProcess) {
	m.t.Helper()
	now := time.Now()
	harness.Eventually(m.t, func() (err error) {
		var reports []mirrorReport
		holders = map[int32]*mirrorProcess{}
		for _, mirror := range mirrors {
			r := mirror.report("")
			if reports = append(reports, r); !r.Synced || !r.AsOf.After(now) {
				err = fmt.Errorf("the mirror %d has %+v", mirror.PID(), r)
			}
			for _, partition := range r.Partitions {
				holders[partition] = mirror
			}
		}
		for i, mirror := range mirrors { // What it holds both before and after the later reports, it held during them.
			for handle := range mirror.report("").Trees {
				holds := func(r mirrorReport) bool { _, has := r.Trees[handle]; return has }
				if !m.moving && holds(reports[i]) && slices.ContainsFunc(reports[i+1:], holds) {
					m.t.Fatalf("two mirrors hold %s: %+v", handle, reports)
				}
			}
		}
		if err == nil && len(holders) != partitions {
			err = fmt.Errorf("the mirrors have %d of %d partitions", len(holders), partitions)
		}
		return err
	})
	trees, count := map[string]string{}, 0
	for _, mirror := range mirrors {
		r := mirror.report("trees")
		maps.Copy(trees, r.Trees)
		if count += len(r.Trees); r.Missing != nil || r.Stale != nil {
			m.t.Fatalf("%v are missing, and %v stale", r.Missing, r.Stale)
		}
	}
	if want := m.cached(); !maps.Equal(trees, want) || count != len(want) {
		m.t.Fatalf("the mirrors hold %d trees, %v; want %v", count, trees, want)
	}
	return holders
}

// reloads lists the tenant's requests for snapshots.
func (m *mirrored) reloads() (bodies []string) {
	for _, request := range m.d.Read(m.Requests) {
		if harness.Header(request, "ce_type") == steps.ResyncType && !strings.Contains(string(request.Value), `"targetFilter":[]`) {
			bodies = append(bodies, string(request.Value))
		}
	}
	return bodies
}

// snapshots counts, by partition, those in the tenant's topic.
func (m *mirrored) snapshots() map[int32]int {
	counts := map[int32]int{}
	for _, record := range m.d.Read(m.Topic) {
		if strings.HasPrefix(harness.Header(record, "cmrelay-snapshot"), "1/") {
			counts[record.Partition]++
		}
	}
	return counts
}

func (m *mirrored) restartsWithNoSnapshot() {
	t, d := m.t, m.d
	m.StateDir = t.TempDir()
	m.load("A0", 2500) // Its snapshot has several parts, and takes several fetches.
	mirror := m.start(t)
	m.exact(2, mirror)
	m.start(t).fails("another mirror has the state folder")

	before, resyncs := m.snapshots(), 0
	for i := range 8 {
		if i%4 == 1 {
			resyncs++
			steps.MustRun(t, d, "subscription", "resync", "A-1", "--target", "A0", "--sasl-username", d.Prefix+"client") // A can't read the reply.
		}
		m.churn(40)
		mirror.Kill()
		m.churn(5)
		mirror = m.start(t)
	}
	m.exact(2, mirror)
	if after := m.snapshots(); m.reloads() != nil || after[0]+after[1] > before[0]+before[1]+resyncs {
		t.Fatalf("the restarts asked %q, and the snapshots went from %v to %v", m.reloads(), before, after)
	}

	// Retention takes changes of one partition while the mirror is down.
	mirror.Kill()
	m.load("A0", 3)
	m.churn(20)
	steps.DrainCache(t, d)
	ends, err := d.Cluster.Admin.ListEndOffsets(harness.Context(t), m.Topic)
	harness.Check(t, err)
	d.Publish(harness.Event("A0", 2, harness.Edit("merge", "/lab:site", `{"last":1}`)))
	lost := int32(-1)
	harness.EventuallyTrue(t, "the last change is written", func() bool {
		for _, record := range d.Read(m.Topic) {
			if harness.ID(record) == 2 {
				lost = record.Partition
			}
		}
		return lost >= 0
	})
	steps.DeleteBefore(t, d, m.Topic, lost, ends[m.Topic][lost].Offset)
	mirror = m.start(t)
	m.exact(2, mirror)
	if got := m.reloads(); len(got) != 1 || !strings.Contains(got[0], fmt.Sprintf(`"partitions":[%d]`, lost)) {
		t.Fatalf("after partition %d lost records, the mirror asked %q", lost, got)
	}

	mirror.Kill()
	steps.BreakTopic(t, d, "deleted", m.Topic)()
	m.churn(20)
	mirror = m.start(t)
	m.exact(2, mirror)
	if !strings.Contains(mirror.Log(), "the topic was made again") {
		t.Errorf("the mirror says only %q", mirror.Log())
	}

	mirror.Kill()
	m.handles = m.handles[1:]
	m.Subscription.Predicates[0].Targets = m.handles
	mirror = m.start(t)
	if m.exact(2, mirror); !strings.Contains(mirror.Log(), "it is of other subscriptions") {
		t.Errorf("the mirror says only %q", mirror.Log())
	}
}

func (m *mirrored) sharesTheDevices() {
	t := m.t
	m.Group = "app-other"
	m.start(t).fails("forbid joining the group app-other")

	m.Group = "app-C"
	dirs, running := []string{t.TempDir(), t.TempDir(), ""}, map[int]*mirrorProcess{}
	stored := m.random.IntN(2)
	victim := []int{1 - stored, 2}[m.random.IntN(2)]
	start := func(i int) {
		if m.StateDir, m.Session = dirs[i], harness.Patience; i == victim { // No restart is too slow for the others' sessions.
			m.Session = 6 * time.Second
		}
		running[i] = m.start(t)
	}
	// step does something amid changes. Only the devices of partitions that go to another instance may get snapshots.
	held := map[int32]int{}
	step := func(what string, do func()) (reloaded bool) {
		t.Log(what)
		before := m.snapshots()
		m.churn(10)
		do()
		m.churn(10)
		holders, after := m.exact(6, slices.Collect(maps.Values(running))...), m.snapshots()
		for i, mirror := range running {
			for partition, holder := range holders {
				if last, known := held[partition]; holder == mirror && known && last == i && after[partition] != before[partition] {
					t.Fatalf("partition %d stayed with instance %d, and was reloaded: %q", partition, i, m.reloads())
				} else if holder == mirror {
					held[partition] = i
				}
			}
		}
		return !maps.Equal(before, after)
	}
	for i := range dirs {
		step(fmt.Sprint("instance ", i, " joins"), func() { start(i) })
	}
	if step("one with a StateDir is killed, and is back at once", func() { running[stored].Kill(); start(stored) }) {
		t.Fatalf("a restart brought snapshots: %q", m.reloads())
	}
	step("the one without leaves", func() { _ = running[2].Stop(harness.Context(t)); delete(running, 2) })
	step("it joins again", func() { start(2) })
	step("one is killed for good", func() { running[victim].Kill(); delete(running, victim) })
	step("it comes back", func() { start(victim) })

	t.Log("the topic gets more partitions")
	grown, err := m.d.Cluster.Admin.UpdatePartitions(harness.Context(t), 7, m.Topic)
	harness.Check(t, err)
	harness.Check(t, grown.Error())
	m.moving = true
	m.churn(20)
	m.exact(7, slices.Collect(maps.Values(running))...)
}

func (m *mirrored) usesTheCommands() {
	t := m.t
	own := " --sasl-username " + m.Credentials.Username + " --subscription-topic " + m.Requests + " --response-topic " + m.Responses
	prints := func(flags string) {
		t.Helper()
		var trees map[string]json.RawMessage
		harness.Check(t, json.Unmarshal([]byte(steps.CommandSays(t, m.d, 0, "mirror B "+flags+own).Stdout), &trees))
		got := map[string]string{}
		for handle, tree := range trees {
			got[handle] = digest(tree)
		}
		if want := m.cached(); !maps.Equal(got, want) {
			t.Fatalf("mirror %s prints %v, want %v", flags, got, want)
		}
	}
	steps.CommandSays(t, m.d, 0, "subscription create B-plain -t B0 --filter /none"+own)
	steps.CommandSays(t, m.d, 3, "mirror B"+own, "no subscription with syncOnStart")
	steps.CommandSays(t, m.d, 3, "mirror B --subscription B-plain"+own, "B-plain lacks it")
	steps.CommandSays(t, m.d, 0, "subscription delete B-plain"+own)
	steps.CommandSays(t, m.d, 0, "subscription create B-1 -t B0 -t B1 --sync-on-start --heartbeat 1s"+own)
	prints("")
	prints("--read-only --max-age 0s")
	steps.CommandSays(t, m.d, 0, "tail B --exit"+own, "B0 snapshot 1/1", "synced on partition 1")

	// A group may have more instances than the topic has partitions.
	m.Group, m.Subscription = "app-B", client.Subscription{ID: "B-1"}
	crowd := []*mirrorProcess{m.start(t), m.start(t), m.start(t)}
	harness.EventuallyTrue(t, "three are synced, and two have a partition", func() bool {
		var shares []int
		for _, mirror := range crowd {
			if r := mirror.report(""); r.Synced {
				shares = append(shares, len(r.Partitions))
			}
		}
		slices.Sort(shares)
		return slices.Equal(shares, []int{0, 1, 1})
	})
	for _, mirror := range crowd {
		_ = mirror.Stop(harness.Context(t)) // It ends with the error of its context.
	}

	stored := "--state-dir " + t.TempDir() + " --consumer-group app-B"
	prints(stored)
	before := len(m.reloads())
	ends, err := m.d.Cluster.Admin.ListCommittedOffsets(harness.Context(t), m.Topic)
	harness.Check(t, err)
	prints(stored)
	for partition, end := range ends[m.Topic] { // Only the folder has the snapshots now.
		steps.DeleteBefore(t, m.d, m.Topic, partition, end.Offset)
	}
	m.churn(10)
	if prints(stored + " --subscription B-1"); len(m.reloads()) != before {
		t.Errorf("with a state folder, the command asked %q", m.reloads()[before:])
	}
}
