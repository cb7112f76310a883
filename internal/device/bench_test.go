package device

import (
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/device/store"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/kafka/kafkatest"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/modules"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/tables"
)

var benchDevices = flag.Int("devices", 4000, "how many devices of 20 kB the benchmarks have")

const (
	benchPartitions, benchClients = 16, 10
	benchFunctions, benchCells    = 3, 21
	eventsPerBatch                = 1000
)

// network is an owner of all partitions on a real store. Its records go nowhere, so the time is the owner's alone.
type network struct {
	*Owner
	b      *testing.B
	random *rand.Rand
	out    sink
	offset int64
}

// sink counts the records for clients.
type sink struct {
	batchRun
	topic  kafka.Topic
	copies int
	offset int64
}

func (s *sink) Topic(string) (kafka.Topic, bool)          { return s.topic, true }
func (s *sink) Copy(string, *kafka.Record, []byte, int32) { s.copies++ }
func (s *sink) Write(row *kafka.Record, _ int32)          { s.offset++; row.Offset = s.offset }
func (s *sink) Record() *kafka.Record                     { return &kafka.Record{} }
func (s *sink) Position() int64                           { return 0 }
func (s *sink) Flush() error                              { return nil }

func handleOf(device int) string { return fmt.Sprintf("ch-%06d", device) }

// clientsOf gives each device one client, and every third a second.
func clientsOf(device int) []string {
	first := device % (benchClients - 1)
	if device%3 != 0 {
		return []string{fmt.Sprint("client-", first)}
	}
	return []string{fmt.Sprint("client-", first), fmt.Sprint("client-", first+1)}
}

func stored[T any](b *testing.B, row T) []byte {
	value, err := versioned.Marshal(row)
	check(b, err)
	return value
}

func subscribeAll(b *testing.B, names topics.Names) *routing.Subscriptions {
	all := routing.NewSubscriptions(path.ListKeys{})
	apply := func(table, key string, row []byte) { check(b, all.Tables(names).Only(table)[0].Apply(key, row)) }
	outline, err := modules.Read("testdata/ran.yang")
	check(b, err)
	apply(names.SchemasTable(), schema.DefaultTag, stored(b, schema.Stored{Outline: outline}))
	targets, routes := map[string][]string{}, map[string]tables.Routes{}
	for device := range *benchDevices {
		handle := handleOf(device)
		routes[handle], _ = routes[handle].Apply(tables.RouteChange{DataSync: new(true)}, 1)
		for _, client := range clientsOf(device) {
			targets[client] = append(targets[client], handle)
		}
	}
	for client, handles := range targets {
		filters := []string{"/network/controller/function/cell", "/network/controller[@id='" + client + "']"}
		row := tables.Registration{Live: true, Serial: 2, Terms: subscription.Terms{{Targets: handles, Filters: filters}}, Options: subscription.Options{SyncOnStart: true}}
		for handle, route := range row.Routes(client + ":1") {
			routes[handle], _ = routes[handle].Apply(tables.RouteChange{Add: route}, 2)
		}
		apply(names.RegistryTable(), client+":1", stored(b, row))
	}
	for handle, row := range routes {
		apply(names.RoutesTable(), handle, stored(b, row))
	}
	return all
}

func newNetwork(b *testing.B) *network {
	log := slog.New(slog.DiscardHandler)
	names := topics.Names{Group: "bench", Client: "to-{client}"}
	rows, err := store.Open(b.TempDir(), store.Table{Topic: "table", ID: "0b", Tombstones: time.Hour}, log)
	check(b, err)
	b.Cleanup(rows.Close)
	n := &network{b: b, random: rand.New(rand.NewPCG(1, 2))}
	n.Owner = NewOwner(Config{Names: names, Subscriptions: subscribeAll(b, names), Store: rows, Partitions: benchPartitions, Committed: func(Counts) {}, Log: log})
	described, err := kafkatest.Start(b, kfake.SeedTopics(1, "client")).Cluster.Describe(b.Context(), "client")
	check(b, err)
	n.out.topic = described["client"]
	for number := range int32(benchPartitions) {
		n.partitions[number] = n.newPartition(number, 0)
	}
	for device := range *benchDevices {
		n.take(Encode("", benchPartitions, Input{Tree: n.treeOf(device), Load: true, Basis: Basis{Began: 1, Until: 1}}, n.data()))
		if n.snapshot(device); device%100 == 0 {
			n.commit()
		}
	}
	n.commit()
	return n
}

func (n *network) treeOf(device int) Tree {
	return Tree{handleOf(device), n.streams.Device(handleOf(device)).Epoch}
}

func (n *network) data() []byte {
	var functions []string
	for function := range benchFunctions {
		var cells []string
		for cell := range benchCells {
			number := func() int { return n.random.IntN(100_000) }
			cells = append(cells, fmt.Sprintf(`{"id":"%d","attributes":{"userLabel":"%x","administrativeState":"UNLOCKED","operationalState":"ENABLED",`+
				`"cellLocalId":%d,"physicalCellId":%d,"trackingAreaCode":%d,"downlinkChannel":%d,"uplinkChannel":%d,"bandwidth":100,"maximumPower":%d,"sectorCarriers":["%d","%d"]}}`,
				cell, n.random.Uint64(), number(), number(), number(), number(), number(), number(), number(), number()))
		}
		functions = append(functions, fmt.Sprintf(`{"id":"%d","cell":[%s]}`, function, strings.Join(cells, ",")))
	}
	return fmt.Appendf(nil, `{"ran:network":{"controller":[{"id":"1","function":[%s]}]}}`, strings.Join(functions, ","))
}

// event is as the forwarder hands it over.
func (n *network) event(offset int64) *kafka.Record {
	var edits []string
	for range 3 {
		target := fmt.Sprintf("ran:network/controller[@id='1']/function[@id='%d']/cell[@id='%d']", n.random.IntN(benchFunctions), n.random.IntN(benchCells))
		edits = append(edits, edit("merge", target, fmt.Sprintf(`{"attributes":{"physicalCellId":%d,"userLabel":"%x"}}`, n.random.IntN(1008), n.random.Uint64())))
	}
	device := n.random.IntN(*benchDevices)
	origin := stream.Origin{Topic: "dmi-cm-events", Offset: offset, Time: time.Now().UnixMilli()}
	record := Encode("", benchPartitions, Input{Tree: n.treeOf(device), Event: &origin, Synced: clientsOf(device)}, eventBody(edits...))
	for _, name := range []string{"specversion", "id", "source", "type", "dataschema", "time", "correlationid", "destination"} {
		record.Headers = append([]kafka.Header{{Key: "ce_" + name, Value: []byte(name)}}, record.Headers...)
	}
	return record
}

func (n *network) take(record *kafka.Record) {
	input, original, err := Decode(record)
	check(n.b, err)
	n.offset++
	fault, err := n.Take(&n.out, input, original, follow.Position{TopicID: "0123456789abcdef0123456789abcdef", Partition: record.Partition, Offset: n.offset})
	if fault != nil || err != nil {
		n.b.Fatal(fault, err)
	}
}

// snapshot sends a device to its clients, as if the barrier had passed.
func (n *network) snapshot(device int) {
	handle := handleOf(device)
	p := n.partitions[PartitionOf(handle, benchPartitions)]
	p.run = &n.out
	for _, client := range clientsOf(device) {
		*p.open(handle).sentTo(client) = sent{Synced: true}
	}
	check(n.b, p.reconcile(queued{handle: handle}))
}

func (n *network) commit() {
	for _, p := range n.partitions {
		check(n.b, p.writeRows())
	}
	check(n.b, n.Commit(func() error { return nil }))
}

// measure reports the whole process's CPU time, which has the garbage collector's and the store's compactions.
func (n *network) measure(step func(i int)) {
	cpu := func() time.Duration {
		var usage syscall.Rusage
		check(n.b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	n.b.ReportAllocs()
	n.b.ResetTimer()
	before, copies := cpu(), n.out.copies
	for i := range n.b.N {
		if step(i); i%eventsPerBatch == eventsPerBatch-1 || i == n.b.N-1 {
			n.commit()
		}
	}
	n.b.ReportMetric(float64((cpu()-before).Microseconds())/float64(n.b.N), "cpu-µs/op")
	if n.out.copies-copies < n.b.N {
		n.b.Fatalf("the clients got only %d records", n.out.copies-copies)
	}
}

// BenchmarkSynced has events of three edits at random places, and snapshots of random devices.
func BenchmarkSynced(b *testing.B) {
	n, source := newNetwork(b), int64(0)
	b.Run("event", func(b *testing.B) {
		events := make([]*kafka.Record, b.N)
		for i := range events {
			source++
			events[i] = n.event(source)
		}
		n.b = b
		n.measure(func(i int) { n.take(events[i]); events[i] = nil })
	})
	b.Run("snapshot", func(b *testing.B) {
		n.b = b
		n.measure(func(int) { n.snapshot(n.random.IntN(*benchDevices)) })
	})
}
