package steps

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// RoutesEntries gives the entries that the routes table's topic has now for a cm-handle, in its shared record and in
// those of single subscriptions, by subscription id.
func RoutesEntries(t *testing.T, d *harness.Deployment, handle string) map[string][]string {
	t.Helper()
	latest := map[string][]byte{}
	for _, record := range d.Read(d.Group + "-routes-table") {
		if of, _, _ := strings.Cut(string(record.Key), "\xff"); of == handle {
			latest[string(record.Key)] = record.Value
		}
	}
	entries := map[string][]string{}
	for _, value := range latest {
		var row struct{ Data []string }
		if value != nil {
			harness.Check(t, json.Unmarshal(value, &row))
		}
		for _, entry := range row.Data {
			id, _, _ := strings.Cut(entry, "#")
			entries[id] = append(entries[id], entry)
		}
	}
	return entries
}
