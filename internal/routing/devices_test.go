package routing

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/tables"
)

// network writes rows into a replica's tables, as their processors would.
type network struct {
	*Subscriptions
	t      *testing.T
	serial int64
}

func newNetwork(t *testing.T) *network {
	return &network{Subscriptions: NewSubscriptions(path.ListKeys{}), t: t}
}

func marshalled[T any](t *testing.T, row T) []byte {
	t.Helper()
	value, err := versioned.Marshal(row)
	check(t, err)
	return value
}

func (n *network) device(handle, alternateID, site string) {
	facts := inventory.Facts{AlternateID: alternateID, Properties: inventory.NewProperties(map[string]string{"site": site})}
	check(n.t, n.devicesCopy.Apply(handle, marshalled(n.t, inventory.Device{Facts: facts})))
}

func (n *network) deleteDevice(handle string) {
	check(n.t, n.devicesCopy.Apply(handle, marshalled(n.t, inventory.Device{Deleted: true})))
}

func (n *network) register(id string, row tables.Registration) {
	n.serial++
	row.Live, row.Serial, row.Created = true, n.serial, time.Now()
	for target, route := range row.Routes(id) {
		routes, _ := versioned.Unmarshal[tables.Routes](n.RoutesRow(target))
		routes, _ = routes.Apply(tables.RouteChange{Add: route}, n.serial)
		check(n.t, n.routesCopy.Apply(target, marshalled(n.t, routes)))
	}
	check(n.t, n.registryCopy.Apply(id, marshalled(n.t, row)))
}

func (n *network) subscribe(client, target string, filters ...string) {
	n.register(client+":1", tables.Registration{Terms: subscription.Terms{{Targets: []string{target}, Filters: filters}}})
}

// clients names those that get a change of a target, in order.
func (n *network) clients(key, target string) string {
	value := fmt.Appendf(nil, `{"data":{"push-change-update":{"datastore-changes":{"ietf-yang-patch:yang-patch":{"edit":[`+
		`{"operation":"merge","target":%q,"value":{"leaf":1}}]}}}}}`, target)
	copies, err := new(match.Matcher).Copies(n.Device([]byte(key)), new(notification.Event), value)
	check(n.t, err)
	var clients []string
	for _, one := range copies {
		clients = append(clients, one.Client)
	}
	slices.Sort(clients)
	return strings.Join(clients, " ")
}

func (n *network) want(key, target, clients string) {
	n.t.Helper()
	if got := n.clients(key, target); got != clients {
		n.t.Errorf("%s of %s goes to %q, want %q", target, key, got, clients)
	}
}

func TestEverySpellingOfARegion(t *testing.T) {
	for target, takes := range map[string]bool{
		"/SubNetwork=EU": true, "/SubNetwork=EU/SubNetwork=West/": true, "SubNetwork=EU/SubNetwork=West": true,
		"SubNetwork=EU,SubNetwork=West": true, `/SubNetwork[id="EU"]/m:SubNetwork[@id='West']`: true, "/SubNetwork=%45U": true,
		"/SubNetwork=EU/SubNetwork=West/ManagedElement=7": true, "/SubNetwork/SubNetwork=West": true, "//ManagedElement=7": true,
		"/SubNetwork=E": false, "/SubNetwork=EU/SubNetwork=Wes": false, "/SubNetwork=West": false, "/subnetwork=EU": false,
		"/SubNetwork=EU/SubNetwork=West/ManagedElement=7/Fn=1": false, "@site=w": true, "@site=west": false,
	} {
		for _, alternateID := range []string{"/SubNetwork=EU/SubNetwork=West/ManagedElement=7", "SubNetwork=EU,SubNetwork=West,ManagedElement=7"} {
			n := newNetwork(t)
			n.device("ch-1", alternateID, "w")
			n.subscribe("A", target)
			_, listed := maps.Collect(n.DevicesOf(target))["ch-1"]
			if got := n.clients("ch-1", "/p") == "A"; got != takes || listed != takes || (n.DeviceCounts()["A:1"] == 1) != takes {
				t.Errorf("%s and %s: taken %t, listed %t, counted %v; want %t", target, alternateID, got, listed, n.DeviceCounts(), takes)
			}
			n.want(target, "/p", "A") // Any target takes the cm-handle id that is its very text.
		}
	}
}

func TestTargetsFollowDevices(t *testing.T) {
	n := newNetwork(t)
	n.subscribe("west", "/S=W")
	n.subscribe("site", "@site=w")
	n.subscribe("named", "ch-1")
	n.want("ch-1", "/p", "named")
	n.device("ch-1", "/S=W/M=1", "w")
	n.want("ch-1", "/p", "named site west")
	n.want("S=W,M=1", "/p", "named site west")
	n.subscribe("east", "/S=E")
	n.device("ch-1", "/S=E/M=1", "w")
	n.want("ch-1", "/p", "east named site")
	n.want("/S=W/M=1", "/p", "")
	check(t, n.registryCopy.Apply("east:1", marshalled(n.t, tables.Registration{})))
	n.want("ch-1", "/p", "named site")
	n.deleteDevice("ch-1")
	n.want("ch-1", "/p", "named")
}

func TestAnAlternateIDOutlivesTheDeviceThatHadItBefore(t *testing.T) {
	n := newNetwork(t)
	n.device("new", "/M=1", "")
	n.device("old", "/M=1", "")
	n.deleteDevice("old")
	if got := n.Handle("/M=1"); got != "new" {
		t.Errorf("the alternate id belongs to %q", got)
	}
	if n.deleteDevice("new"); len(n.devices.byAlternateID)+len(n.devices.displaced)+len(n.devices.sizes) > 0 {
		t.Errorf("something is left: %+v", n.devices)
	}
}

func TestAFilterThatIsAPathInTheNetwork(t *testing.T) {
	n := newNetwork(t)
	n.device("ch-7", "/SubNetwork=W/ManagedElement=7", "w")
	n.device("ch-8", "/SubNetwork=E/ManagedElement=8", "w")
	for client, target := range map[string]string{"a": "*", "b": "/SubNetwork=W", "c": "@site=w", "d": "ch-7"} {
		n.subscribe(client, target, "/SubNetwork=W/ManagedElement/Fn")
	}
	for _, target := range []string{"/Fn=1", "/ManagedElement=7/Fn=1", "/SubNetwork=W/ManagedElement=7/Fn=1", "m:ManagedElement[@id='7']/m:Fn[@id='1']"} {
		n.want("ch-7", target, "a b c d")
	}
	n.want("ch-7", "/Other=1", "")
	n.want("ch-7", "/ManagedElement=8/Fn=1", "")
	n.want("ch-8", "/Fn=1", "")
}

// The model writes an edit's place in the network out in full, and compares it with the filter step by step.
func TestNetworkPathsAgreeWithAModel(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	keyed := func(names ...string) (steps []string) {
		for _, name := range names {
			steps = append(steps, fmt.Sprint(name, "=", random.IntN(2)))
		}
		return steps
	}
	alternateID := func() []string {
		return keyed([][]string{{"S", "M"}, {"S", "S", "M"}, {"S", "C", "M"}}[random.IntN(3)]...)
	}
	inner := func() []string { return keyed([][]string{{"F"}, {"G"}, {"F", "G"}}[random.IntN(3)]...) }
	spell := func(steps []string) string { return "/" + strings.Join(steps, "/") }
	leads := func(filter, steps []string) bool {
		return len(filter) <= len(steps) && slices.EqualFunc(filter, steps[:len(filter)], func(f, step string) bool {
			return f == "*" || f == step || strings.HasPrefix(step, f+"=")
		})
	}
	taken := 0
	for range 60 {
		n, filters := newNetwork(t), map[string][]string{}
		for _, client := range strings.Fields("a b c d e f") {
			filter := slices.Concat(alternateID(), inner())
			filter = filter[:1+random.IntN(len(filter))]
			for i, step := range filter {
				if choice := random.IntN(8); choice == 0 && i == 1 {
					filter[i] = "*"
				} else if choice < 5 {
					filter[i] = step[:1]
				}
			}
			filters[client] = filter
			n.subscribe(client, []string{"*", "@site=w"}[random.IntN(2)], spell(filter))
		}
		for device := range 20 {
			handle, id := fmt.Sprint("ch-", device), alternateID()
			n.device(handle, spell(id), "w")
			for range 5 {
				target := slices.Concat(id[random.IntN(len(id)+1):], inner())
				if random.IntN(5) == 0 {
					target = slices.Concat(keyed("M"), inner()) // It may be another element than the device's own.
				}
				shared := min(len(id), len(target))
				for !slices.Equal(id[len(id)-shared:], target[:shared]) {
					shared--
				}
				var want []string
				for _, client := range slices.Sorted(maps.Keys(filters)) {
					if leads(filters[client], target) || leads(filters[client], slices.Concat(id, target[shared:])) {
						want = append(want, client)
					}
				}
				if got := n.clients(handle, spell(target)); got != strings.Join(want, " ") {
					t.Fatalf("%s of %s goes to %q, want %q; the filters are %v", spell(target), spell(id), got, want, filters)
				}
				taken += len(want)
			}
		}
	}
	if taken < 1000 {
		t.Errorf("only %d changes were taken, which shows little", taken)
	}
}

func TestAJobsSelectorsArePathsInTheNetwork(t *testing.T) {
	n := newNetwork(t)
	n.device("ch-1", "/S=W/M=1", "")
	n.device("ch-2", "/S=W/M=2", "")
	n.device("ch-3", "", "")
	for client, selector := range map[string]string{
		"region": `/S[id="W"]`, "inside": `/S[id="W"]/M[id="1"]/Fn[id="1"]`, "each": `/S[id="W"]/M/Fn`, "anywhere": "//Cell", "elsewhere": `/S[id="E"]/M/Fn`,
	} {
		n.register(client+":job", tables.Registration{Terms: subscription.JobTerms(selector), Job: &subscription.Job{}})
	}
	n.register("job9", tables.Registration{Terms: subscription.JobTerms(`/S[id="W"]/M[contains(id,"1")]`), Job: &subscription.Job{NoClient: true}})
	n.want("ch-1", "/Fn=1", "each inside region")
	n.want("ch-1", "/M=1/Fn=2/Cell=1", "anywhere each region")
	n.want("ch-2", "/Fn=1", "each region")
	n.want("ch-2", "/Other", "region")
	n.want("ch-3", "/Fn=1", "")
	if counts := n.DeviceCounts(); counts["inside:job"] != 1 || counts["each:job"] != 2 || counts["elsewhere:job"] != 0 {
		t.Errorf("the jobs take %v", counts)
	}
}
