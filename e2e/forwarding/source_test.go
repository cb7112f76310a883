package forwarding

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestAnyPartitionerAndAGrowingSource(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.Start()
		d.Start()
		tr := steps.NewTraffic(t, d)
		for _, partitions := range []int{3, 10, 12} {
			if partitions > 3 {
				stop := tr.Flow()
				steps.AddPartitions(t, d, partitions)
				stop()
			}
			for _, partitioner := range []kgo.Partitioner{
				kgo.StickyKeyPartitioner(nil), // Java's
				kgo.StickyKeyPartitioner(func(key []byte, n int) int { return int(crc32.ChecksumIEEE(key) % uint32(n)) }), // librdkafka's
				kgo.RoundRobinPartitioner(),
			} {
				tr.Client = d.Client(kgo.DefaultProduceTopic(d.Source), kgo.RecordPartitioner(partitioner))
				tr.Send(3 * steps.TrafficHandles)
			}
		}
		d.Drain()
		// A key that is spread over source partitions has no order.
		for _, client := range []string{"A", "B"} {
			if found := tr.Audit(d.Topic(client)); len(found.Lost)+len(found.Leaked) > 0 {
				t.Errorf("%s: %v", client, found)
			}
		}
	})
}

// deadLetter finds the dead letter of a published record, and checks that it kept the record's key and headers.
func deadLetter(t *testing.T, letters []*kgo.Record, original *kgo.Record, cause string) *kgo.Record {
	t.Helper()
	source := fmt.Sprintf("%s/%d/%d", original.Topic, original.Partition, original.Offset)
	letter := steps.Only(t, slices.DeleteFunc(slices.Clone(letters), func(r *kgo.Record) bool { return harness.Header(r, "cmrelay-source") != source }))
	kept := slices.DeleteFunc(slices.Clone(letter.Headers), func(h kgo.RecordHeader) bool { return strings.HasPrefix(h.Key, "cmrelay-") })
	if !steps.SameBytes(letter.Key, original.Key) || !steps.SameHeaders(kept, original.Headers) ||
		harness.Header(letter, "cmrelay-cause") != cause || harness.Header(letter, "cmrelay-detail") == "" {
		t.Errorf("the dead letter of %s, for the cause %s, has the key %q and the headers %q", source, cause, letter.Key, letter.Headers)
	}
	return letter
}

func oddKeys() [][]byte { return [][]byte{nil, {}, {0xff, 0xfe, 0}} }

func TestOddRecordsOnTheSource(t *testing.T) {
	suite.InBothModes(t, []string{"A", "all"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.Start()
		d.Subscribe("A-1", []string{"CH-1"})
		d.Subscribe("all-1", []string{"*"})
		good := harness.Body(harness.Change("/p"))
		var all, neighbours, readable, unreadable []*kgo.Record
		add := func(key, value []byte, lists ...*[]*kgo.Record) {
			record := harness.Event("", len(all))
			record.Key, record.Value = key, value
			for _, list := range append(lists, &all) {
				*list = append(*list, record)
			}
		}
		for _, key := range append(oddKeys(), []byte("CH-1")) {
			for _, value := range [][]byte{
				nil, {}, []byte(good[:len(good)-3]), {0xff, 0}, []byte(`{"data":{}}`), []byte(harness.Body(`{"operation":"merge","target":7}`)),
			} {
				add(key, value, &unreadable)
				add([]byte("CH-1"), []byte(good), &readable, &neighbours)
			}
		}
		for _, key := range oddKeys() {
			add(key, []byte(good), &readable)
		}
		d.Publish(all...)
		d.Drain()

		steps.WantRecords(t, "A", d.Read(d.Topic("A")), neighbours)
		steps.WantRecords(t, "the client of every cm-handle", d.Read(d.Topic("all")), readable)
		steps.WantRecords(t, "the common topic", d.Read(d.Common), all)
		letters := d.Read(d.DeadLetters())
		if len(letters) != len(unreadable) {
			t.Fatalf("%d dead letters, want %d", len(letters), len(unreadable))
		}
		for _, record := range unreadable {
			if letter := deadLetter(t, letters, record, "unreadable"); !steps.SameBytes(letter.Value, record.Value) {
				t.Errorf("the dead letter of %q holds %q", record.Value, letter.Value)
			}
		}
	})
}

func TestOddRecordsOnEveryOtherInput(t *testing.T) {
	d := suite.Deploy(t, "A")
	r := d.Start()
	d.Subscribe("A-before", []string{"CH-0"})
	junk := func(topic string) (records []*kgo.Record) {
		for _, key := range append(oddKeys(), []byte("junk")) {
			for _, value := range [][]byte{nil, {}, []byte(`{"data":{"subscriptionI`), {0xff, 0}} {
				record := d.Request(harness.CreateType, "")
				record.Topic, record.Key, record.Value = topic, key, value
				// A broker refuses a record without a key on a compacted topic.
				if key != nil || topic == d.Requests || strings.HasSuffix(topic, "-input") {
					records = append(records, record)
				}
			}
		}
		return records
	}
	unreadable := junk(d.Requests)
	d.Publish(unreadable...)
	for _, own := range []string{"registry-input", "registry-table", "routes-input", "routes-table", "held"} {
		d.Publish(junk(d.Group + "-" + own)...)
	}
	for i, key := range oddKeys() {
		request := d.Create(fmt.Sprint("A-", i), []string{fmt.Sprint("CH-", i+1)})
		request.Key = key
		d.Publish(request)
	}
	steps.WantAccepted(t, d, 4)
	letters := d.Await(d.DeadLetters(), len(unreadable))
	for _, record := range unreadable {
		deadLetter(t, letters, record, "unreadable-request")
	}

	for round := range 2 { // the second replica meets the junk while it loads the tables
		for i := range 4 {
			d.Publish(harness.Event(fmt.Sprint("CH-", i), 4*round+i, harness.Change("/p")))
		}
		d.Drain()
		harness.Check(t, r.Stop(harness.Context(t)))
		r = d.Start()
	}
	steps.WantIDs(t, "A", d.Read(d.Topic("A")), steps.IDRange(0, 8)...)
}

func TestACopyTooLargeForOneClient(t *testing.T) {
	suite.InBothModes(t, []string{"B"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		steps.CreateTopics(t, d, 1, 10_000, d.Topic("A"))
		d.Start()
		d.Subscribe("A-1", []string{"CH-1"})
		d.Subscribe("B-1", []string{"CH-1"})
		// The small events together are past the limit too.
		var events []*kgo.Record
		for id := range 201 {
			events = append(events, harness.Event("CH-1", id, harness.Change("/p")))
		}
		large := events[100]
		large.Value = []byte(harness.Body(harness.Edit("merge", "/p", `"`+strings.Repeat("x", 90_000)+`"`)))
		d.Publish(events...)
		d.Drain()

		for topic, want := range map[string][]int{
			d.Topic("A"): slices.Delete(steps.IDRange(0, 201), 100, 101), d.Topic("B"): steps.IDRange(0, 201), d.Common: steps.IDRange(0, 201),
		} {
			found := steps.Audit(d.Read(topic), want, "")
			if !exactlyOnce {
				found.Repeated = nil
			}
			if !found.Clean() {
				t.Errorf("%s: %v", topic, found)
			}
		}
		letter := deadLetter(t, d.Read(d.DeadLetters()), large, "too-large")
		if harness.Header(letter, "cmrelay-client") != "A" || !steps.SameBytes(letter.Value, large.Value) {
			t.Errorf("the dead letter has %d bytes and the headers %q", len(letter.Value), letter.Headers)
		}
	})
}

func TestADeadLetterTooLargeLosesItsValue(t *testing.T) {
	suite.InBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		steps.CreateTopics(t, d, 1, 10_000, d.DeadLetters())
		d.Start()
		d.Subscribe("A-1", []string{"CH-1"})
		broken := harness.Event("CH-1", 1)
		broken.Value = []byte(strings.Repeat("x", 90_000))
		d.Publish(broken, harness.Event("CH-1", 2, harness.Change("/p")))
		d.Drain()
		if found := steps.Audit(d.Read(d.Topic("A")), []int{2}, ""); len(found.Lost)+len(found.Leaked) > 0 {
			t.Error(found)
		}
		if letter := deadLetter(t, d.Read(d.DeadLetters()), broken, "unreadable"); len(letter.Value) > 0 {
			t.Errorf("the dead letter has %d bytes", len(letter.Value))
		}
	})
}
