package pages

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
	"github.com/cmrelay/cmrelay/internal/onap/ncmp/ncmptest"
)

// pair is two replicas. The browser is signed in to the front one, which owns no device.
type pair struct {
	*harness.Deployment
	t     *testing.T
	b     *harness.Browser
	front *harness.Replica
	owner *harness.Replica
	proxy *harness.Proxy
	ncmp  *ncmptest.Server
}

// deviceData has a list of three pages.
func deviceData(owner string) http.HandlerFunc {
	var items []string
	for i := range 45 {
		items = append(items, fmt.Sprintf(`{"id":"i%02d","inner":{"x":%d}}`, i, i))
	}
	return ncmptest.OK(fmt.Sprintf(`{"lab-ran:site":{"owner":%q},"item":[%s]}`, owner, strings.Join(items, ",")))
}

// NCMP can read ch-1 and =2, and none of 22 others.
func TestTwoReplicasWithALogin(t *testing.T) {
	d := suite.Deploy(t, "A", "P", "Q", "S", "U")
	p := pair{Deployment: d, t: t, ncmp: steps.WithNCMP(t, d), proxy: d.Proxy()}
	d.CreateTopics(1, d.Lifecycle)
	d.Env = append(d.Env, "CMRELAY_COMMON_TOPIC=", "CMRELAY_HTTP_USERNAME=admin", "CMRELAY_HTTP_PASSWORD="+steps.Password,
		"CMRELAY_HTTP_READ_ONLY_USERNAME=viewer", "CMRELAY_HTTP_READ_ONLY_PASSWORD="+steps.Password)
	var devices []ncmptest.Found
	for _, handle := range append(steps.Numbered("lost-", 22), "ch-1", "=2") {
		devices = append(devices, ncmptest.Ready(handle, "t1", true))
		p.ncmp.Describe(devices[len(devices)-1], p.ncmp.CapturedModule())
		p.ncmp.On(ncmptest.Data(handle), p.ncmp.PluginFails())
	}
	p.ncmp.List(devices...)
	p.ncmp.On(ncmptest.Data("ch-1"), deviceData("me"))
	p.ncmp.On(ncmptest.Data("=2"), ncmptest.OK(`{"lab-ran:site":{"owner":"=1+1, \"quoted\""}}`))
	p.front = p.proxy.Start("--roles=forward,subscriptions", "--http=0.0.0.0:0")
	p.owner = d.Start("--roles=cache")
	p.b = harness.Browse(t, p.front)
	p.b.Resize(harness.Phone)
	p.b.SignIn("admin", steps.Password, "/")

	p.overview()
	p.rates()
	p.sync()
	p.device()
	p.query()
	p.staleCopy()
	p.deadLetters()
	p.gaps()
	p.suspensions()
}

func (p pair) overview() {
	const states = "2 synced, 0 stale, 22 unloaded; the last load of 22 devices failed"
	p.b.Await("#cache", states+" lost-0 unloaded Load failed: ")
	steps.CommandSays(p.t, p.Deployment, 0, "status", states)
	p.AwaitMetric(22, "cmrelay_cache_devices", `state="unloaded"`)
	p.AwaitMetric(2, "cmrelay_cache_devices", `state="synced"`)
	metrics, err := p.front.Metrics(harness.Context(p.t))
	harness.Check(p.t, err)
	p.b.Await("#counts", fmt.Sprintf("Devices %v %v with data sync", metrics.Sum("cmrelay_devices"), metrics.Sum("cmrelay_data_sync_cm_handles")))
	// These go to the cache and the dead letters, and are no copies.
	p.Publish(harness.Event("lost-0", 1, harness.Edit("merge", "/lab-ran:site", `{"owner":"x"}`)), &kgo.Record{Key: []byte("nobody's"), Value: []byte("{")})
	p.b.Await("#figures", `^In .* peak [1-9]\d* Out this replica 0 copies/s peak 0 .* Lag this replica 0 events`)
	if copies := p.Metrics().Sum("cmrelay_copies_total"); copies != 0 {
		p.t.Errorf("the metrics have %v copies", copies)
	}
}

// rates compares Out with In, since the ratio of the two doesn't depend on the machine's speed.
func (p pair) rates() {
	p.Subscribe("P-1", []string{"lost-0"})
	p.Subscribe("Q-1", []string{"lost-0"})
	const events = 50
	send := func() {
		var records []*kgo.Record
		for id := range events { // Each is also written to the cache's input.
			records = append(records, harness.Event("lost-0", id, harness.Edit("merge", "/lab-ran:site", `{"owner":"x"}`)))
		}
		p.Publish(records...)
	}
	const copiesOfEach = 2
	send()
	p.AwaitMetric(copiesOfEach*events, "cmrelay_copies_total")
	harness.Eventually(p.t, func() error {
		send()
		p.b.Open("/")
		var in, out float64
		figures := strings.ReplaceAll(p.b.MustEval(`() => [...document.querySelectorAll("#rate-in, #rate-out")].map(b => b.innerText).join(" ")`).Str(), ",", "")
		if _, err := fmt.Sscan(figures, &in, &out); err != nil || in < 10 || math.Abs(out-copiesOfEach*in) > 1 { // Both are rounded.
			return fmt.Errorf("the figures for In and Out are %s", figures)
		}
		return nil
	})
	p.Unsubscribe("P-1")
	p.Unsubscribe("Q-1")
}

func (p pair) sync() {
	t, b := p.t, p.b
	// First snapshots wait until the forwarder has committed this event.
	p.proxy.Intercept(steps.Holding(steps.EndOfBatch(p.Deployment)))
	p.Publish(harness.Event("lost-0", 2, harness.Edit("merge", "/lab-ran:site", `{"owner":"y"}`)))
	steps.SubscribeSynced(t, p.Deployment, "A-all", []string{"*"})
	steps.SubscribeSynced(t, p.Deployment, "A-one", []string{"ch-1"})
	b.Follow("nav", "Clients")
	b.Follow("#list", "^A$")
	b.Await("#copy", `Copy syncing .* Progress devices to go: 24; .* As of unknown .* Consumer lag unknown`)
	p.proxy.Intercept(nil)
	b.Await("#copy", `Copy not synced 22 missing, 0 stale As of \d.* Last gap none .* lost-0 unloaded Load failed: .* Mend what NCMP .* lost-7 .* Next →$`)
	for _, notice := range steps.Notices(t, p.Read(p.Topic("A"))) {
		if notice.Subscription == "A-all" && len(notice.Missing) != 22 {
			t.Errorf("the client was told %+v", notice)
		}
	}
	inspect(t, b, "client-copy")
	b.Follow("#copy", "Next")
	b.Await("#copy", `Remedy lost-8 .* lost-9 .* ← Previous$`)
	b.Follow("#copy", "Previous")
	b.Await("#copy", `Remedy lost-0 `)
	b.Follow("#copy tbody", "lost-1$")
	b.Await("#facts", `State unloaded Load failed .* Loaded – Changed – Remedy Mend what NCMP`)
	steps.CommandSays(t, p.Deployment, 0, "device get lost-1", "unloaded")
	b.Follow("#list", "^A$")

	group := p.Prefix + "reader"
	steps.CommitOffset(t, p.Deployment, group, p.Topic("A"), 0, 0)
	lag, err := p.Cluster.Lag(harness.Context(t), group, p.Topic("A"))
	harness.Check(t, err)
	b.Await("#copy", fmt.Sprintf("Consumer lag %s is %d offsets behind", group, lag))

	b.Follow("#list", "A-one")
	since := time.Now().UTC().Format(time.DateTime)
	harness.EventuallyTrue(t, "the copy's time moves on", func() bool {
		_, asOf, _ := strings.Cut(b.Await("#copy", `Copy synced 0 missing, 0 stale As of \d`), "As of ")
		return asOf > since
	})
	inspect(t, b, "subscription-copy")
}

func (p pair) device() {
	t, b := p.t, p.b
	b.Follow("#terms", "ch-1")
	var shown struct {
		Cache struct{ Loaded, Changed time.Time }
	}
	harness.Check(t, json.Unmarshal([]byte(steps.MustRun(t, p.Deployment, "device", "get", "ch-1", "-o", "json")), &shown))
	b.Await("#facts", "State synced Loaded "+shown.Cache.Loaded.Format(time.DateTime)+" .* Changed "+shown.Cache.Changed.Format(time.DateTime))
	b.Follow("#tree", "^item$")
	b.Await("#tree", `top / item .* ▸ id=i00 .* id=i19 Next →$`)
	b.Follow("#tree", "Next")
	b.Follow("#tree", "Next")
	b.Await("#tree", `item .* ▸ id=i40 .* id=i44 ← First ← Previous$`)
	b.Follow("#tree", "Previous")
	b.Follow("#tree", "id=i21")
	inspect(t, b, "device-level")
	b.Follow("#tree", "inner")
	b.Await("#tree", `top / item / id=i21 / inner This node itself last changed .* x 21$`)
	b.Submit("#tree form", "[name=path]", "//owner")
	b.Await("#tree", `/lab-ran:site/owner \{"owner":"me"\}$`)

	p.ncmp.On(ncmptest.Data("ch-1"), deviceData("you"))
	reads := p.ncmp.Asked(ncmptest.Data("ch-1"))
	for user, site := range map[string]string{"viewer": "same-origin", "admin": "cross-site"} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+p.front.Address+"/device/verify?handle=ch-1", nil)
		harness.Check(t, err)
		request.SetBasicAuth(user, steps.Password)
		request.Header.Set("Sec-Fetch-Site", site)
		response, err := http.DefaultClient.Do(request)
		harness.Check(t, err)
		if harness.Check(t, response.Body.Close()); response.StatusCode != http.StatusForbidden || p.ncmp.Asked(ncmptest.Data("ch-1")) != reads {
			t.Errorf("a %s request of %s to verify gets %s", site, user, response.Status)
		}
	}
	b.Submit("#verify")
	b.Await("#verified", `repaired 1 difference .* replace /lab-ran:site/owner \{"owner":"you"\} \{"owner":"me"\}$`)
	inspect(t, b, "verified")
	steps.CommandSays(t, p.Deployment, 0, "audit", "cache verify")

	// The repair has changed one node, and only that has its time.
	harness.Check(t, json.Unmarshal([]byte(steps.MustRun(t, p.Deployment, "device", "get", "ch-1", "-o", "json")), &shown))
	changed := func(node string) string {
		b.Open("/device?handle=ch-1")
		b.Follow("#tree", node)
		_, at, _ := strings.Cut(b.Await("#tree", `This node itself last changed at \d`), "last changed at ")
		return at[:len(time.DateTime)]
	}
	repair := shown.Cache.Changed.Format(time.DateTime)
	if site, item := changed("site$"), changed("^item$"); site < repair || item >= repair {
		t.Errorf("after a repair at %s, the site changed at %s, and the items at %s", repair, site, item)
	}
}

func (p pair) query() {
	t, b := p.t, p.b
	b.Follow("nav", "Query")
	b.Submit("#question form", "[name=filter]", "/item[inner/x > 42]/id", "[name=target]", "ch-1")
	b.Await("#answer", `^Nodes 2 .* Devices asked: 1 of 1, .* ch-1 /item=i43/id \{"id":"i43"\} ch-1 /item=i44/id`)
	b.Open("/query?filter=//owner")
	b.Await("main[data-still] #answer", `^Nodes 3 .* Devices asked: 24 of 24, .* lost-0 unloaded /lab-ran:site/owner`)
	b.Await("#doubted", `other data: 22\. lost-\d+ is unloaded`)
	inspect(t, b, "query")

	// A browser's text leaves out the byte order mark.
	file := b.MustEval(`async () => (await fetch(document.querySelector("#answer .heading a").href)).text()`).Str()
	rows, err := csv.NewReader(strings.NewReader(file)).ReadAll()
	harness.Check(t, err)
	var nodes []struct {
		CMHandle, Target string
		Value            json.RawMessage
	}
	harness.Check(t, json.Unmarshal([]byte(steps.MustRun(t, p.Deployment, "query", "-o", "json", "//owner")), &nodes))
	want := [][]string{{"cmHandle", "alternateId", "state", "target", "value"}}
	for _, node := range nodes {
		state := map[bool]string{true: "unloaded", false: "synced"}[node.CMHandle == "lost-0"]
		want = append(want, []string{strings.Replace(node.CMHandle, "=", "'=", 1), "", state, node.Target, string(node.Value)})
	}
	if len(rows) != 4 || !slices.EqualFunc(rows, want, slices.Equal) {
		t.Errorf("the file has %q, and the command gives %q", rows, want)
	}

	b.Submit("#question form", "[name=filter]", "/item/id | /item/inner/x")
	b.Await("main[data-still] #answer", `^Nodes 90 .* Page 1 of 2`)
	b.Follow("#answer", "Next")
	b.Await("#answer", `i44.* ← Previous Page 2 of 2$`)
	b.Submit("#question form", "[name=target]", "/SubNetwork=Nowhere")
	b.Await("#problem", "the target takes no device with data sync on")
}

func (p pair) staleCopy() {
	p.ncmp.On(ncmptest.Data("ch-1"), p.ncmp.PluginFails())
	p.Publish(&kgo.Record{Key: []byte("ch-1"), Value: []byte("{\n  oops")})
	p.b.Open("/subscription?id=A-one")
	p.b.Await("#copy", `Copy not synced 0 missing, 1 stale .* Last gap unreadable of ch-1, .* ch-1 stale unreadable, since .* Load failed: .* Mend what NCMP`)
	p.AwaitMetric(1, "cmrelay_cache_devices", `state="stale"`)
	p.b.Follow("#copy tbody", "ch-1")
	p.b.Await("#facts", `State stale unreadable, since .* Remedy Mend what NCMP`)
	inspect(p.t, p.b, "device-stale")
	const states = "1 synced, 1 stale, 22 unloaded"
	p.b.Follow("nav", "Overview")
	p.b.Await("#cache", states)
	steps.CommandSays(p.t, p.Deployment, 0, "status", states)
}

// gaps has a new owner tell the last gap of a device, and then one of all devices.
func (p pair) gaps() {
	survives := func(gap string) {
		p.t.Helper()
		p.b.Open("/subscription?id=A-one")
		p.b.Await("#copy", "Last gap "+gap)
		at := p.b.MustEval(`() => document.querySelector("#copy time[title]").title`).Str()
		harness.Check(p.t, p.owner.Stop(harness.Context(p.t)))
		p.owner = p.Start("--roles=cache")
		// The new owner's own page has no answer of the old one's left.
		steps.AwaitPage(p.t, p.owner, "/subscription?id=A-one", http.StatusOK, "<code>"+strings.Fields(gap)[0]+"</code>", `title="`+at+`"`)
	}
	survives("unreadable of ch-1")
	steps.BreakTopic(p.t, p.Deployment, "deleted", p.Topic("A"))()
	survives("topic-recreated of all devices")
}

func (p pair) deadLetters() {
	t, b := p.t, p.b
	steps.CreateTopics(t, p.Deployment, 1, 50_000, p.Topic("small"))
	harness.Check(t, p.Cluster.CreateTopics(harness.Context(t), 1, map[string]string{"cleanup.policy": "compact"}, p.Topic("compacted")))
	p.Subscribe("small-1", []string{"big", "plain"})
	p.Subscribe("compacted-1", []string{"*"}, "/keyless")
	keyless := harness.Event("", 2, harness.Change("/keyless"))
	keyless.Key = nil
	p.Publish(steps.Oversized("big", 1), keyless, &kgo.Record{Key: []byte("plain"), Value: []byte("{")},
		harness.Event("=2", 3, harness.Edit("merge", "/lab-ran:site", `"{\"cut off\":"`)),
		p.Request(harness.CreateType, "{"), &kgo.Record{Topic: p.Lifecycle, Value: []byte("junk")})
	causes := []string{"unreadable", "unreadable-request", "too-large", "uncached", "unreadable-lifecycle"}
	if harness.Real() { // The embedded broker takes a record without a key for a compacted topic.
		causes = append(causes, "rejected")
	}
	b.Follow("nav", "Dead letters")
	for _, cause := range causes {
		b.Submit("#list form", "[name=cause]", cause)
		b.Await("#list tbody", `^\d+ \S+ ago `+cause+" ")
		p.AwaitMetric(float64(p.sameLetters("--cause", cause)), "cmrelay_dead_letters_total", `cause="`+cause+`"`)
	}
	b.Submit("#list form", "[name=cause]", "unreadable", "[name=q]", "ch-1")
	b.Await("#list tbody", "at line 2, column 3")
	b.Open("/client?name=small")
	b.Await("#copy", "Copy unknown Without syncOnStart")
	b.Follow("#facts", "Its dead letters")
	b.Await("#list", `^Dead letters 2 of .* unreadable plain `)
	p.sameLetters("--client", "small")
	inspect(t, b, "dead-letters-client")
}

// sameLetters waits until the page lists the dead letters that the command does, and counts them.
func (p pair) sameLetters(flags ...string) int {
	p.t.Helper()
	var letters []struct{ ID, Cause string }
	listed := steps.MustRun(p.t, p.Deployment, append([]string{"dead-letters", "list", "-o", "json"}, flags...)...)
	harness.Check(p.t, json.Unmarshal([]byte(listed), &letters))
	pattern := fmt.Sprintf("^Dead letters %d of ", len(letters))
	for _, l := range slices.Backward(letters) {
		pattern += `.* ` + regexp.QuoteMeta(l.ID) + ` \S+ ago ` + l.Cause
	}
	p.b.Await("#list", pattern)
	return len(letters)
}

func (p pair) suspensions() {
	t, b := p.t, p.b
	const events = 1000
	p.Unsubscribe("A-all")
	p.Subscribe("S-1", []string{"busy"})
	steps.BreakTopic(t, p.Deployment, "deleted", p.Topic("S"))
	var records []*kgo.Record
	for id := range events { // They are large, so that catching up takes many batches.
		records = append(records, harness.Event("busy", id, harness.Edit("merge", "/p", `"`+steps.Noise(16_000)+`"`)))
	}
	p.Publish(records...)
	b.Open("/client?name=S")
	await := func(client, reason, remedy string) {
		t.Helper()
		b.Await("#facts", "^Client "+client+" Delivery suspended "+reason+" .* "+remedy)
		p.AwaitMetric(1, steps.SuspendedGauge, `client="`+client+`"`, reason)
		steps.AwaitCommand(t, p.Deployment, 0, "client list", p.Topic(client)+" 1 suspended "+reason)
	}
	await("S", "topic-missing", "Create the topic. Held 1,000 events")
	p.AwaitMetric(events, steps.HeldGauge, `client="S"`)
	steps.AwaitCommand(t, p.Deployment, 0, "client list -o json", `"held":1000`)
	inspect(t, b, "client-suspended")
	steps.CreateTopics(t, p.Deployment, 1, 200, p.Topic("S"))
	await("S", "topic-refusing", "Check the topic's max.message.bytes")
	mend := steps.BreakTopic(t, p.Deployment, "forbidden", p.Topic("S"))
	await("S", "topic-forbidden", "Allow cmrelay to write")
	steps.LimitRecords(t, p.Deployment, p.Topic("S"), "1000000")

	p.Subscribe("U-1", []string{"other"})
	p.proxy.LackReplicas(p.Topic("U"))
	p.Publish(harness.Event("other", 1, harness.Change("/p")))
	b.Open("/client?name=U")
	await("U", "topic-unavailable", "replicas in sync")
	b.Open("/client?name=S")

	// The replica commits the first batch of what was held, and no other.
	written, commits := false, 0
	p.proxy.Intercept(steps.Holding(func(call harness.Call) bool {
		if written = written || call.Is(kmsg.Produce, p.Topic("S")); !written || !steps.EndOfBatch(p.Deployment)(call) {
			return false
		}
		commits++
		return commits > 1
	}))
	mend()
	await("S", "catching-up", "nothing to do")
	p.proxy.Intercept(nil)
}
