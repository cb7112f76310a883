package faults

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

const lostGauge = "cmrelay_table_lost_timestamp_seconds"

type notedLoss struct {
	Kind, Topic string
	At          time.Time
	Partition   int32
	From, To    int64
}

func lossesOf(t *testing.T, d *harness.Deployment) []notedLoss {
	t.Helper()
	var status struct{ Losses []notedLoss }
	harness.Check(t, json.Unmarshal([]byte(steps.CommandSays(t, d, 0, "status -o json").Stdout), &status))
	return status.Losses
}

func TestALostTableIsToldOfUntilItIsCleared(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ table, when string }{
		{"registry-table", "running"}, {"registry-table", "stopped"}, {"registry-table", "released"}, {"routes-table", "stopped"},
		{"schemas-table", "running"}, {"schemas-table", "stopped"},
	} {
		t.Run(c.table+" "+c.when, func(t *testing.T) {
			d := suite.Deploy(t, "A")
			table, binary := d.Group+"-"+c.table, d.Binary
			if c.when == "released" {
				d.Binary = steps.ReleasedBinary(t, harness.FirstRelease)
			}
			if c.table == "schemas-table" { // Rows from before the first start must not make the other tables look lost.
				module := filepath.Join(t.TempDir(), "m.yang")
				harness.Check(t, os.WriteFile(module, []byte(`module m { namespace "urn:m"; prefix m; container p { leaf leaf { type int8; } } }`), 0o600))
				steps.CommandSays(t, d, 0, "schema add "+module)
				steps.CommandSays(t, d, 0, "client set B")
				steps.CommandSays(t, d, 0, "doctor", "ok losses")
			}
			r := d.Start()
			d.Binary = binary
			d.Subscribe("A-1", []string{"CH-1"})
			if losses := lossesOf(t, d); len(losses) > 0 {
				t.Fatalf("nothing is lost yet, and status has %+v", losses)
			}
			if c.when != "running" {
				harness.Check(t, r.Stop(harness.Context(t)))
			}
			deleted := time.Now()
			harness.Check(t, d.Cluster.DeleteTopics(harness.Context(t), table))
			if c.when != "running" {
				steps.CommandSays(t, d, 0, "status", "LOST "+table+" was deleted", "no replica has noticed yet")
				steps.CommandSays(t, d, 1, "doctor", "fault losses "+table+" was deleted")
				r = d.Start()
			}
			steps.AwaitLog(t, r, "a table was lost")
			harness.Check(t, r.Stop(harness.Context(t)))

			restarted := time.Now()
			r = d.Start()
			losses := lossesOf(t, d)
			if len(losses) != 1 || losses[0].Topic != table || losses[0].At.Before(deleted) || losses[0].At.After(restarted) {
				t.Fatalf("status has %+v, want the loss of %s after %v", losses, table, deleted)
			}
			since := "noticed at " + losses[0].At.Format(time.RFC3339)
			steps.CommandSays(t, d, 0, "status", "LOST "+table+" was deleted", since)
			steps.CommandSays(t, d, 1, "doctor", "fault losses "+table+" was deleted", since, "--clear-losses")
			steps.AwaitPage(t, r, "/", http.StatusOK, table+" was deleted", since)
			d.AwaitMetric(float64(losses[0].At.Unix()), lostGauge, table)

			d.Subscribe("A-1", []string{"CH-1"})
			steps.CommandSays(t, d, 0, "status --clear-losses")
			d.AwaitMetric(0, lostGauge)
			harness.Check(t, r.Stop(harness.Context(t)))
			d.Start()
			steps.CommandSays(t, d, 0, "doctor", "ok losses")
			d.Publish(harness.Event("CH-1", 1, harness.Change("/p")))
			steps.WantIDs(t, "A", d.Await(d.Topic("A"), 1), 1)
		})
	}
}

func TestExpiredEventsAreToldOfWithAndWithoutAReplica(t *testing.T) {
	d := suite.Deploy(t)
	harness.Check(t, d.Start().Stop(harness.Context(t)))
	producer := d.Client(kgo.DefaultProduceTopic(d.Source), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	var events []*kgo.Record
	for id := range 120 {
		events = append(events, harness.Event("CH-1", id, harness.Change("/p")))
	}
	harness.Check(t, producer.ProduceSync(harness.Context(t), events...).FirstErr())
	steps.CommitOffset(t, d, d.Group, d.Source, 0, 10)
	steps.DeleteBefore(t, d, d.Source, 0, 100)

	gap := "90 events expired before they were forwarded: offsets 10 to 99 of " + d.Source + "/0"
	steps.CommandSays(t, d, 0, "status", "LOST "+gap+" (no replica has noticed yet)")
	r := d.Start()
	d.Drain()
	harness.Check(t, r.Stop(harness.Context(t)))
	r = d.Start()
	if said := steps.CommandSays(t, d, 0, "status", "LOST "+gap+" (noticed at ").Stdout; strings.Count(said, gap) != 1 {
		t.Errorf("the gap is told of twice:\n%s", said)
	}
	steps.CommandSays(t, d, 0, "doctor", "warning losses "+gap)
	steps.AwaitPage(t, r, "/", http.StatusOK, gap)
	steps.CommandSays(t, d, 0, "status --clear-losses -o json", `"losses":[]`)
}

func TestEventsThatExpireInTheCachesInputAreToldOf(t *testing.T) {
	d := suite.Deploy(t)
	input := d.Group + "-cache-input"
	d.Start("--roles=forward,subscriptions")
	cache := d.Start("--roles=cache")
	steps.CommandSays(t, d, 0, "cache enable CH-1")
	d.Publish(harness.Event("CH-1", 1, harness.Change("/p")))
	steps.AwaitCommand(t, d, 0, "cache get CH-1 /p", "leaf")
	harness.Check(t, cache.Stop(harness.Context(t)))
	d.Publish(harness.Event("CH-1", 2, harness.Change("/q")), harness.Event("CH-1", 3, harness.Change("/r")))
	last := d.Await(input, 3)[2]
	steps.DeleteBefore(t, d, input, last.Partition, last.Offset)

	steps.CommandSays(t, d, 0, "status", "LOST 1 event expired before it was cached")
	d.Start("--roles=cache")
	steps.AwaitCommand(t, d, 0, "cache get CH-1 /r", "leaf")
	steps.AwaitCommand(t, d, 0, "status", "LOST 1 event expired before it was cached", "noticed at")
}
