package workload

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func envelope(edits ...string) []byte {
	return []byte(`{"data":{"push-change-update":{"datastore-changes":{"ietf-yang-patch:yang-patch":{"edit":[` + strings.Join(edits, ",") + `]}}}}}`)
}

// syncedTopic is what a client of the first cm-handle must get, if that is the only one: a snapshot, and a record for each event.
func syncedTopic(w *Workload, events int) []*kgo.Record {
	topic := []*kgo.Record{{
		Key: w.Event(0).Key, Headers: []kgo.RecordHeader{{Key: snapshotHeader, Value: []byte("1/1")}},
		Value: envelope(`{"operation":"replace","target":"/","path":[],"value":` + string(w.Tree(0)) + `}`),
	}}
	for number := range events {
		var edits []string
		for _, c := range w.changesOf(number) {
			edits = append(edits, fmt.Sprintf(`{"operation":"replace","path":%s,"value":{%s}}`, c.leaf.path(), c.appendMember(nil)))
		}
		record := w.Event(number)
		record.Value = envelope(edits...)
		topic = append(topic, record)
	}
	return topic
}

func TestASyncedDeviceIsJSONOf20kB(t *testing.T) {
	w := build(t, Synced, 2)
	if tree := w.Tree(0); !json.Valid(tree) || len(tree)/1000 != 20 || bytes.Equal(tree, w.Tree(1)) {
		t.Errorf("the tree has %d bytes: %.300s", len(tree), tree)
	}
	if event := w.Event(0).Value; !json.Valid(event) || bytes.Count(event, []byte(`"merge"`)) != 3 {
		t.Errorf("the event is %s", event)
	}
}

func TestVerifierComparesEachCopyWithTheTruth(t *testing.T) {
	const events = 5
	w := build(t, Synced, 1)
	type topic = []*kgo.Record
	rewrite := func(at int, from, to string) func(topic) topic {
		return func(all topic) topic {
			all[at].Value = bytes.Replace(all[at].Value, []byte(from), []byte(to), 1)
			return all
		}
	}
	notice := func(kind string) func(topic) topic {
		return func(all topic) topic {
			return append(all, &kgo.Record{Headers: []kgo.RecordHeader{{Key: "ce_type", Value: []byte(noticeType)}}, Value: []byte(`{"data":{"notice":"` + kind + `"}}`)})
		}
	}
	last := fmt.Sprint(firstChanged + events - 1)
	for name, tc := range map[string]struct {
		fault func(topic) topic
		want  Tally
	}{
		"none":                          {notice("synced"), Tally{}},
		"a gap":                         {notice("gap"), Tally{Leaked: 1}},
		"a change is lost":              {func(all topic) topic { return all[:events] }, Tally{Lost: 1, Diverged: 1}},
		"the snapshot is lost":          {func(all topic) topic { return all[1:] }, Tally{Lost: 1, Altered: events}},
		"an old snapshot comes last":    {func(all topic) topic { return append(all, all[0]) }, Tally{Repeated: 1, Diverged: 1}},
		"a wrong value in the snapshot": {rewrite(0, `"setting00":`, `"setting00":1`), Tally{Diverged: 1}},
		"a wrong name in the snapshot":  {rewrite(0, `"NRCellDU"`, `"NRCellCU"`), Tally{Altered: 1, Diverged: 1}},
		"more in the snapshot":          {rewrite(0, `]}}}}}`, `,{}]}}}}}`), Tally{Altered: 1}},
		"a wrong value in a change":     {rewrite(events, last, "7"), Tally{Altered: 1, Diverged: 1}},
		"a wrong path in a change":      {rewrite(events, `{"id":"1"}`, `{"id":"2"}`), Tally{Altered: 1, Diverged: 1}},
		"the device's own event":        {func(all topic) topic { return append(all[:events], w.Event(events-1)) }, Tally{Altered: 1, Diverged: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			v := w.NewVerifier(false)
			v.Expect(events, time.Time{})
			clients := slices.Collect(w.subscribers[0].all())
			v.Observe(clients[0], tc.fault(syncedTopic(w, events)), time.Now())
			v.Observe(clients[1], syncedTopic(w, events), time.Now())
			tc.want.Delivered = 2*(1+events) - tc.want.Lost
			if got := v.Compare(); got != tc.want || (got.Err(true) == nil) != (name == "none") {
				t.Errorf("got  %s\nwant %s", got, tc.want)
			}
		})
	}
}
