package subscriptions

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// deployWithEverything has something of each kind that people set.
func deployWithEverything(t *testing.T) (d *harness.Deployment, export string) {
	d = suite.Deploy(t, "A", "B")
	d.Start()
	harness.Check(t, steps.ResultSays(d.Run(steps.TenantsNetwork, "device", "import", "-f", "-"), 0))
	root, err := harness.Root()
	harness.Check(t, err)
	steps.MustRun(t, d, "schema", "add", filepath.Join(root, "internal/yang/testdata/lab"), "--tag", "lab")
	steps.MustRun(t, d, "cache", "enable", "west-2")
	d.Subscribe("A-1", []string{"*", "east-1"})
	steps.Accept(t, d, "B-1", harness.CreateType, steps.WithMembers(harness.CreateBody("B-1", []string{"@site=coast"}, "/users"), `"excludedOperations":["delete"]`))
	// The grant has narrowed since, so the same create would be refused now.
	steps.MustRun(t, d, "client", "set", "A", "--allow-target", "/Net=West", "--allow-filter", "/radio/power", "--max-subscriptions", "0")
	return d, steps.MustRun(t, d, "export")
}

func publishSecrets(d *harness.Deployment, id int) {
	for _, handle := range []string{"west-1", "west-2", "east-1"} {
		d.Publish(harness.Event(handle, id, harness.Edit("replace", "/", steps.SecretsOf(handle, 0))), harness.Event(handle, id+1, harness.Edit("delete", "/users", "")))
	}
	d.Drain()
}

func TestAnImportGivesTheSameCopies(t *testing.T) {
	d, export := deployWithEverything(t)
	empty := harness.Deploy(t, harness.OwnCluster(t, harness.Options{}), "A", "B")
	empty.Start()
	longTag := `"` + strings.Repeat("x", 256) + `": {`
	for file, complaint := range map[string]string{
		strings.Replace(export, "allowFilters", "allowFilter", 1): "allowFilter",
		strings.Replace(export, `"/users"`, `"/users["`, 1):       "B-1",
		strings.Replace(export, `"lab": {`, longTag, 1):           "more than 255 bytes",
		export[:len(export)/2]:                                    "not what",
	} {
		harness.Check(t, steps.ResultSays(empty.Run(file, "import", "-f", "-"), 2, complaint))
	}
	harness.Check(t, steps.ResultSays(empty.Run("\ufeff"+strings.ReplaceAll(export, "\n", "\r\n"), "import", "-f", "-", "-o", "json"), 0,
		`{"clients":1,"schemas":1,"devices":3,"dataSync":1,"subscriptions":2,"replays":0}`))
	trail := steps.AuditOf(t, empty)
	harness.Check(t, steps.ResultSays(empty.Run(export, "import", "-f", "-", "-o", "json"), 0,
		`{"clients":0,"schemas":0,"devices":0,"dataSync":0,"subscriptions":0,"replays":0}`))
	if again := steps.MustRun(t, empty, "export"); again != export || len(steps.AuditOf(t, empty)) != len(trail) {
		t.Errorf("after two imports, the export or the audit trail differs:\n%.2000s", again)
	}

	publishSecrets(d, 0)
	publishSecrets(empty, 0)
	for client, want := range map[string]string{"A": "west-1-power west-2-power", "B": "east-1-admin west-1-admin"} {
		here, there := d.Read(d.Topic(client)), empty.Read(empty.Topic(client))
		for _, records := range [][]*kgo.Record{here, there} {
			slices.SortStableFunc(records, func(a, b *kgo.Record) int { return bytes.Compare(a.Key, b.Key) })
		}
		if steps.WantRecords(t, client, there, here); steps.SecretsIn(there) != want {
			t.Errorf("%s has got %s", client, steps.SecretsIn(there))
		}
	}
}

func TestTheRunbookMendsALostRegistry(t *testing.T) {
	d, export := deployWithEverything(t)
	backup := filepath.Join(t.TempDir(), "backup.json")
	harness.Check(t, os.WriteFile(backup, []byte(export), 0o600))
	harness.Check(t, d.Cluster.DeleteTopics(harness.Context(t), d.Group+"-registry-table", d.Group+"-clients-table"))
	steps.AwaitCommand(t, d, 0, "subscription list -o json", "[]")
	harness.EventuallyTrue(t, "the replica has noticed", func() bool { return d.Metrics().Sum("cmrelay_table_lost_timestamp_seconds") > 0 })
	publishSecrets(d, 0)
	steps.WantIDs(t, "A, without the registry", d.Read(d.Topic("A")))

	commands := regexp.MustCompile("(?s)## CmrelayTableLost.*?```sh\n(.*?)```").FindStringSubmatch(steps.RepositoryFile(t, "docs/runbook.md"))
	if commands == nil {
		t.Fatal("the runbook has no steps")
	}
	for step := range strings.Lines(commands[1]) {
		steps.MustRun(t, d, strings.Fields(strings.Replace(step, "backup.json", backup, 1))[1:]...)
	}
	publishSecrets(d, 2)
	harness.Eventually(t, func() error {
		for _, client := range []string{"A", "B"} {
			if ids := harness.IDs(d.Read(d.Topic(client))); !slices.Equal(ids, []int{0, 0, 2, 2}) && !slices.Equal(ids, []int{0, 0, 2, 2, 2, 2}) {
				return fmt.Errorf("%s has the events %v", client, ids)
			}
		}
		return nil
	})
	if got := steps.SecretsIn(d.Read(d.Topic("A"))); got != "west-1-power west-2-power" {
		t.Errorf("A has got %s", got)
	}
}
