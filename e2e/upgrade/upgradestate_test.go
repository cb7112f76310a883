package upgrade

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// These steps have a release store each kind of state, and check it after the upgrade.

func (u *upgrade) storeSubscriptions() {
	u.traffic = steps.NewTraffic(u.t, u.d)
	u.d.Subscribe("C-1", []string{"*"}, "/probe/c")
	u.d.Subscribe("D-1", []string{"LARGE"}, "/p")
	u.d.Subscribe("E-1", []string{"PROBE"})
	u.d.Unsubscribe("E-1")
	u.probe()
}

// probe sends an event with one edit for each of C, E and F, and one for nobody.
func (u *upgrade) probe() {
	u.d.Publish(harness.Event("PROBE", probeID+u.probes,
		harness.Change("/probe/c"), harness.Change("/probe/e"), harness.Change("/probe/f"), harness.Change("/probe/none")))
	u.probes++
	// Drain can't be used under load. The common topic gets its copy after the event has been matched.
	harness.EventuallyTrue(u.t, "the probe is forwarded", func() bool {
		return slices.Contains(harness.IDs(u.d.Read(u.d.Common)), probeID+u.probes-1)
	})
}

func (u *upgrade) storeReplay() {
	t, d := u.t, u.d
	u.g = steps.FollowStreams(t, d, "G")
	steps.Accept(t, d, "G-1", harness.CreateType, steps.WithMembers(harness.CreateBody("G-1", []string{"NOTICED"}), `"notices":true`))
	u.notice(noticedID)
	steps.Accept(t, d, "G-1", steps.ResyncType, steps.ResyncBody("G-1", fmt.Sprintf(`,"from":%q`, time.Now().Add(-time.Hour).Format(time.RFC3339))))
	u.g.Next("NOTICED", fmt.Sprint("event ", noticedID), "synced G-1")
}

// notice sends G an event, which must be the next thing that it gets.
func (u *upgrade) notice(id int) {
	u.d.Publish(harness.Event("NOTICED", id, harness.Change("/p")))
	u.g.Next("NOTICED", fmt.Sprint("event ", id))
}

// verifyReplay starts without the release's streams and snapshots tables, which an operator may delete after the upgrade.
func (u *upgrade) verifyReplay() {
	t, d := u.t, u.d
	u.notice(noticedID + 1)
	u.stopAll()
	harness.Check(t, d.Cluster.DeleteTopics(harness.Context(t), d.Group+"-streams-table", d.Group+"-snapshots-table"))
	u.start(0)
	u.start(1)
	u.notice(noticedID + 2)
	d.Unsubscribe("G-1")
	u.g.Next("NOTICED", "ended G-1 deleted")
}

func (u *upgrade) storeCache() {
	for n, handle := range steps.Numbered("DEV-", cachedDevices) {
		steps.SetDataSync(u.t, u.replicas[n%2], handle, true)
		u.load(handle)
	}
	u.editCache()
	// Only the release ever writes this device's rows.
	steps.SetDataSync(u.t, u.replicas[0], "STILL", true)
	u.load("STILL")
	u.d.Publish(harness.Event("STILL", cacheEditID, harness.Edit("merge", "/site", `{"name":"edited"}`)))
	steps.DrainCache(u.t, u.d)
	u.still = u.answer(getStill)
}

func (u *upgrade) load(handle string) {
	const device = `{"lab:site":{"name":"loaded","edits":[0],"cell":[{"id":"0","radio":{"band":78}}]}}`
	harness.Check(u.t, steps.ResultSays(u.d.Run(device, "cache", "load", handle), 0, "loaded"))
}

// editCache leaves a trace of its own in each tree, and changes a list entry that came with the load.
func (u *upgrade) editCache() {
	u.edits++
	for _, handle := range steps.Numbered("DEV-", cachedDevices) {
		u.d.Publish(harness.Event(handle, cacheEditID,
			harness.Edit("merge", "/site", fmt.Sprintf(`{"edits":[%d]}`, u.edits)),
			harness.Edit("merge", "/site/cell[@id='0']", fmt.Sprintf(`{"pci":%d}`, u.edits)),
			harness.Edit("create", fmt.Sprintf("/site/cell[@id='%d']", u.edits), fmt.Sprintf(`{"id":"%d"}`, u.edits))))
	}
}

// storeDeadLetters leaves three: 0 is replayed, 1 could be, and 2 is unreadable.
func (u *upgrade) storeDeadLetters() {
	t, d := u.t, u.d
	steps.LimitRecords(t, d, d.Topic("D"), "10000")
	unreadable := harness.Event("LARGE", unreadableID)
	unreadable.Value = []byte("not JSON")
	for _, event := range []*kgo.Record{steps.Oversized("LARGE", replayedID), steps.Oversized("LARGE", unreplayedID), unreadable} {
		d.Publish(event)
		d.Drain()
	}
	steps.LimitRecords(t, d, d.Topic("D"), "1000000")
	steps.CommandSays(t, d, 0, "dead-letters replay "+u.letter(0)+" --execute", "delivered")
}

// letter is the id of the nth dead letter. That is its offset, and a transaction's marker takes one too.
func (u *upgrade) letter(n int) string {
	return fmt.Sprint(u.d.Await(u.d.DeadLetters(), n+1)[n].Offset)
}

// storeHeldEvents lets B have some events first, so that a cursor which falls back to the start causes repeats.
func (u *upgrade) storeHeldEvents() {
	u.traffic.Send(120)
	u.d.Drain()
	u.mendB = steps.BreakTopic(u.t, u.d, "forbidden", u.d.Topic("B"))
	u.traffic.Send(120)
	u.d.Drain()
	u.d.AwaitMetric(40, steps.HeldGauge, `client="B"`)
}

// answers runs a binary's commands that show what is stored, and returns the JSON of each.
func (u *upgrade) answers(binary string) map[string]any {
	defer func(before string) { u.d.Binary = before }(u.d.Binary)
	u.d.Binary = binary
	answers := map[string]any{}
	for _, command := range []string{
		"subscription list", "subscription get A-1", "subscription get C-1", "client list",
		"dead-letters list", "dead-letters show " + u.letter(0),
	} {
		answers[command] = u.answer(command)
	}
	return answers
}

func (u *upgrade) answer(command string) (answer any) {
	harness.Check(u.t, json.Unmarshal([]byte(steps.CommandSays(u.t, u.d, 0, command+" -o json").Stdout), &answer))
	return answer
}

// compareAnswers ends the test unless the new binary reads what is stored as the release does.
func (u *upgrade) compareAnswers() {
	harness.Eventually(u.t, func() error {
		released := u.answers(u.released)
		err := extends(u.answers(u.current), released)
		// The stored count of held events trails, so a difference counts only if nothing changed meanwhile.
		if err != nil && reflect.DeepEqual(u.answers(u.released), released) {
			u.t.Fatal(err)
		}
		return err
	})
}

// extends checks that a JSON value has all that an older one had. Its objects may have gained members.
func extends(got, old any) error {
	switch old := old.(type) {
	case map[string]any:
		object, _ := got.(map[string]any)
		for name, member := range old {
			if err := extends(object[name], member); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	case []any:
		array, _ := got.([]any)
		if len(array) != len(old) {
			return fmt.Errorf("got %d elements, and the release gave %d", len(array), len(old))
		}
		for i := range old {
			if err := extends(array[i], old[i]); err != nil {
				return fmt.Errorf("%d: %w", i, err)
			}
		}
	default:
		if got != old {
			return fmt.Errorf("got %.200v, and the release gave %.200v", got, old)
		}
	}
	return nil
}

// workSideBySide has each binary read what the other writes.
func (u *upgrade) workSideBySide() {
	u.d.Subscribe("F-1", []string{"PROBE"}, "/probe/f")
	u.probe()
	u.editCache()
	if old := u.replicas[1]; u.g == nil {
		u.awaitTrees(old) // The new replica answers only for its own partitions, as the old one takes no reads from others.
	} else {
		// The old replica's cache stops at the first row about G, so only one release writes notices.
		steps.AwaitPage(u.t, old, "/readyz", http.StatusServiceUnavailable, "later release")
		u.awaitTrees(u.replicas[0])
		steps.AwaitForwarding(u.t, old)
	}
	u.traffic.AwaitProgress()
}

// awaitTrees waits until each of some replicas serves every device's load with all the edits on top.
func (u *upgrade) awaitTrees(replicas ...*harness.Replica) {
	edits, cells := "0", ""
	for n := 1; n <= u.edits; n++ {
		edits += fmt.Sprintf(",%d", n)
		cells += fmt.Sprintf(`,{"id":"%d"}`, n)
	}
	want := fmt.Sprintf(`{"lab:site":{"name":"loaded","edits":[%s],"cell":[{"id":"0","pci":%d,"radio":{"band":78}}%s]}}`, edits, u.edits, cells)
	for _, r := range replicas {
		for _, handle := range steps.Numbered("DEV-", cachedDevices) {
			steps.AwaitPage(u.t, r, steps.CachedPath(handle, "/"), http.StatusOK, want)
		}
	}
}

// verifyHeldEvents mends B's topic under load, so the held events have to get ahead of newer ones.
func (u *upgrade) verifyHeldEvents() {
	harness.EventuallyTrue(u.t, "B is suspended", func() bool { return u.d.Metrics().Sum(steps.SuspendedGauge, `client="B"`) > 0 })
	steps.WantIDs(u.t, "B, while suspended", u.d.Read(u.d.Topic("B")), slices.DeleteFunc(steps.IDRange(0, 120), func(id int) bool { return id%3 != 0 })...)
	u.mendB()
	u.d.AwaitMetric(0, steps.SuspendedGauge)
	u.traffic.AwaitProgress()
}

func (u *upgrade) verifyCache() {
	u.editCache()
	u.awaitTrees(u.replicas[:]...)
	if got := u.answer(getStill); !reflect.DeepEqual(got, u.still) {
		u.t.Errorf("%s prints %v, and the release printed %v", getStill, got, u.still)
	}

	// An operator may still have the released command. What it writes is input that the new replicas must read.
	u.d.Binary = u.released
	steps.CommandSays(u.t, u.d, 0, "cache enable LATE")
	u.load("LATE")
	u.d.Binary = u.current
	steps.WantCached(u.t, u.replicas[0], steps.CachedPath("LATE", "/site/name"), http.StatusOK, `{"lab:name":"loaded"}`)
}

func (u *upgrade) verifyDeadLetters() {
	t, d := u.t, u.d
	steps.CommandSays(t, d, 0, "dead-letters list", "too-large "+d.Source, "LARGE D "+d.Topic("D"), "LARGE D -", "unreadable")
	steps.CommandSays(t, d, 0, "dead-letters show "+u.letter(1)+" -o json", `"client":"D"`, `"target":"/other"`)
	steps.CommandSays(t, d, 0, "dead-letters replay "+u.letter(0)+" --execute", "skipped", "--again")
	steps.WantIDs(t, "D", d.Read(d.Topic("D")), replayedID)
	steps.CommandSays(t, d, 0, "dead-letters replay "+u.letter(1)+" --execute", "delivered")
	steps.WantIDs(t, "D", d.Read(d.Topic("D")), replayedID, unreplayedID)
}

// withG adds G's subscription to some ids, if there is one.
func (u *upgrade) withG(ids ...string) []string {
	if u.g == nil {
		return ids
	}
	return append(ids, "G-1")
}

func (u *upgrade) verifySubscriptions() {
	t, d := u.t, u.d
	steps.WantListed(t, d, u.withG("A-1", "B-1", "C-1", "D-1", "F-1")...)
	if reply := d.Ask("A-1", d.Create("A-1", []string{"PROBE"})); reply.Reason != "duplicate-id" {
		t.Errorf("a live id with other terms got the reason %q", reply.Reason)
	}
	if reply := d.Ask("E-1", d.Delete("E-1")); reply.Reason != "unknown-id" {
		t.Errorf("deleting a deleted id got the reason %q", reply.Reason)
	}
	d.Subscribe("C-1", []string{"*"}, "/probe/c") // The same terms are no duplicate.
	u.probe()

	// The release's rows can still change: a live id ends, and a deleted one is used again.
	d.Unsubscribe("C-1")
	d.Subscribe("E-1", []string{"PROBE"}, "/probe/e")
	u.probe()
	d.Drain()

	for client, want := range map[string][]int{
		"C": steps.IDRange(probeID, probeID+3), "E": {probeID + 3}, "F": steps.IDRange(probeID+1, probeID+4),
	} {
		copies := d.Read(d.Topic(client))
		for _, record := range copies {
			steps.WantValue(t, client, record, harness.Body(harness.Change("/probe/"+strings.ToLower(client))))
		}
		if !u.exactlyOnce {
			copies = slices.CompactFunc(copies, steps.SameRecord)
		}
		steps.WantIDs(t, client, copies, want...)
	}
}

func (u *upgrade) auditTraffic() {
	t, d := u.t, u.d
	d.Drain()
	d.AwaitMetric(0, steps.HeldGauge)
	for _, topic := range []string{d.Topic("A"), d.Topic("B"), d.Common} {
		found := u.traffic.Audit(topic)
		if !u.exactlyOnce {
			found.Repeated = nil
		}
		if topic == d.Common { // It also has the events that were sent beside the traffic.
			found.Leaked, found.Repeated = nil, slices.DeleteFunc(found.Repeated, func(id int) bool { return id == cacheEditID })
		}
		if !found.Clean() {
			t.Errorf("%s, after %d events: %v", topic, u.traffic.Count(), found)
		}
	}
}

func (u *upgrade) verifyTraffic() {
	t, d := u.t, u.d
	u.auditTraffic()
	steps.WantIDs(t, "the dead letters", d.Read(d.DeadLetters()), replayedID, unreplayedID, unreadableID)
	for _, r := range u.replicas {
		harness.Check(t, r.AwaitReady(harness.Context(t)))
	}
}

// verifyInputsReadAgain has the new binary read the release's input records, as it would after a crash before their
// commit. The release's rows say that they were applied, so the only effect is that each id's last reply is repeated.
func (u *upgrade) verifyInputsReadAgain() {
	t, d := u.t, u.d
	u.stopAll()
	countRows := func() int { // The upgrade has asked for G's row to be tidied, which always writes it.
		return len(slices.DeleteFunc(d.Read(d.Group+"-registry-table"), func(row *kgo.Record) bool { return string(row.Key) == "G-1" }))
	}
	rows, replies, ids := countRows(), len(d.Read(d.Responses)), u.withG("A-1", "B-1", "C-1", "D-1", "E-1", "F-1")
	for _, group := range []string{d.Group + "-registry", d.Group + "-cache"} {
		starts, err := d.Cluster.Admin.ListStartOffsets(harness.Context(t), group+"-input")
		harness.Check(t, err)
		starts.Each(func(start kadm.ListedOffset) {
			steps.CommitOffset(t, d, group, start.Topic, start.Partition, start.Offset)
		})
	}
	u.start(0)

	var repeated []string
	for _, reply := range d.Await(d.Responses, replies+len(ids))[replies:] {
		repeated = append(repeated, string(reply.Key))
	}
	if slices.Sort(repeated); !slices.Equal(repeated, ids) {
		t.Errorf("the replies for %v were repeated, want one for each id", repeated)
	}
	if now := countRows(); now != rows {
		t.Errorf("%d rows of the registry were written again", now-rows)
	}
	steps.DrainCache(t, d)
	if edits := d.Metrics().Sum(steps.CacheEdits, `outcome="applied"`); edits != 0 {
		t.Errorf("%v edits were applied to the cache again", edits)
	}
	steps.WantCached(t, u.replicas[0], steps.CachedPath("STILL", "/site/name"), http.StatusOK, `{"lab:name":"edited"}`)
}
