package pages

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

const markup = `<img src=x onerror=alert(1)><b>bold</b>`

// showroom has traffic, an inventory, a forbidden topic, a cached device, a dead letter, and markup wherever a user can put it.
func showroom(t *testing.T) (*harness.Deployment, *harness.Replica, *harness.Browser) {
	d := suite.Deploy(t, "A", "B", "barred", "html")
	r := d.Start()
	b := harness.Browse(t, r)
	tr := steps.NewTraffic(t, d)
	devices := "cm-handle,alternate-id,plugin,site\ndevice-1,/SubNetwork=Europe/SubNetwork=West/ManagedElement=1,dmi-1," + markup + "\nbare,,,\n"
	for i := range 30 {
		devices += fmt.Sprintf("gnb-%d,\"SubNetwork=Europe,SubNetwork=Westport,ManagedElement=%[1]d\",dmi-1,port\n", i)
	}
	harness.Check(t, steps.ResultSays(d.Run(devices, "device", "import", "-f", "-"), 0))
	d.Subscribe("barred-1", []string{"*"}, "/p/c1")
	d.Subscribe("html-"+markup, []string{"/SubNetwork=Europe/SubNetwork=West", markup}, "/p/cell[@name='"+markup+"']")
	steps.SetDataSync(t, r, "device-1", true)
	steps.BreakTopic(t, d, "forbidden", d.Topic("barred"))
	d.Publish(harness.Event("device-1", 0, harness.Edit("merge", "/p/c1", fmt.Sprintf(`{"note":%q}`, markup))),
		&kgo.Record{Key: []byte(markup), Value: []byte("value " + markup), Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte(markup)}}})
	steps.DrainCache(t, d)
	t.Cleanup(tr.Flow())
	return d, r, b
}

// inspect checks that users' text has stayed text, and that the page fits a phone. It leaves the window at that width.
func inspect(t *testing.T, b *harness.Browser, name string) {
	t.Helper()
	if b.MustHas("main img") {
		t.Errorf("%s: a user's text became markup", name)
	}
	b.Shoot(name)
	b.Resize(harness.Phone)
	if width := b.MustEval(`() => document.documentElement.scrollWidth`).Int(); width > harness.Phone {
		t.Errorf("%s is %d pixels wide on a phone", name, width)
	}
}

func TestEveryPageIsReachedByLinks(t *testing.T) {
	d, _, b := showroom(t)
	steps.MustRun(t, d, "schema", "add", steps.LabModules)
	steps.MustRun(t, d, "client", "set", "html", "--allow-target=/SubNetwork=Europe", "--allow-filter=/p", "--max-subscriptions=1")
	d.Ask("html-2", d.Create("html-2", []string{"device-1"}))
	literal := regexp.QuoteMeta(markup)
	b.Open("/")
	b.Await("#rate-in", `^[1-9]`)
	b.Await("#path", `forward this replica [1-9][\d,]*/s · partitions 3 cluster lag [\d,]+ · workers 2`)
	b.Await("#suspended", `barred suspended topic-forbidden .* Allow cmrelay to write to the topic. [1-9]`)
	b.Await("#counts", `Clients 4 Subscriptions 4 Devices 32 1 with data sync Dead letters 1 `)
	b.Await("#cache", `^Devices with data sync cluster \d synced, 0 stale, \d unloaded$`)
	inspect(t, b, "overview")

	b.Follow("#counts", "Clients")
	b.Await("#list", `^Clients 4 .* barred suspended .* A active – [1-9].* B active .* html active`)
	inspect(t, b, "clients")
	b.Follow("#list", "^html$")
	b.Await("main", `^Client html Delivery active .* Subscriptions 1 .* html-`+literal+` html /p/cell\[@name='`+literal)
	b.Await("#grant", `Devices /SubNetwork=Europe Paths /p .* Subscriptions 1 of at most 1 Targets 2, with no limit`)
	b.Await("#changes", `subscription create html-2 over-quota .* client set html .* subscription create html-`+literal+` accepted`)
	inspect(t, b, "client")
	b.Follow("#list", "^html-")
	b.Await("#terms", `grant: /SubNetwork=Europe .* /SubNetwork=Europe/SubNetwork=West `+literal+` .*(not granted|granted devices only)`)
	inspect(t, b, "subscription")

	b.Follow("#terms", "West")
	b.Await("#list", `^Devices 1 of 32 .* device-1 `)
	b.Follow("#regions", "Europe")
	b.Await("#regions", `SubNetwork=Europe SubNetwork=West 1 SubNetwork=Westport 30$`)
	b.Await("#list", `^Devices 31 of 32 .* device-1 .* gnb-2 .* gnb-10 .* gnb-23 \S+ off Next`)
	inspect(t, b, "devices")
	b.Follow("#list", "Next")
	b.Await("#list", `Data sync gnb-24 .* gnb-29 \S+ off ← First ← Previous$`)
	b.Follow("#list", "Previous")
	b.Await("#list", `Data sync device-1 `)
	b.Follow("#regions", "Whole network")
	for search, want := range map[string]string{"@site=port": "30 of", "BARE": "1 of", "westport/managedelement=2": "11 of", "CH-1": "0 of .* the cm-handle CH-1"} {
		b.Submit("#list form", "[name=q]", search)
		b.Await("#list", "^Devices "+want)
	}
	b.Submit("#list form", "[name=q]", "device")
	b.Follow("#list", "device-1")
	b.Await("#facts", `/SubNetwork=Europe/SubNetwork=West/ManagedElement=1 Properties site=`+literal+` .* Schema default Plugin dmi-1 Data sync on`)
	b.Await("#list", `barred-1 by \* barred suspended /p/c1 html-`+literal+` by /SubNetwork`)
	b.Submit("#tree form", "[name=path]", "/p")
	b.Await("#tree", `"note": "`+literal)
	inspect(t, b, "device")

	b.Follow("#facts", "Explain")
	if event := b.MustElement("[name=event]").MustText(); !strings.Contains(event, `"target":"/","value":{"p":{"c1":{"note"`) {
		t.Errorf("the form starts with %s, and not with the device's data", event)
	}
	b.Submit("#event", "[name=event]", harness.Body(harness.Edit("merge", "/p", `{"c1":1,"other":2}`), harness.Change(markup)))
	b.Await("#verdicts", `^barred suspended .*Its copy is held.* topic-forbidden .* 1\. merge /p cut .* html \w+ .* 1\. merge /p none .*the edit holds no subscribed branch`)
	inspect(t, b, "explain")

	b.Follow("nav", "Dead letters")
	b.Await("#list", "unreadable "+literal+" – "+d.Source)
	inspect(t, b, "dead-letters")
	b.Follow("#list tbody", ".")
	b.Await("main", "trace "+literal+" Original value .* value "+literal)
	inspect(t, b, "dead-letter")
	b.Follow("nav", "Subscriptions")
	inspect(t, b, "subscriptions")
}

// awaitRefreshes waits until the page has taken in two more answers.
func awaitRefreshes(t *testing.T, b *harness.Browser) {
	t.Helper()
	chart := func() string {
		return b.MustEval(`() => document.querySelector("polyline").getAttribute("points")`).Str()
	}
	for range 2 {
		before := chart()
		harness.EventuallyTrue(t, "the chart moves", func() bool { return chart() != before })
	}
}

// It signs in as the read-only user, and the forwarder's commits are held so that its backlog lasts.
func TestARefreshDisturbsNothingAndHidesNothing(t *testing.T) {
	d := suite.Deploy(t, "A", "B")
	d.Env = []string{"CMRELAY_HTTP_READ_ONLY_USERNAME=viewer", "CMRELAY_HTTP_READ_ONLY_PASSWORD=" + steps.Password}
	d.Flags = []string{"--http=0.0.0.0:0"}
	proxy := d.Proxy()
	r := proxy.Start()
	steps.AwaitPage(t, r, "/clients", http.StatusUnauthorized)
	tr := steps.NewTraffic(t, d)
	steps.BreakTopic(t, d, "forbidden", d.Topic("B"))
	tr.Send(30)
	d.Drain()
	b := harness.Browse(t, r)
	b.Resize(harness.Phone)
	b.SignIn("viewer", steps.Password, "/")
	b.Await("#suspended", "B suspended topic-forbidden .* 10 ")

	const table = `document.querySelector("#suspended .scroll")`
	b.MustElementR("#path a", "forward").MustFocus()
	b.MustEval(`() => { ` + table + `.scrollLeft = 120; getSelection().selectAllChildren(document.querySelector("#path code")) }`)
	state := func() string {
		return b.MustEval(`() => [document.activeElement.innerText, getSelection(), ` + table + `.scrollLeft].join(" ")`).Str()
	}
	before := state()
	if !regexp.MustCompile(`^forward \S+ 120$`).MatchString(before) {
		t.Fatalf("the focus, selection and scroll start as %q", before)
	}
	// A row comes in above B's, and the figures change.
	steps.BreakTopic(t, d, "forbidden", d.Topic("A"))
	tr.Send(30)
	d.Drain()
	b.Await("#suspended", "A suspended .* 30 .* B suspended .* 20 ")
	proxy.Intercept(steps.Holding(steps.EndOfBatch(d)))
	tr.Send(70)
	b.Await("#path", "forward this replica .{1,30} cluster lag 70 ")
	b.Await("#lag", "^[1-9]")
	if after := state(); after != before {
		t.Errorf("the focus, selection and scroll were %q, and are %q", before, after)
	}
	b.Keyboard.MustType(input.Tab)
	if after := state(); strings.HasPrefix(after, "forward") || !b.MustHas("#path a:focus") {
		t.Errorf("Tab has led to %q", after)
	}

	b.MustElementR("#suspended a", "^A$").MustHover()
	b.Mouse.MustDown(proto.InputMouseButtonLeft)
	awaitRefreshes(t, b)
	b.Mouse.MustUp(proto.InputMouseButtonLeft)
	b.Await("main", "^Client A Delivery suspended")

	b.MustEval(`() => getSelection().selectAllChildren(document.querySelector("main"))`)
	d.Unsubscribe("A-1")
	b.Await("#list", "^Subscriptions 0 ")
	b.Troubled.Store(true)
	r.Kill()
	awaitStaleBar(t, b)
}

// awaitStaleBar wants it in sight, at the far corner of a long page.
func awaitStaleBar(t *testing.T, b *harness.Browser) {
	t.Helper()
	b.Await("#stale:not([hidden])", "does not answer")
	b.MustEval(`() => { document.body.style.height = "5000px"; scrollTo(2000, 2000) }`)
	if !b.MustEval(`() => {
		const at = stale.getBoundingClientRect()
		return at.top >= 0 && at.bottom <= innerHeight && at.left >= 0 && at.right <= innerWidth
	}`).Bool() {
		t.Error("the notice of stale figures has scrolled out of sight")
	}
}

func TestListsAndExplainInABrowser(t *testing.T) {
	d := suite.Deploy(t, "A", "C", "a-tenant-with-a-grant")
	r := d.Start()
	b := harness.Browse(t, r)
	b.Resize(harness.Phone)
	d.Subscribe("A-all", []string{"*"}, "/p/c1")
	d.Subscribe("A-other", []string{"CH-2"}, "/cell")
	var records []*kgo.Record
	for n := range 30 {
		records = append(records, d.Create(fmt.Sprint("C-", n), []string{"CH-1"}, fmt.Sprint("/Branch", n%2)),
			&kgo.Record{Key: fmt.Append(nil, "junk-", n%3), Value: []byte{0xff, byte(n)}})
	}
	d.Publish(append(records, d.Request("subscriptionCreateRequest", "{"))...)

	t.Log("subscriptions")
	b.Open("/clients")
	b.Follow("#list", "^C$")
	b.Await("#list", `^Subscriptions 30 .* Created C-0 .* C-2 .* C-10 .* C-24 [^A]* Page 1 of 2`)
	b.Follow("#list", "Next")
	b.Await("#list", `Created C-25 .* Page 2 of 2$`)
	b.Follow("nav", "Subscriptions")
	for search, want := range map[string]string{"ch-2": "2 .* A-all .* A-other ", "CH-9": "0 .* who would take CH-9", "branch1": "15 ", "c-1": "11 "} {
		b.Submit("#list form", "[name=q]", search)
		b.Await("#list", "^Subscriptions "+want)
	}

	t.Log("dead letters")
	b.Follow("nav", "Dead letters")
	b.Await("#list", `^Dead letters 31 .* Page 1 of 2`)
	b.Follow("#list", "Next")
	b.Await("#list", `Page 2 of 2$`)
	b.Submit("#list form", "[name=cause]", "unreadable-request")
	b.Await("#list", `^Dead letters 1 of 31 `)
	b.Submit("#list form", "[name=cause]", "", "[name=q]", "JUNK-1")
	b.Await("#list", `^Dead letters 10 of 31 `)
	b.Follow("#list tbody", ".")
	b.Await("#value", `"\\xff\\x1c"`)
	steps.AwaitPage(t, r, *b.MustElement("#value a").MustAttribute("href"), http.StatusOK, "\xff\x1c")
	steps.DeleteBefore(t, d, d.DeadLetters(), 0, 20)
	d.Publish(&kgo.Record{Key: []byte("late"), Value: []byte("{")})
	b.Open("/dead-letters")
	b.Await("#list", `^Dead letters 12 .* Detail 31 .* late `)

	t.Log("explain")
	// Quotes take three times their size in a form.
	edits := []string{harness.Edit("merge", "/p/c1", `[`+strings.Repeat(`"",`, 100_000)+`""]`)}
	for len(edits) < 60 {
		edits = append(edits, harness.Change(fmt.Sprint("/Branch1/", "x", len(edits)+1)))
	}
	b.Follow("nav", "Explain")
	b.Submit("#event", "[name=handle]", "CH-1", "[name=event]", harness.Body(edits...))
	const answer = `get a copy: 2 of 2 .* 1\. merge /p/c1 whole .* C .* 60\. \w+ /Branch1/x60 whole`
	b.Await("#answer", answer)
	b.Follow("#verdicts", "^C$")
	b.MustEval(`() => history.back()`)
	b.Await("#answer", answer)
	b.Submit("#event", "[name=event]", "\n{\n \"é\": oops}")
	b.Await("#problem", "it is unreadable.* not valid JSON.* at line 3, column 7")
	regionsAndGrants(t, d, b)
	b.Troubled.Store(true)
	for path, want := range map[string]string{"/client?name=nobody": "No client with the name nobody", "/devices?region=/SubNetwork=Mars": "no device in the region"} {
		steps.AwaitPage(t, r, path, http.StatusNotFound)
		b.Open(path)
		b.Await("#refusal", want)
	}
	b.Follow("nav", "Explain")
	b.MustElement("[name=handle]").MustInput("CH-1")
	b.Submit("#event", "[name=event]", strings.Repeat("x", 1<<20+1))
	b.Await("body", "Overview Clients .* larger than this page's limit of 1 MiB")

	t.Log("the released addresses")
	for path, want := range map[string]string{
		"/?q=branch1": ">C-29<", "/?page=9": "Page 2 of 2", "/?handle=CH-2&path=/p": ">A-other<", "/overview/live": `id="now"`,
		"/overview/overview.css": "body", "/overview/overview.js": "fetch", "/favicon.ico": "<svg",
	} {
		steps.AwaitPage(t, r, path, http.StatusOK, want)
	}
}

// regionsAndGrants needs A-all, a subscription to every device.
func regionsAndGrants(t *testing.T, d *harness.Deployment, b *harness.Browser) {
	const europe, west, tenant = "/SubNetwork=Europe", "/SubNetwork=Europe/SubNetwork=North%20West", "a-tenant-with-a-grant"
	devices := "cm-handle,alternate-id,site\nnw-1,\"SubNetwork=Europe,SubNetwork=North West,ManagedElement=1\",w\ne-1," + europe + "/SubNetwork=East/ManagedElement=1,e\n"
	harness.Check(t, steps.ResultSays(d.Run(devices, "device", "import", "-f", "-"), 0))
	d.Subscribe("A-wide", []string{europe})
	d.Subscribe("A-many", steps.Numbered("many-", 5000))
	d.Subscribe(tenant+":1", []string{west, "@site=w", "nw-1", "e-1"}, "/p")
	steps.MustRun(t, d, "client", "set", tenant, "--allow-target=@site=w", "--allow-filter=/p/c1")

	b.Follow("nav", "Clients")
	if lines := b.MustEval(`() => [...document.querySelectorAll("td .client")].map(a => a.getClientRects().length).join("")`).Str(); lines != "111" {
		t.Errorf("the clients' names take %s lines", lines)
	}
	b.Open("/devices?region=" + europe)
	b.Await("#regions", "SubNetwork=East 1 SubNetwork=North West 1$")
	b.Follow("#regions", "East")
	b.Submit("#list form", "[name=q]", "nw-1")
	b.Await("#list", "This region has no such device. 1 in other regions$")
	b.Follow("#list", "other regions")
	for _, search := range []string{"north west", "SubNetwork=Europe,SubNetwork=North West,ManagedElement=1", "West, ManagedElement=1"} {
		b.Submit("#list form", "[name=q]", search)
		b.Await("#list", "^Devices 1 of 2 .* nw-1 ")
	}
	b.Follow("#list", "nw-1")
	steps.CommandSays(t, d, 0, "device get nw-1", "A-all", "A-wide", tenant+":1")
	b.Await("#list", `^Subscribers 3 .* `+tenant+`:1 by nw-1, \S+, @site=w \S+ active /p grant only what is also in /p/c1$`)
	b.Follow("#list", tenant+":1")
	b.Await("#terms", `e-1 not granted .*/p grant only what is also in /p/c1$`)
	inspect(t, b, "subscription-grant")

	b.Follow("nav", "Subscriptions")
	for target, ids := range map[string][]string{
		west: {"A-all", "A-wide", tenant + ":1"}, "SubNetwork=Europe,SubNetwork=East": {"A-all", "A-wide"}, "@site=w": {"A-all", tenant + ":1"}, "/SubNetwork=Mars": nil,
		"CH-2": {"A-all", "A-other"}, "CH-9": nil,
	} {
		b.Submit("#list form", "[name=q]", target)
		b.Await("#list", fmt.Sprintf("^Subscriptions %d .*%s", len(ids), strings.Join(ids, " .*")))
		var listed []struct{ SubscriptionID string }
		harness.Check(t, json.Unmarshal([]byte(steps.MustRun(t, d, "subscription", "list", "--target", target, "-o", "json")), &listed))
		if !slices.EqualFunc(listed, ids, func(one struct{ SubscriptionID string }, id string) bool { return one.SubscriptionID == id }) {
			t.Errorf("the command lists %v for %s", listed, target)
		}
	}
	steps.CommandSays(t, d, 0, "subscription list --target CH-9", `has the cm-handle "CH-9"`, "--target '*'")
	steps.CommandSays(t, d, 0, "subscription list --target *", "A-all")
	b.Open("/subscription?id=A-many&page=49")
	b.Follow("#terms", "Next")
	b.Await("#terms", `Filters (many-\d+ ){100}every path ← Previous Page 50 of 50$`)
}
