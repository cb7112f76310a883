package steps

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// RequestTopic is a tenant's topic for requests.
func RequestTopic(d *harness.Deployment, client string) string { return d.Prefix + "asks-" + client }

// ResponseTopic is a tenant's topic for replies.
func ResponseTopic(d *harness.Deployment, client string) string {
	return d.Prefix + "answers-" + client
}

// TenantsNetwork is a file of three devices in two regions.
const TenantsNetwork = `cm-handle,alternate-id,site
west-1,/Net=West/Node=1,coast
west-2,/Net=West/Node=2,hill
east-1,/Net=East/Node=1,coast
`

// SecretsOf is a device's data. Every value says whose eyes it is for, so that any leak shows in a topic's bytes.
// Each version has other values.
func SecretsOf(handle string, version int) string {
	return fmt.Sprintf(`{"radio":{"power":"%[1]s-power %[2]d","key":"%[1]s-key %[2]d"},"users":{"admin":"%[1]s-admin %[2]d"}}`, handle, version)
}

// SecretsIn lists the values of SecretsOf that the records hold, without their versions.
func SecretsIn(records []*kgo.Record) string {
	var found []string
	for _, record := range records {
		found = append(found, regexp.MustCompile(`\w+-\d-(power|key|admin)`).FindAllString(string(record.Value), -1)...)
	}
	slices.Sort(found)
	return strings.Join(slices.Compact(found), " ")
}

// AuditEntry is a line of the audit trail.
type AuditEntry struct{ Source, Action, Subject, Client, Verdict string }

// AuditOf reads the audit trail.
func AuditOf(t *testing.T, d *harness.Deployment, flags ...string) (entries []AuditEntry) {
	t.Helper()
	harness.Check(t, json.Unmarshal([]byte(MustRun(t, d, append([]string{"audit", "-o", "json"}, flags...)...)), &entries))
	return entries
}
