package routing

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/onap/plugins"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/tables"
)

var errCrash = errors.New("crash")

// rig is a reconciler with its tables, clients and plugins, on a clock of its own.
type rig struct {
	t          testing.TB
	live       *Subscriptions
	told       *Plugins
	reconciler *plugins.Reconciler
	now        time.Time
	offset     int64

	// effectsLeft counts down to a crash; less than 0 is never.
	effectsLeft int
	effects     int
	inbox       []plugins.Request             // sent, and not yet read by the plugins
	sending     map[string]bool               // by the plugins, as "plugin cm-handle filter"
	replies     map[string]subscription.Reply // the last of each subscription
}

func newRig(t testing.TB, format plugins.Format, names ...string) *rig {
	n := &rig{
		t: t, live: NewSubscriptions(path.ListKeys{}), now: time.Unix(1e9, 0), effectsLeft: -1,
		sending: map[string]bool{}, replies: map[string]subscription.Reply{},
	}
	n.told = n.live.TellPlugins(format, names)
	n.reconciler = n.told.Reconciler()
	return n
}

func (n *rig) setDevice(handle string, row inventory.Device) {
	value, _ := versioned.Marshal(row)
	check(n.t, n.live.devicesCopy.Apply(handle, value))
}

// subscribe replaces a subscription's terms, or ends it if there are none.
func (n *rig) subscribe(id string, job *subscription.Job, terms ...subscription.Predicate) {
	value, _ := versioned.Marshal(tables.Registration{Live: terms != nil, Terms: terms, Job: job, Changed: n.now})
	storage, _ := n.live.registryCopy.Storage("", 0)
	n.offset++
	check(n.t, errors.Join(storage.Set(id, value), storage.SetOffset(n.offset)))
	delete(n.replies, id)
	n.reply(subscription.Reply{ID: id, Targets: subscription.Terms(terms).Targets()})
}

func (n *rig) reply(reply subscription.Reply) {
	live, followUp := n.told.ListPending(&reply)
	if live {
		n.replies[reply.ID] = reply
	}
	if followUp {
		n.reconciler.Owe(reply.ID)
	}
}

// each does effects one by one, so that a crash may come between any two.
func each[T any](n *rig, effects []T, do func(T)) error {
	for _, effect := range effects {
		if n.effectsLeft--; n.effectsLeft == -1 {
			return errCrash
		}
		n.effects++
		do(effect)
	}
	return nil
}

func (n *rig) Store(writes []plugins.Write) error {
	return each(n, writes, func(w plugins.Write) { check(n.t, n.told.Copy.Apply(w.Key, w.Value)) })
}

func (n *rig) Send(requests []plugins.Request) error {
	return each(n, requests, func(r plugins.Request) { n.inbox = append(n.inbox, r) })
}

func (n *rig) Reply(updates []subscription.Reply) error { return each(n, updates, n.reply) }

func (n *rig) step(answers ...plugins.Answer) {
	if err := n.reconciler.Step(n.now, answers, n); err != nil {
		n.reconciler = n.told.Reconciler()
	}
}

// serve has the plugins act on their next request, and gives the answer.
func (n *rig) serve() plugins.Answer {
	request := n.inbox[0]
	n.inbox = n.inbox[1:]
	for _, row := range request.Rows {
		if key := request.Plugin + " " + row.Handle + " " + row.Filter; request.Stop {
			delete(n.sending, key)
		} else {
			n.sending[key] = true
		}
	}
	return plugins.Answer{Correlation: request.Correlation(), Stop: request.Stop, Request: request.ID, Accepted: true, Written: n.now.UnixMilli()}
}

// settle lets time pass with plugins that answer everything, until nothing is due any more.
func (n *rig) settle() {
	n.effectsLeft = -1
	for steps := 0; steps == 0 || len(n.inbox) > 0 || n.reconciler.Due(n.now.Add(time.Hour)); steps++ {
		var answers []plugins.Answer
		for len(n.inbox) > 0 {
			answers = append(answers, n.serve())
		}
		if n.now = n.now.Add(time.Second); steps > 2000 {
			n.t.Fatal("the reconciler never comes to rest")
		}
		n.step(answers...)
	}
}

func (n *rig) sent() []string { return slices.Sorted(maps.Keys(n.sending)) }

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// The plugins lose requests, and lose, repeat and delay answers, and the reconciler crashes at any point.
func TestPluginsEndUpSendingWhatIsSubscribed(t *testing.T) {
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 13))
		n := newRig(t, plugins.Predicates, "lone")
		devices, terms := map[string]inventory.Device{}, map[string]subscription.Predicate{}
		// A plugin whose answers don't name their request is relied on to act on each.
		keyed := seed%3 != 0
		var answers []plugins.Answer
		for range 120 {
			switch random.IntN(8) {
			case 0:
				handle := pick(random, "ch-1", "ch-2", "ch-3", "ch-4")
				devices[handle] = inventory.Device{Deleted: random.IntN(4) == 0, Facts: inventory.Facts{
					AlternateID: pick(random, "/Net=W/Node=", "/Net=E/Node=", "Net=W,Node=") + handle, Plugin: pick(random, "", "a", "b"),
					Properties: inventory.NewProperties(map[string]string{"site": pick(random, "x", "y")}),
				}}
				n.setDevice(handle, devices[handle])
			case 1:
				id, target := pick(random, "A-1", "A-2", "B-1"), func() string { return pick(random, "ch-1", "ch-2", "ch-9", "*", "/Net=W", "@site=x") }
				if delete(terms, id); random.IntN(3) == 0 {
					n.subscribe(id, nil)
					break
				}
				terms[id] = subscription.Predicate{Targets: []string{target(), target()}, Filters: []string{pick(random, "/a", "/b"), pick(random, "/b", "/c")}}
				n.subscribe(id, nil, terms[id])
			case 2, 3:
				if len(n.inbox) > 0 && keyed && random.IntN(4) == 0 {
					n.inbox = n.inbox[1:]
				} else if len(n.inbox) > 0 {
					answer := n.serve()
					if !keyed {
						answer.Request = ""
					}
					answers = append(answers, slices.Repeat([]plugins.Answer{answer}, pick(random, 0, 1, 1, 2))...)
				}
			case 4:
				n.now, n.effectsLeft = n.now.Add(time.Duration(random.IntN(8000))*time.Millisecond), pick(random, -1, -1, random.IntN(12))
			default:
				random.Shuffle(len(answers), func(i, j int) { answers[i], answers[j] = answers[j], answers[i] })
				arrived := random.IntN(len(answers) + 1)
				n.step(answers[:arrived]...)
				answers = answers[arrived:]
			}
		}
		n.settle()
		before := n.effects
		if n.step(answers...); n.effects != before {
			t.Errorf("seed %d: late answers had effects", seed)
		}
		if want := subscribed(devices, terms); !slices.Equal(n.sent(), want) {
			t.Fatalf("seed %d: the plugins send\n%q, want\n%q", seed, n.sent(), want)
		}
		for id, reply := range n.replies {
			if len(reply.Pending) > 0 {
				t.Fatalf("seed %d: the last reply to %s has %q pending", seed, id, reply.Pending)
			}
		}
	}
}

// subscribed is the model of what the plugins should send.
func subscribed(devices map[string]inventory.Device, terms map[string]subscription.Predicate) (flows []string) {
	for _, handle := range []string{"ch-1", "ch-2", "ch-3", "ch-4", "ch-9"} {
		d, known := devices[handle]
		takes := map[string]bool{
			handle: true, "*": known, "/Net=W": strings.Contains(d.AlternateID, "Net=W"), "@site=x": strings.Contains(string(d.Properties), "x"),
		}
		if d.Plugin == "" {
			d.Plugin = "lone"
		}
		for _, predicate := range terms {
			for _, filter := range predicate.Filters {
				if !d.Deleted && slices.ContainsFunc(predicate.Targets, func(target string) bool { return takes[target] }) {
					flows = append(flows, d.Plugin+" "+handle+" "+filter)
				}
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(flows)))
}

func (n *rig) wantState(id, want string) {
	n.t.Helper()
	if got := fmt.Sprint(n.replies[id].Pending, n.replies[id].Rejected); got != want {
		n.t.Errorf("%s has %s pending and rejected, want %s", id, got, want)
	}
}

func TestARequestIsRepeatedEverMoreSlowly(t *testing.T) {
	n := newRig(t, plugins.Predicates, "dmi")
	n.subscribe("A-1", nil, subscription.Predicate{Targets: []string{"ch-1"}})
	var seconds []int
	for second := range 100 {
		if n.reconciler.Due(n.now) {
			n.step()
		}
		if n.now = n.now.Add(time.Second); len(n.inbox) > len(seconds) {
			seconds = append(seconds, second)
		}
	}
	if want := []int{0, 2, 6, 14, 30, 60, 90}; !slices.Equal(seconds, want) {
		t.Errorf("requests at %v, want %v", seconds, want)
	}
	// What an earlier consumer left in the topic is no answer.
	n.step(plugins.Answer{Correlation: "A-1#dmi", Accepted: true, Written: n.now.Add(-time.Hour).UnixMilli()})
	n.wantState("A-1", "[ch-1] []")
}

func TestWhatWasRejectedIsAskedForOnlyAfterAnotherRequest(t *testing.T) {
	n, terms := newRig(t, plugins.Predicates, "dmi"), subscription.Predicate{Targets: []string{"ch-1"}}
	n.subscribe("A-1", nil, terms)
	n.step()
	answer := n.serve()
	answer.Accepted = false
	n.step(answer)
	n.settle()
	n.wantState("A-1", "[] [ch-1]")
	n.subscribe("A-1", nil, terms)
	n.wantState("A-1", "[ch-1] []")
	n.settle()
	n.wantState("A-1", "[] []")
}

func TestADeviceWithoutAPluginIsPendingUntilItHasOne(t *testing.T) {
	n := newRig(t, plugins.Predicates, "a", "b")
	n.setDevice("ch-1", inventory.Device{Facts: inventory.Facts{AlternateID: "north"}})
	n.subscribe("A-1", nil, subscription.Predicate{Targets: []string{"north"}})
	if n.settle(); len(n.sending) > 0 {
		t.Errorf("somebody was asked: %q", n.sent())
	}
	n.wantState("A-1", "[north] []")
	n.setDevice("ch-1", inventory.Device{Facts: inventory.Facts{AlternateID: "north", Plugin: "b"}})
	if n.settle(); !slices.Equal(n.sent(), []string{"b ch-1 /"}) {
		t.Errorf("the plugins send %q", n.sent())
	}
	n.wantState("A-1", "[] []")
}

func TestJobsShareADataSelectorThatServesEach(t *testing.T) {
	n, terms := newRig(t, plugins.DataJob, "dmi"), subscription.JobTerms(`/Node[id="1"]`)
	n.setDevice("ch-1", inventory.Device{Facts: inventory.Facts{AlternateID: "/Node=1"}})
	asked := func(want string) {
		t.Helper()
		if n.step(); len(n.inbox) != 1 || n.inbox[0].Stop || n.inbox[0].Rows[0].DataSelector != want {
			t.Fatalf("got %+v, want a request with %s", n.inbox, want)
		}
		n.settle()
	}
	n.subscribe("A-1", &subscription.Job{DataSelector: []byte(`{"notificationTypes":["x"]}`)}, terms...)
	asked(`{"notificationTypes":["x"]}`)
	n.subscribe("B-1", &subscription.Job{DataSelector: []byte(`{"notificationTypes":["y"]}`)}, terms...)
	n.wantState("B-1", `[/Node[id="1"]] []`)
	asked(`{"notificationFilter":"","notificationTypes":["x","y"]}`)
	n.wantState("B-1", "[] []")
	n.subscribe("A-1", nil)
	asked(`{"notificationTypes":["y"]}`)
	n.setDevice("ch-1", inventory.Device{Facts: inventory.Facts{AlternateID: "/Node=1", Private: inventory.NewProperties(map[string]string{"rack": "2"})}})
	asked(`{"notificationTypes":["y"]}`)
}

// A plugin applies a selector that names no device to each one in the request.
func TestRequestsAreBoundedAndMixNoRelativeSelectors(t *testing.T) {
	n := newRig(t, plugins.DataJob, "dmi")
	var many, long []string
	for i := range 2500 {
		many = append(many, fmt.Sprint("ch-", i))
	}
	for i := range 300 {
		long = append(long, fmt.Sprint("/", strings.Repeat("x", 1000), i))
	}
	n.subscribe("A-1", nil, subscription.Predicate{Targets: many, Filters: []string{"/a"}},
		subscription.Predicate{Targets: many[5:7], Filters: []string{"/b"}}, subscription.Predicate{Targets: []string{"ch-x"}, Filters: long})
	for n.step(); len(n.inbox) > 0; n.step(n.serve()) {
		request, filters := n.inbox[0], map[string]bool{}
		for _, row := range request.Rows {
			filters[row.Filter] = true
		}
		if len(request.Private) > 1000 || len(filters) > 140 || len(request.Rows) != len(filters)*len(request.Private) {
			t.Fatalf("a request has %d devices, %d filters and %d pairs", len(request.Private), len(filters), len(request.Rows))
		}
	}
	if len(n.sending) != 2500+2+300 {
		t.Errorf("%d pairs were asked for", len(n.sending))
	}
}

func TestAReplacedReplicasLateRequestIsUndone(t *testing.T) {
	n := newRig(t, plugins.Predicates, "dmi")
	n.subscribe("A-1", nil, subscription.Predicate{Targets: []string{"ch-1"}})
	n.step()
	late := slices.Clone(n.inbox)
	n.subscribe("A-1", nil)
	n.settle()
	check(t, errors.Join(n.Send(late), n.Store(plugins.AskAgain(late, n.now))))
	if n.settle(); len(n.sending) > 0 {
		t.Errorf("the plugin still sends %q", n.sent())
	}
}

func TestTheFirstReplyDoesNotWaitForALargeInventory(t *testing.T) {
	n, region := newRig(t, plugins.Predicates, "dmi"), subscription.Predicate{Targets: []string{"/Net=1", "/Net=2"}}
	for i := range quickLook + 1 {
		n.setDevice(fmt.Sprint("ch-", i), inventory.Device{Facts: inventory.Facts{AlternateID: fmt.Sprintf("/Net=%d/Node=1", i)}})
	}
	n.subscribe("A-1", nil, region)
	n.settle()
	n.subscribe("B-1", nil, region)
	n.wantState("B-1", "[/Net=1 /Net=2] []")
	if n.step(); len(n.inbox) > 0 {
		t.Errorf("the plugin was asked again: %+v", n.inbox)
	}
	n.wantState("B-1", "[] []")
}

// BenchmarkPlugins has devices in regions of 5,000, all subscribed to and accepted. Only a takeover should grow with them.
func BenchmarkPlugins(b *testing.B) {
	for _, devices := range []int{20_000, 100_000} {
		b.Run(fmt.Sprint(devices), func(b *testing.B) { benchmarkPlugins(b, devices) })
	}
}

func benchmarkPlugins(b *testing.B, devices int) {
	n := newRig(b, plugins.DataJob, "dmi")
	device := func(i, region int) {
		n.setDevice(fmt.Sprint("ch-", i), inventory.Device{Facts: inventory.Facts{AlternateID: fmt.Sprintf("/Net=%d/Node=%d", region, i)}})
	}
	for i := range devices {
		device(i, i/5000)
	}
	for i := range devices / 5000 {
		n.subscribe(fmt.Sprint("A-", i), nil, subscription.Predicate{Targets: []string{fmt.Sprint("/Net=", i)}, Filters: []string{"/Fn"}})
	}
	n.settle()
	requested := n.now.UnixMilli()
	n.subscribe("B-1", nil, subscription.Predicate{Targets: []string{"*"}, Filters: []string{"/Fn"}})
	n.settle()
	for _, bench := range []struct {
		name string
		do   func()
	}{
		{"idle", func() { n.reconciler.Due(n.now) }},
		{"one device", func() { device(1, 0); n.step() }},
		{"first reply", func() { n.reply(subscription.Reply{ID: "B-1"}) }},
		{"later reply", func() { n.reply(subscription.Reply{ID: "B-1", Update: true, AsOf: requested}) }},
		{"takeover", func() { n.reconciler = n.told.Reconciler(); n.settle() }},
	} {
		b.Run(bench.name, func(b *testing.B) {
			for b.Loop() {
				bench.do()
			}
		})
	}
}
