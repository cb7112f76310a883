package upgrade

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
	"github.com/cmrelay/cmrelay/internal/yang/difference/differencetest"
)

const (
	west = "/Net=West"
	// leaver is a device of the West that gets no events.
	leaver = "LEAVER"
	// westDevices are those that do. Every other one has a schema.
	westDevices = 6
	// alarmEvery is how many rounds add one entry to a list without keys, which each such change carries whole.
	alarmEvery = 4
)

// syncedUpgrade is a deployment of the last release with synced clients. All subscribe to the West:
//
//	A  has its snapshots, and is live.
//	B  has its snapshots of one container, and is suspended.
//	C  is paused, and has no snapshot yet.
//	P  is plain.
type syncedUpgrade struct {
	t           *testing.T
	d           *harness.Deployment
	exactlyOnce bool
	old         []*harness.Replica
	// rounds counts the events that each device has had. Only one goroutine at a time sends them.
	rounds int
}

// startLastRelease leaves two replicas with loaded trees running, and has the deployment start the new binary next.
func startLastRelease(t *testing.T, d *harness.Deployment, exactlyOnce bool) *syncedUpgrade {
	u, current := &syncedUpgrade{t: t, d: d, exactlyOnce: exactlyOnce}, d.Binary
	d.Binary = steps.ReleasedBinary(t, harness.LastRelease)
	defer func() { d.Binary = current }()
	d.CreateTopics(1, d.Lifecycle)
	u.old = []*harness.Replica{d.Start(), d.Start()}
	steps.MustRun(t, d, "schema", "add", steps.LabModules, "--tag", "lab")
	handles := append(steps.Numbered("DEV-", westDevices), leaver)
	for n, handle := range handles {
		created := harness.LifecycleEvent(d.Lifecycle, "create", handle, west+"/Node="+handle)
		if hasSchema(n) {
			created.Value = bytes.Replace(created.Value, []byte(`"newValues":{`), []byte(`"newValues":{"moduleSetTag":"lab",`), 1)
		}
		d.Publish(created)
	}
	steps.AwaitCommand(t, d, 0, "device get "+leaver, west)
	for n, handle := range handles {
		steps.LoadDevice(t, d, handle, u.tree(n, "A"))
	}
	d.Subscribe("P-1", []string{west})
	u.sendRound()
	return u
}

func hasSchema(device int) bool { return device%2 == 0 }

func ruleOf(round int) string { return fmt.Sprintf(`{"name":"r%05d"}`, round) }

// sendRound gives each device an event. A tree shows if one is lost or reordered and, with a schema, if one is applied twice.
func (u *syncedUpgrade) sendRound() {
	var events []*kgo.Record
	for n, handle := range steps.Numbered("DEV-", westDevices) {
		edits := []string{
			harness.Edit("merge", "/site", fmt.Sprintf(`{"mtu":%d}`, u.rounds+1)),
			harness.Edit("merge", "/site/filter", `{"rule":[`+ruleOf(u.rounds+1)+`]}`),
		}
		if hasSchema(n) && (u.rounds+1)%alarmEvery == 0 {
			edits = append(edits, harness.Edit("create", "/site/alarms", `{"active":[{"fault":1}]}`))
		}
		events = append(events, harness.Event(handle, u.rounds*westDevices+n, edits...))
	}
	u.d.Publish(events...)
	u.rounds++
}

// tree is what a client should hold of a device, after the rounds so far.
func (u *syncedUpgrade) tree(device int, client string) string {
	var rules []string
	for round := range u.rounds + 1 {
		rules = append(rules, ruleOf(round))
	}
	members := `"filter":{"rule":[` + strings.Join(rules, ",") + `]}`
	if client != "B" {
		members += fmt.Sprintf(`,"owner":"loaded","mtu":%d`, u.rounds)
	}
	if client != "B" && hasSchema(device) {
		members += `,"alarms":{"active":[{"fault":0}` + strings.Repeat(`,{"fault":1}`, u.rounds/alarmEvery) + `]}`
	}
	return `{"lab:site":{` + members + `}}`
}

// flow sends rounds until it is stopped.
func (u *syncedUpgrade) flow() (stop func()) {
	stopping := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for tick := time.Tick(250 * time.Millisecond); u.t.Context().Err() == nil; {
			select {
			case <-stopping:
				return
			case <-tick:
				u.sendRound()
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(stopping)
		running.Wait()
	})
	u.t.Cleanup(stop)
	return stop
}

// awaitMore waits until a client has got a few more rounds' records.
func (u *syncedUpgrade) awaitMore(client string) {
	topic := u.d.Topic(client)
	u.d.Await(topic, len(u.d.Read(topic))+3*westDevices)
}

// storeClients returns how to mend B's topic.
func (u *syncedUpgrade) storeClients() (mendB func()) {
	t, d := u.t, u.d
	steps.SubscribeSynced(t, d, "A-1", []string{west})
	steps.SubscribeSynced(t, d, "B-1", []string{west}, "/site/filter")
	steps.AwaitSynced(t, d, "A", "A-1", 1)
	steps.AwaitSynced(t, d, "B", "B-1", 1)
	mendB = steps.BreakTopic(t, d, "forbidden", d.Topic("B"))
	// The release writes a row here before any snapshot, so C's sync stays under way with nothing wrong at C.
	steps.BreakTopic(t, d, "forbidden", d.Group+"-streams-table")
	steps.SubscribeSynced(t, d, "C-1", []string{west})
	u.sendRound()
	for _, client := range []string{"B", "C"} {
		d.AwaitMetric(westDevices, steps.HeldGauge, fmt.Sprintf("client=%q", client))
	}
	return mendB
}

func (u *syncedUpgrade) stopOld() {
	for _, r := range u.old {
		harness.Check(u.t, r.Stop(harness.Context(u.t)))
	}
}

func TestAnUpgradeWithSyncedClients(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*syncedUpgrade){
		"stopped": (*syncedUpgrade).stopOld,
		"killed": func(u *syncedUpgrade) {
			for _, r := range u.old {
				r.Kill()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			suite.InBothModes(t, []string{"A", "B", "C", "P"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
				if name == "killed" {
					d.ShortSessions()
				}
				u := startLastRelease(t, d, exactlyOnce)
				mendB, stop := u.storeClients(), u.flow()
				u.awaitMore("A")
				end(u)
				if got := d.Read(d.Topic("C")); len(got) > 0 {
					t.Fatalf("C was to be paused, and has %d records", len(got))
				}
				d.Publish(harness.LifecycleEvent(d.Lifecycle, "update", leaver, "/Net=East/Node="+leaver))

				r := d.Start()
				steps.AwaitSynced(t, d, "C", "C-1", 1)
				u.awaitMore("A") // B holds up nobody.
				mendB()
				stop()
				u.verify(r, "A", "B", "C")
				for _, client := range []string{"A", "B"} {
					harness.Eventually(t, func() error {
						if got := steps.DeviceStream(d.Read(d.Topic(client)), leaver); got[len(got)-1] != "device-removed "+client+"-1" {
							return fmt.Errorf("of the device that has left, %s got %q", client, got)
						}
						return nil
					})
				}
			})
		})
	}
}

func TestANewReplicaWaitsWhileOldOnesServeSyncedClients(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B", "C", "P"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		u := startLastRelease(t, d, exactlyOnce)
		mendB, stop := u.storeClients(), u.flow()

		const reason = "replicas of an earlier release are running, and there are synced clients"
		r := d.Launch()
		steps.AwaitLog(t, r, reason)
		harness.Check(t, u.old[0].Stop(harness.Context(t)))
		u.awaitMore("A")
		steps.AwaitPage(t, r, "/readyz", http.StatusServiceUnavailable, reason)
		if slices.ContainsFunc(d.Read(d.Topic("A")), isExact) || steps.Forwarded(t, r) > 0 {
			t.Error("the new replica has worked beside an old one")
		}

		harness.Check(t, u.old[1].Stop(harness.Context(t)))
		harness.Check(t, r.AwaitReady(harness.Context(t)))
		mendB()
		stop()
		u.verify(r, "A", "B", "C")
	})
}

func TestASyncedSubscriptionThatIsMadeWhileBothReleasesRun(t *testing.T) {
	suite.InBothModes(t, []string{"A", "P"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		u := startLastRelease(t, d, exactlyOnce)
		stop := u.flow()
		harness.Check(t, u.old[0].Stop(harness.Context(t)))
		r := d.Start()
		steps.AwaitForwarding(t, r)
		steps.AwaitForwarding(t, u.old[1])

		steps.SubscribeSynced(t, d, "A-1", []string{west})
		steps.AwaitPage(t, u.old[1], "/readyz", http.StatusServiceUnavailable, "later release")
		u.awaitMore("P")
		harness.Check(t, u.old[1].Stop(harness.Context(t)))
		u.awaitMore("P")
		stop()
		u.verify(r, "A")
	})
}

// isExact tells a snapshot or a change of the exact stream from what the last release sent.
func isExact(record *kgo.Record) bool { return bytes.Contains(record.Value, []byte(`"path":[`)) }

// sinceUpgrade gives a device's records from the first of the exact stream that no record of the last release follows.
func sinceUpgrade(records []*kgo.Record, handle string) (since []*kgo.Record) {
	for _, record := range records {
		switch {
		case string(record.Key) != handle || harness.Header(record, "ce_type") == "org.cmrelay.notice":
		case !isExact(record):
			since = nil
		case since != nil || harness.Header(record, "cmrelay-snapshot") != "":
			since = append(since, record)
		}
	}
	return since
}

// awaitCopies waits until a client that follows path holds each device's tree.
func (u *syncedUpgrade) awaitCopies(client string) (records []*kgo.Record) {
	harness.Eventually(u.t, func() (err error) {
		records = u.d.Read(u.d.Topic(client))
		for n, handle := range steps.Numbered("DEV-", westDevices) {
			held := steps.CopyOf(u.t, sinceUpgrade(records, handle), handle)
			if differs := differencetest.Compare(held, []byte(u.tree(n, client)), func([]string) bool { return true }); differs != nil {
				err = errors.Join(err, fmt.Errorf("%s's copy of %s: %w", client, handle, differs))
			}
		}
		return err
	})
	return records
}

// verify needs the flow to have stopped.
func (u *syncedUpgrade) verify(r *harness.Replica, clients ...string) {
	t, d := u.t, u.d
	d.DrainHeld()
	steps.DrainCache(t, d)
	for _, client := range clients {
		steps.AwaitSynced(t, d, client, client+"-1", 1)
		u.awaitCopies(client)
	}
	u.sendRound()
	for _, client := range clients {
		records := u.awaitCopies(client)
		for n, handle := range steps.Numbered("DEV-", westDevices) {
			lines := steps.DeviceStream(records, handle)
			if want := fmt.Sprint("event ", (u.rounds-1)*westDevices+n); lines[len(lines)-1] != want {
				t.Errorf("%s is not live: its last record of %s is %.100s, want %s", client, handle, lines[len(lines)-1], want)
			}
			notices := slices.DeleteFunc(lines, func(line string) bool {
				return strings.HasPrefix(line, "event ") || strings.HasPrefix(line, "snapshot ")
			})
			if !slices.Equal(notices, []string{"synced " + client + "-1"}) {
				t.Errorf("beside %s, %s got the notices %q, want one synced", handle, client, notices)
			}
		}
	}
	for n, handle := range steps.Numbered("DEV-", westDevices) {
		_, body, err := r.Get(harness.Context(t), steps.CachedPath(handle, "/"))
		harness.Check(t, err)
		harness.Check(t, differencetest.Compare([]byte(body), []byte(u.tree(n, "A")), nil))
	}
	d.Drain()
	for _, topic := range []string{d.Topic("P"), d.Common} {
		found := steps.Audit(d.Read(topic), steps.IDRange(0, u.rounds*westDevices), "")
		if !u.exactlyOnce {
			found.Repeated = nil
		}
		if !found.Clean() {
			t.Errorf("%s, after %d rounds: %v", topic, u.rounds, found)
		}
	}
	steps.WantIDs(t, "the dead letters", d.Read(d.DeadLetters()))
}
