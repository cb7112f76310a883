package device

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/codecs/versioned/golden"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

func TestStoredFormats(t *testing.T) {
	event := Input{Tree: Tree{"CH/1", 7}, Event: &stream.Origin{Topic: "dmi-cm-events", Partition: 2, Offset: 40, Time: 1767603600000}}
	golden.Check(t, "cache-input.v1.json", event)
	golden.Check(t, "cache-load.v1.json", Input{Tree: event.Tree, Load: true, Since: 12})
	event.Synced = []string{"A", "B"}
	golden.Check(t, "cache-input.v2.json", event)
	asked := question{Client: "A", ID: "q1"}
	golden.Check(t, "cache-question.v2.json", Input{Question: &asked})
	golden.Check(t, "cache-answer.v2.json", Input{Answer: &answer{question: asked, Partition: 3, Missing: map[string]handles{"A-1": {Handles: []string{"CH/1"}, Count: 2}}}})
	asked.Heartbeat = true
	golden.Check(t, "cache-answer-current.v2.json", Input{Answer: &answer{question: asked, AsOf: 1767603600000, Stale: map[string]handles{"A-1": {Count: 2}}}})
	golden.Check(t, "cache-verify.v2.json", Input{Tree: event.Tree, Verify: "v1"})
	basis := Basis{Began: 1767603600000, Until: 1767603603000, Losses: follow.Position{TopicID: "0c", Offset: 4}, Upgraded: 1767603500000, Verify: "v1"}
	golden.Check(t, "cache-load-basis.v1.json", Input{Tree: event.Tree, Load: true, Basis: basis})
	doubt := mark{stream.Expired, 1767603700000}
	golden.Check(t, "progress-stale.v1.json", progress{Load: 3, Basis: basis, Stale: &doubt, Guessed: true, Changed: 1767603650000, Failure: "down", Verify: []string{"v2"}})
	golden.Check(t, "loss-mark.v2.json", lossMark{mark: doubt, Note: basis.Losses})

	golden.Check(t, "sent.v2.json", sentRow{
		"A": {Notified: []string{"A-1"}, Synced: true, Part: 1<<63 + 1, Topic: 5, Holds: true, TooLarge: true, Gap: stream.Unreadable, LastGap: doubt, Stale: true},
		"B": {Requests: map[string]int64{"B-1": 8}, Unconfirmed: 2, Overtaken: true},
	})
	golden.Check(t, "client.v2.json", clientRow{
		Subscriptions: map[string]subscriptionRow{"A-1": {Serial: "17", Synced: 8, Ended: true, LastGap: doubt}, "A-2": {Serial: "18", Silent: true}},
		TopicID:       "0a", SourceID: "0b", Losses: 3, LossesID: "0c",
	})
	if got := sentKey("CH/1") + " " + clientKey("A") + " " + lossKey(3); got != "CH%2F1/sent/ /A/ /#loss-3/" {
		t.Errorf("the keys of those rows are now %s", got)
	}

	golden.Check(t, "read-request.v1.json", request{
		Query: Query{Handle: "CH/1", Path: "/site", Window: tree.Window{Depth: 2, Entries: 20, From: "=4", Bytes: 1000}, StateOnly: true}, ID: "r1", Epoch: 7, After: 40, Tables: follow.Offsets{3, 0},
	})
	golden.Check(t, "query-request.v1.json", request{Query: Query{Handle: "CH/1", Filter: "//cell", CPSPath: "//cell/@id"}, ID: "r2", Epoch: 7, Others: []Tree{{"CH/2", 8}}})
	golden.Check(t, "level-request.v1.json", request{Query: Query{Handle: "CH/1", Level: "/site"}, ID: "r3", Epoch: 7})
	golden.Check(t, "summary-request.v1.json", request{ID: "r4", Summary: true, Scope: Scope{Client: "A", Subscription: "A-1", After: "CH/1"}})
	golden.Check(t, "read-piece.v1.json", piece{Answer: "a1", Number: 2, Last: true, Status: Status{State: Stale, Reason: stream.Expired, Since: timeOf(doubt.Since)}, Rest: tree.Rest{More: true, Next: "=5"}, Error: "no such node", Kind: "not-found"})
}

// goldenRows reads a file with a row on each line, in the order in which they were written. A key alone drops its row.
func goldenRows(t *testing.T, name string) (rows []tree.Change) {
	for line := range strings.SplitSeq(string(golden.Read(t, name)), "\n") {
		row := tree.Change{Key: line}
		if key, value, found := strings.Cut(line, " "); found {
			row = tree.Change{Key: key, Value: []byte(value)}
		}
		rows = append(rows, row)
	}
	return rows
}

// goldenSchema has the ID that the golden rows have.
func goldenSchema(t *testing.T) *schema.Schema {
	s := readSchema(t, labModules)
	s.ID = "0123456789abcdef"
	return s
}

func TestTheRowsOfATreeAreThoseOfEarlierReleases(t *testing.T) {
	for name, c := range map[string]struct {
		schema *schema.Schema
		origin stream.Origin
		edits  []string
		want   string
	}{
		"cache-rows.v1.txt": {
			origin: stream.Origin{Topic: "dmi-cm-events", Partition: 2, Offset: 40, Time: 1767603600000},
			edits:  []string{edit("merge", "/m:site/cell[@id='4']", `{"pci":17}`), edit("merge", "/site/unit=u%201", `{"on":true}`), edit("merge", "/site", `{"tags":["a"]}`)},
			want:   `{"m:site":{"tags":["a"],"cell":[{"id":"4","pci":17}],"unit":[{"id":"u 1","on":true}]}}`,
		},
		"cache-rows.v2.txt": {
			schema: goldenSchema(t), origin: stream.Origin{Topic: "source"},
			edits: []string{edit("merge", "/site", `{"x:mtu":2,"@x:mtu":{"o:n":1},"filter":{"rule":[{"name":"z"},{"name":"a"}]},"alarms":{"active":[{"fault":1}]}}`)},
			want:  `{"lab:site":{"lab-extra:mtu":2,"@lab-extra:mtu":{"o:n":1},"alarms":{"active":[{"fault":1}]},"filter":{"rule":[{"name":"z"},{"name":"a"}]}}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			written, stored := withSchema(t, c.schema), withSchema(t, c.schema)
			event := record{Input: Input{Tree: written.tree, Event: &c.origin}, value: eventBody(c.edits...)}
			_, fault := written.apply(event, 3)
			check(t, fault)
			if stored.write(goldenRows(t, name)...); !reflect.DeepEqual(written.rows(), stored.rows()) {
				t.Errorf("the rows are now written as %q", written.rows())
			}
			event.value = eventBody(edit("delete", "/", ""))
			if again, _ := stored.apply(event, 4); stored.read("", true) != c.want || len(again) > 0 {
				t.Errorf("the stored rows read as %s, and a repeat writes %q", stored.read("", true), again)
			}
		})
	}
}

func TestARestoreKeepsEveryRowThatAnyReleaseWrote(t *testing.T) {
	rows := slices.Concat(goldenRows(t, "cache-rows.v1.txt"), goldenRows(t, "cache-rows.v2.txt"), goldenRows(t, "cache-rows-event-first.v2.txt"), []tree.Change{
		{Key: sentKey("CH/1"), Value: golden.Read(t, "sent.v2.json")}, {Key: clientKey("A"), Value: golden.Read(t, "client.v2.json")},
	})
	o := Owner{Config: Config{Partitions: 1}}
	for _, row := range rows {
		read := func(value []byte) (tree.Change, error) {
			return o.readable(&kafka.Record{Key: []byte(row.Key), Value: value})
		}
		if got, err := read(row.Value); err != nil || !reflect.DeepEqual(got, row) {
			t.Errorf("%q is read as %q, %v", row, got, err)
		}
		if got, err := read([]byte("junk")); err != nil || got.Value != nil {
			t.Errorf("junk at %s is read as %q, %v", row.Key, got, err)
		}
		if _, err := read([]byte(`{"format":12,"data":{}}`)); !errors.Is(err, versioned.ErrLaterFormat) {
			t.Errorf("a later format at %s gives %v", row.Key, err)
		}
	}
}
