//go:build unix

package match

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

const (
	ric    = "ran-network:ran-network/NearRTRIC[@id='22']"
	cucp   = ric + "/GNBCUCPFunction[@id='cucpserver2']"
	cellAt = cucp + "/NRCellCU[@id='%d']"
)

// usualEvent has edits in the size and spelling of ONAP's, on cells 0, 1 and 2 in turn.
func usualEvent(edits int) string {
	var list []string
	for i := range edits {
		list = append(list, fmt.Sprintf(
			`{"edit-id":"ded43434-5b1c-4f0e-9d57-%012d","operation":"replace","target":"`+cellAt+
				`/NRCellRelation[@id='14427']","value":{"attributes":[{"isHoAllowed":true,"nRTCI":%d,"userLabel":"north sector"}]}}`, i, i%3, i))
	}
	return eventOf(list...)
}

// benchSchema has the nodes of the benchmarks' events, each among as many siblings as in ONAP's RAN model or more.
func benchSchema(b *testing.B) *schema.Schema {
	leaves := func(names string) (text string) {
		for name := range strings.FieldsSeq(names + " administrativeState locationName objectClass priorityLabel sAP vendorName") {
			text += "leaf " + name + " { type string; } "
		}
		return text
	}
	inner := "container attributes { " + leaves("isHoAllowed nRTCI userLabel a2 b") + "}"
	for _, list := range []string{"NRCellRelation", "NRCellCU", "GNBCUCPFunction", "NearRTRIC"} {
		idType := "string"
		if strings.HasPrefix(list, "NRCell") {
			idType = "uint32"
		}
		inner = fmt.Sprintf("list %s { key id; leaf id { type %s; } %s %s }", list, idType, leaves(""), inner)
	}
	return schemaOf(b, `module ran-network { namespace "urn:ran"; prefix rn; container ran-network { `+inner+` }
		container site { list cell { key id; leaf id { type uint16; } `+leaves("pci power label")+` } } }`)
}

func benchMatch(b *testing.B, event string, route *Route, copies int) {
	b.Run("no-schema", func(b *testing.B) { benchDevice(b, event, Device{Named: route}, copies) })
	b.Run("schema", func(b *testing.B) { benchDevice(b, event, Device{Named: route, Schema: benchSchema(b)}, copies) })
}

func benchDevice(b *testing.B, event string, device Device, copies int) {
	var (
		e notification.Event
		m Matcher
	)
	value := []byte(event)
	b.SetBytes(int64(len(value)))
	b.ReportAllocs()
	// The first event fills the trie's cache for the schema, which happens once and not for each event.
	m.match(scanned(b, event), device)
	runtime.GC()
	start := cpuTime(b)
	for b.Loop() {
		if err := e.Scan(value); err != nil {
			b.Fatal(err)
		}
		if got := len(m.match(&e, device)); got != copies {
			b.Fatalf("%d copies, want %d", got, copies)
		}
		m.Release()
	}
	b.ReportMetric(float64(cpuTime(b)-start)/float64(b.N), "cpu-ns/op")
	if m.Counts.UnknownNodes > 0 {
		b.Fatal("the schema lacks a node of the event")
	}
}

// cpuTime is steadier than the clock on a machine that has other work.
func cpuTime(b *testing.B) int64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return usage.Utime.Nano() + usage.Stime.Nano()
}

// BenchmarkFilters has one filter that matches, among others that differ from it only in the last key or name.
// Past one filter, they are spread over up to 2,000 clients.
func BenchmarkFilters(b *testing.B) {
	const below = "/NRCellRelation[@id='14427']/attributes/"
	for _, kind := range []struct{ name, event, filter string }{
		{"below", usualEvent(3), cellAt},
		{"any-depth", usualEvent(3), "//NRCellCU[@id='%d']"},
		{"in-value", eventOf(editOf("merge", fmt.Sprintf(cellAt, 0)+"/NRCellRelation[@id='14427']", `{"attributes":{"a2":1,"b":2}}`)),
			fmt.Sprintf(cellAt, 0) + below + "a%d"},
	} {
		for _, n := range []int{1, 1000, 100_000} {
			b.Run(fmt.Sprintf("%s/%d", kind.name, n), func(b *testing.B) {
				c, clients := compilerWith(b), min(n, 2000)
				entries := make([]Entry, clients)
				for i := range entries {
					var filters []string
					for j := i; j < n; j += clients {
						filters = append(filters, fmt.Sprintf(kind.filter, 2+j))
					}
					entries[i] = entryOf(b, c, fmt.Sprint("client", i), filters...)
				}
				benchMatch(b, kind.event, merge(c.Route(entries)), 1)
			})
		}
	}
}

// BenchmarkEventSize grows an event by edits, and by the entries of one value that is cut.
func BenchmarkEventSize(b *testing.B) {
	c := compilerWith(b)
	route := c.Route([]Entry{entryOf(b, c, "A", fmt.Sprintf(cellAt, 2), "/site/cell/pci")})
	for _, times := range []int{1, 10, 100} {
		b.Run(fmt.Sprintf("edits/x%d", times), func(b *testing.B) { benchMatch(b, usualEvent(3*times), route, 1) })
		cells := strings.Repeat(`,{"id":"4","pci":17,"power":3,"label":"north"}`, 20*times)[1:]
		event := eventOf(editOf("merge", "/site", `{"site":{"cell":[`+cells+`]}}`))
		b.Run(fmt.Sprintf("value/x%d", times), func(b *testing.B) { benchMatch(b, event, route, 1) })
	}
}

// BenchmarkUsual is the usual event with the subscribers of the overlap and the profile workload.
func BenchmarkUsual(b *testing.B) {
	c, event := compilerWith(b), usualEvent(3)
	b.Run("every-path", func(b *testing.B) { benchMatch(b, event, c.Route([]Entry{entryOf(b, c, "A")}), 1) })
	b.Run("one-client", func(b *testing.B) { benchMatch(b, event, c.Route([]Entry{entryOf(b, c, "A", cucp)}), 1) })
	b.Run("18-clients", func(b *testing.B) { benchMatch(b, event, c.Route(profileEntries(b, c)[:18]), 18) })
}

// profileEntries has 100 clients with a scope each. A third take one of the usual event's edits, the others all.
func profileEntries(t testing.TB, c *Compiler) []Entry {
	entries := make([]Entry, 100)
	for i := range entries {
		filter := ric
		if i%3 == 0 {
			filter = fmt.Sprintf(cellAt, i/3%3)
		}
		entries[i] = entryOf(t, c, fmt.Sprintf("client%02d", i), filter, fmt.Sprintf("/own/part%d", i))
	}
	return entries
}

// BenchmarkRoute builds routes of 18 subscriptions out of 100, and reports the memory that each keeps.
func BenchmarkRoute(b *testing.B) {
	c, random := compilerWith(b), rand.New(rand.NewPCG(1, 1))
	all := profileEntries(b, c)
	routes, before := make([]*Route, 0, 1<<22), liveHeap()
	start := cpuTime(b)
	for b.Loop() {
		for i := range 18 {
			j := i + random.IntN(len(all)-i)
			all[i], all[j] = all[j], all[i]
		}
		routes = append(routes, c.Route(all[:18]))
	}
	b.ReportMetric(float64(cpuTime(b)-start)/float64(b.N), "cpu-ns/op")
	b.ReportMetric(float64(liveHeap()-before)/float64(len(routes)), "kept-B/route")
	runtime.KeepAlive(routes)
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
