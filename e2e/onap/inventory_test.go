package onap

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
	"github.com/cmrelay/cmrelay/internal/kafka/security/oauthtest"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/onap/ncmp/ncmptest"
)

var eventTime = regexp.MustCompile(`"eventTime":"[^"]*"`)

// upgradeEvents gives a device's captured events of an upgrade that turn it to a state, as if they were sent now.
func upgradeEvents(t *testing.T, d *harness.Deployment, handle, state string) (records []*kgo.Record) {
	t.Helper()
	for line := range strings.Lines(steps.RepositoryFile(t, "e2e/testdata/ncmp/upgrade-events.jsonl")) {
		if strings.Contains(line, `"cmHandleId":"`+handle+`"`) && strings.Contains(line, `"cmHandleState":"`+state+`"}},`) {
			line = eventTime.ReplaceAllString(line, `"eventTime":"`+time.Now().Format("2006-01-02T15:04:05.000-0700")+`"`)
			records = append(records, &kgo.Record{Topic: d.Lifecycle, Key: []byte(handle), Value: []byte(line)})
		}
	}
	return records
}

// rowsOf gives every row that a device has had in the inventory.
func rowsOf(t *testing.T, d *harness.Deployment, handle string) (rows []inventory.Device) {
	t.Helper()
	for _, record := range d.Read(d.Group + "-devices-table") {
		if string(record.Key) == handle {
			row, err := versioned.Unmarshal[inventory.Device](record.Value)
			harness.Check(t, err)
			rows = append(rows, row)
		}
	}
	return rows
}

func awaitRow(t *testing.T, d *harness.Deployment, handle string, wanted func(inventory.Device) bool) (row inventory.Device) {
	t.Helper()
	harness.Eventually(t, func() error {
		if rows := rowsOf(t, d, handle); len(rows) > 0 {
			if row = rows[len(rows)-1]; wanted(row) {
				return nil
			}
		}
		return fmt.Errorf("%s has %+v", handle, row)
	})
	return row
}

func TestSchemasAndDataSyncFollowNCMPsDevicesThroughUpgrades(t *testing.T) {
	d := suite.Deploy(t)
	d.CreateTopics(1, d.Lifecycle)
	server := steps.WithNCMP(t, d)
	first := server.CapturedModule()
	devices := []ncmptest.Found{
		ncmptest.Ready("ch-17", "", true), ncmptest.Ready("ch-18", "", false), ncmptest.Ready("ch-13", "ran-v1", false), ncmptest.Ready("ch-05", "ran-v1", false),
	}
	for _, device := range devices {
		server.Describe(device, first)
	}
	server.List(devices...)
	server.On(ncmptest.Data("ch-17"), ncmptest.OK(server.Captured(ncmptest.Data("ch-1"))))
	r := d.Start()

	// NCMP's switch turns cmrelay's on. Only the schema tells that a cell's key is its code.
	awaitSyncState(t, r, "ch-17", true, "SYNCHRONIZED")
	awaitSyncState(t, r, "ch-18", false, "NONE_REQUESTED")
	d.Publish(harness.Event("ch-17", 1, harness.Edit("merge", "/lab-ran:site", `{"lab-ran:site":{"cell":[{"code":"5","pci":99}]}}`)))
	steps.DrainCache(t, d)
	steps.WantCached(t, r, steps.CachedPath("ch-17", "/"), http.StatusOK,
		`{"lab-ran:site":{"owner":"w","cell":[{"code":"4","pci":17,"radio":{"power":3}},{"code":"5","pci":99}]}}`)
	shared := awaitRow(t, d, "ch-18", func(row inventory.Device) bool { return row.Modules != "" }).Modules
	steps.CommandSays(t, d, 0, "schema show "+shared, "lab-ran")
	if fetched := server.Asked(ncmptest.Modules("ch-17")) + server.Asked(ncmptest.Modules("ch-18")); fetched != 1 {
		t.Errorf("equal modules were fetched %d times", fetched)
	}
	steps.AwaitCommand(t, d, 0, "schema show ran-v1", "lab-ran")

	// One device gets a new tag, one keeps its tag, and one has none. Their events all have the old tag.
	upgraded := []string{"ch-13", "ch-05", "ch-17"}
	for _, state := range []string{"LOCKED", "ADVISED"} {
		for _, handle := range upgraded {
			d.Publish(upgradeEvents(t, d, handle, state)...)
		}
	}
	awaitRow(t, d, "ch-17", func(row inventory.Device) bool { return row.State == "ADVISED" })
	steps.WantCached(t, r, "/ncmp/v1/ch/ch-17/state", http.StatusOK, `{"state":{"cmHandleState":"ADVISED"`)
	second := ncmptest.Module{Name: first.Name, Revision: "2026-02-01", Text: strings.Replace(first.Text, "leaf owner", "leaf keeper { type string; } leaf owner", 1)}
	devices[0], devices[2] = ncmptest.Ready("ch-17", "", false), ncmptest.Ready("ch-13", "ran-v2", false, "release", "2")
	for _, i := range []int{0, 2, 3} {
		server.Describe(devices[i], second)
	}
	for _, handle := range upgraded {
		ready := upgradeEvents(t, d, handle, "READY")
		d.Publish(ready...)
		awaitRow(t, d, handle, func(row inventory.Device) bool { return row.Upgraded != 0 && !row.NeedsRead() })
		d.Publish(&kgo.Record{Topic: d.Lifecycle, Key: ready[0].Key, Value: ready[0].Value})
	}
	steps.CommandSays(t, d, 0, "device get ch-13", "ran-v2", "release=2")
	steps.CommandSays(t, d, 0, "schema show ran-v2", "keeper")
	if server.Asked(ncmptest.Search) != 1 {
		t.Error("the upgrades took a whole read")
	}

	// A refresh finds what no event tells, and neither it nor the repeated events count as upgrades.
	devices[1] = ncmptest.Ready("ch-18", "", true, "site", "north")
	server.List(devices...)
	steps.CommandSays(t, d, 0, "device refresh", "read 4 devices")
	steps.CommandSays(t, d, 0, "device get ch-18", "site=north")
	steps.WantCached(t, r, "/ncmp/v1/ch/ch-18/state", http.StatusOK, `{"state":{"cmHandleState":"READY","dataSyncEnabled":true`)
	steps.WantCached(t, r, "/ncmp/v1/ch/ch-17/state", http.StatusOK, `{"state":{"cmHandleState":"READY","dataSyncEnabled":true`)
	var schemas []struct{ Tag, ID string }
	harness.Check(t, json.Unmarshal([]byte(steps.MustRun(t, d, "schema", "list", "-o", "json")), &schemas))
	if len(schemas) != 4 || schemas[0].Tag+schemas[1].Tag+schemas[2].Tag+schemas[3].Tag != "ran-v1ran-v2" {
		t.Fatalf("the schemas are %v", schemas)
	}
	next := schemas[1].ID
	for handle, want := range map[string][]string{
		"ch-13": {"ran-v1/", "ran-v2/"}, "ch-05": {"ran-v1/", "ran-v1/" + next}, "ch-17": {"/", "/" + shared, "/" + next}, "ch-18": {"/", "/" + shared},
	} {
		var got []string
		upgrades := map[int64]bool{}
		for _, row := range rowsOf(t, d, handle) {
			got, upgrades[row.Upgraded] = append(got, row.ModuleSetTag+"/"+row.Modules), true
		}
		if got = slices.Compact(got); !slices.Equal(got, want) || len(upgrades) > 2 || (len(upgrades) == 2) != slices.Contains(upgraded, handle) {
			t.Errorf("%s had the tags and modules %v, want %v; and the upgrades %v", handle, got, want, upgrades)
		}
	}
	server.On(ncmptest.Search, ncmptest.Answer(http.StatusServiceUnavailable, ""))
	steps.CommandSays(t, d, 1, "device refresh", "not read whole", "503")
}

func TestADeviceThatIsRegisteredAgainIsKeptAndReadAgain(t *testing.T) {
	d := suite.Deploy(t)
	d.CreateTopics(1, d.Lifecycle)
	server := steps.WithNCMP(t, d)
	server.List()
	r := d.Start()
	d.AwaitMetric(1, ncmpReads, `outcome="ok"`)
	steps.SetDataSync(t, r, "ch-7", true)
	register := func(site string) {
		server.Describe(ncmptest.Ready("ch-7", "", false, "site", site), server.CapturedModule())
		server.On(ncmptest.Data("ch-7"), ncmptest.OK(`{"lab-ran:site":{"owner":"`+site+`"}}`))
		d.Publish(harness.LifecycleEvent(d.Lifecycle, "create", "ch-7", "", "site", site))
	}
	deleted := func() { d.Publish(harness.LifecycleEvent(d.Lifecycle, "delete", "ch-7", "")) }
	await := func(site string) {
		t.Helper()
		steps.AwaitCommand(t, d, 0, "cache get ch-7", `"owner": "`+site+`"`)
		steps.CommandSays(t, d, 0, "device get ch-7", "site="+site)
	}
	register("west")
	await("west")

	server.Remove("ch-7")
	deleted()
	awaitRow(t, d, "ch-7", func(row inventory.Device) bool { return row.Deleted && !row.NeedsRead() })
	register("east")
	await("east")

	// NCMP sends the new registration before the delete that came first.
	before := len(rowsOf(t, d, "ch-7"))
	register("north")
	deleted()
	awaitRow(t, d, "ch-7", func(row inventory.Device) bool { return row.State == inventory.Ready && !row.NeedsRead() })
	await("north")
	if rows := rowsOf(t, d, "ch-7")[before:]; slices.ContainsFunc(rows, func(row inventory.Device) bool { return row.Properties.String() != "site=north" }) {
		t.Errorf("the device had the rows %+v", rows)
	}
}

func TestTheLoginAtNCMPWithATokenAndTheDataPlugin(t *testing.T) {
	d := suite.Deploy(t)
	server := ncmptest.Start(t)
	const secret, filed = "client s3cret", "filed.t0ken"
	endpoint := oauthtest.Start(t, secret, time.Hour)
	// Each of the endpoint's tokens starts with the header of an unsigned JWT.
	const issued = "eyJhbGciOiJub25lIn0."
	server.RequireToken(func(token string) bool { return token == filed || strings.HasPrefix(token, issued) })
	// The plugin for ch-1's modules is named first, and that for ch-2's last.
	for plugin, handles := range map[string][3]string{"a": {`["ch-1","ch-2"]`, `["ch-1"]`, `["ch-2"]`}, "b": {`["ch-1","ch-2","ch-3"]`, `["ch-3"]`, `["ch-1"]`}} {
		server.On("GET /ncmpInventory/v1/ch/cmHandles?dmi-plugin-identifier="+plugin, ncmptest.OK(handles[0]))
		server.On(ncmptest.WithLeaf("dmi-service-name", plugin), ncmptest.OK(handles[1]))
		server.On(ncmptest.WithLeaf("dmi-data-service-name", plugin), ncmptest.OK(handles[2]))
	}
	folder := t.TempDir()
	file := func(name, text string) string {
		harness.Check(t, os.WriteFile(filepath.Join(folder, name), []byte(text+"\n"), 0o600))
		return filepath.Join(folder, name)
	}
	d.Env = append(d.Env, "CMRELAY_NCMP_URL="+server.URL)
	login := " --ncmp-username relay --ncmp-password-file " + file("secret", secret)
	oauth := " --ncmp-oauth-token-url " + endpoint.URL + " --ncmp-oauth-ca-file " + endpoint.CAFile
	r := d.Start(strings.Fields("--log-level debug --plugin a --plugin b" + login + oauth)...)
	d.AwaitMetric(1, ncmpReads, `outcome="ok"`)
	for handle, plugin := range map[string]string{"ch-1": "b", "ch-2": "a", "ch-3": "b"} {
		awaitRow(t, d, handle, func(row inventory.Device) bool { return row.Plugin == plugin })
	}
	if endpoint.Issued.Load() != 1 {
		t.Errorf("%d tokens were issued", endpoint.Issued.Load())
	}
	printed := r.Log()
	for _, c := range []struct {
		flags string
		code  int
		says  string
	}{
		{login, 1, "give --ncmp-token-file, or --ncmp-oauth-token-url"},
		{" --ncmp-token-file " + file("token", filed), 0, "ok ncmp " + server.URL + " answers"},
		{" --ncmp-token-file " + file("old", "old.t0ken"), 1, "doesn't take the token"},
		{" --ncmp-username relay --ncmp-password-file " + file("wrong", "wrong s3cret") + oauth, 1, "invalid_client"},
		{" --ncmp-token-file " + file("header", "Bearer "+filed), 2, "must hold a Bearer token"},
		{oauth, 2, "needs the client's id"},
	} {
		printed += fmt.Sprint(steps.CommandSays(t, d, c.code, "doctor"+c.flags, c.says))
	}
	if strings.Contains(printed, "s3cret") || strings.Contains(printed, "t0ken") || strings.Contains(printed, issued) {
		t.Errorf("a secret was printed:\n%s", printed)
	}
}
