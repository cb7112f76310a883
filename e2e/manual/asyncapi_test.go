package manual

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// messageOf names the AsyncAPI document's message for a record of a request topic or a client's topic.
func messageOf(record *kgo.Record, otherwise string) string {
	switch ceType := harness.Header(record, "ce_type"); {
	case ceType == "subscriptionResyncRequest":
		return "resync"
	case ceType == "org.cmrelay.notice":
		return "notice"
	case harness.Header(record, "cmrelay-snapshot") != "":
		return "snapshot"
	}
	return otherwise
}

func TestRealMessagesFitTheAsyncAPIDocument(t *testing.T) {
	d := suite.Deploy(t, "A", "S")
	d.Start()
	steps.CommandSays(t, d, 0, "subscription create A-1 --target CH-1 --filter /p/c1")
	steps.CommandSays(t, d, 3, "subscription create B-1 --target CH-1")
	steps.CommandSays(t, d, 3, "subscription delete A-2")
	steps.CommandSays(t, d, 0, "subscription create S-1 -t CH-1 -t CH-2 --sync-on-start --old-values --heartbeat 1s --stop-time 1h --exclude-operation move")
	harness.Check(t, steps.ResultSays(d.Run("cm-handle,alternate-id\nCH-1,/ME=1\n", "device", "import", "-f", "-"), 0))
	load := func(tree string) { harness.Check(t, steps.ResultSays(d.Run(tree, "cache", "load", "CH-1"), 0)) }
	load(`{"p":{"c1":0}}`)
	steps.AwaitCommand(t, d, 0, "tail S --exit", "snapshot", "synced")
	steps.CommandSays(t, d, 0, `publish CH-1 --path /p --value {"c1":1,"c2":2}`)
	enveloped := harness.Event("CH-1", 1, harness.Change("/p/c1"), harness.Change("/p/c2"))
	enveloped.Value = []byte(strings.Replace(string(enveloped.Value), `"data"`, `"ietf-restconf:notification"`, 1))
	unreadable := harness.Event("CH-1", 2, `{"operation":"merge"}`)
	d.Publish(enveloped, unreadable)
	d.Drain()
	steps.AwaitCommand(t, d, 0, "tail S --exit", "gap (unreadable)")
	steps.CommandSays(t, d, 0, "subscription resync S-1")
	steps.AwaitCommand(t, d, 0, "tail S --exit", "(stale: unreadable)", "stale: CH-1", "current on partition")
	steps.CommandSays(t, d, 3, "mirror S", "stale: CH-1")
	load(`{"p":{"c1":3,"l":[{"id":1}]}}`)
	steps.CommandSays(t, d, 0, `publish CH-2 --path /p --value {"c1":1}`)
	steps.AwaitCommand(t, d, 0, "tail S --exit", "(repair: load)", "repaired", "(stale: unloaded)")
	steps.CommandSays(t, d, 0, "subscription modify S-1 -t CH-1 --sync-on-start")
	steps.CommandSays(t, d, 0, "subscription resync S-1 -t CH-1")
	steps.AwaitCommand(t, d, 0, "tail S --exit", "device-removed")
	steps.CommandSays(t, d, 0, "subscription resync S-1 --partition 0 --partition 2", "has no partition 2: its last is 1")
	steps.CommandSays(t, d, 0, "subscription resync S-1 --from 1ms")
	steps.CommandSays(t, d, 0, "subscription modify S-1 -t CH-1 --notices")
	steps.AwaitCommand(t, d, 0, "tail S --exit", "gap (not-synced)")
	steps.CommandSays(t, d, 0, "subscription delete S-1")
	steps.AwaitCommand(t, d, 0, "tail S --exit", "ended")

	checked := map[string]bool{}
	for topic, want := range map[string]struct {
		message string
		records int
	}{
		d.Source: {"notification", 4}, d.Requests: {"request", 11}, d.Responses: {"reply", 11},
		d.Topic("A"): {"copy", 2}, d.Topic("S"): {"change", 9}, d.DeadLetters(): {"deadLetter", 1},
	} {
		for _, record := range d.Await(topic, want.records) {
			if topic == d.Source && harness.ID(record) == harness.ID(unreadable) {
				continue
			}
			message := messageOf(record, want.message)
			checked[message] = true
			if err := steps.CheckMessage(t, message, record); err != nil {
				t.Errorf("%s %q %s: %v", topic, record.Headers, record.Value, err)
			}
			if id := harness.Header(record, "cmrelay-alternate-id"); topic == d.Topic("S") && (string(record.Key) == "CH-1") != (id == "/ME=1") {
				t.Errorf("the %s with the key %s has the alternate id %q", message, record.Key, id)
			}
		}
	}
	for _, message := range []string{"notification", "request", "resync", "reply", "copy", "change", "snapshot", "notice", "deadLetter"} {
		if !checked[message] {
			t.Errorf("there was no %s", message)
		}
		if steps.CheckMessage(t, message, unreadable) == nil {
			t.Errorf("an unreadable event passes for a %s", message)
		}
	}
}
