package steps

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// How users log in to a secured cluster.
const (
	SCRAM512 = "SCRAM-SHA-512"
	Password = "correct-horse-battery"
)

// Right is one operation in one row of the table in docs/security.md.
type Right struct{ Who, Resource, Pattern, Name, Operation, Purpose string }

// The purposes of the rights that only some deployments need.
const (
	ForSplitting = "--split-partitions"
	ForPlugins   = "--tell-plugins"
	ForSharing   = "shared group"
	ForTenants   = "--client-request-topic"
)

// IsFor reports whether a right has one of these purposes.
func (r Right) IsFor(purposes ...string) bool {
	return slices.ContainsFunc(purposes, func(purpose string) bool { return strings.Contains(r.Purpose, purpose) })
}

// DocumentedRights leaves out the rights for splitting, for plugins, for tenants and for a shared group.
func DocumentedRights(t *testing.T) []Right {
	t.Helper()
	return slices.DeleteFunc(RightsIn(t, "docs/security.md"), func(r Right) bool {
		return r.IsFor(ForSplitting, ForPlugins, ForSharing, ForTenants)
	})
}

// Grant adds the documented rights that have this purpose.
func Grant(t *testing.T, d *harness.Deployment, purpose string) {
	t.Helper()
	for _, r := range RightsIn(t, "docs/security.md") {
		if r.IsFor(purpose) {
			harness.Check(t, d.Cluster.AddACLs(harness.Context(t), r.ACL(t, d)))
		}
	}
}

// RightsIn reads the table of ACLs in a page of the repository.
func RightsIn(t *testing.T, name string) []Right {
	t.Helper()
	var rights []Right
	row := regexp.MustCompile("(?m)^[|] (cmrelay|client|tenant|NCMP) [|] (\\w+) [|] (\\w+) [|] `(.+?)` [|] (.+?) [|](.*)")
	for _, cells := range row.FindAllStringSubmatch(RepositoryFile(t, name), -1) {
		for operation := range strings.SplitSeq(cells[5], ", ") {
			rights = append(rights, Right{cells[1], cells[2], cells[3], cells[4], operation, cells[6]})
		}
	}
	return rights
}

// ACL is the right in a deployment's names. Its users are called <prefix>cmrelay, <prefix>client and <prefix>NCMP.
func (r Right) ACL(t *testing.T, d *harness.Deployment) *kadm.ACLBuilder {
	t.Helper()
	name := map[string]string{
		"dmi-cm-events": d.Source, "cm-events": d.Common, "subscription": d.Requests, "subscription-response": d.Responses,
		"cm-events-": d.Topic(""), "cm-events-A": d.Topic("A"), "ncmp-group": d.Group, "ncmp-group-": d.Group + "-", "tx-": d.Prefix + "tx-",
		"ncmp-dmi-cm-avc-subscription": d.PluginRequests(), "dmi-ncmp-cm-avc-subscription": d.PluginAnswers(),
		"N": OtherTopic(d), "ncmp-events": d.Lifecycle, "cm-requests-": RequestTopic(d, ""), "cm-responses-": ResponseTopic(d, ""),
	}[r.Name]
	if tenant, is := strings.CutPrefix(r.Who, "tenant"); is { // The table's are A's, and a test may add a client's name to the user's.
		name = map[string]string{"cm-requests-A": RequestTopic(d, tenant), "cm-responses-A": ResponseTopic(d, tenant), "cm-events-A": d.Topic(tenant)}[r.Name]
	}
	pattern, patternErr := kmsg.ParseACLResourcePatternType(r.Pattern)
	operation, operationErr := kmsg.ParseACLOperation(r.Operation)
	acl := kadm.NewACLs().Allow("User:" + d.Prefix + r.Who).AllowHosts("*").ResourcePatternType(pattern).Operations(operation)
	on := map[string]func(...string) *kadm.ACLBuilder{"Topic": acl.Topics, "Group": acl.Groups, "TransactionalId": acl.TransactionalIDs}[r.Resource]
	if name == "" || on == nil || patternErr != nil || operationErr != nil {
		t.Fatalf("the test doesn't understand %v", r)
	}
	return on(name)
}

// SecuredCluster starts a cluster with TLS, and with the login that adjust sets.
func SecuredCluster(t *testing.T, opts harness.Options, adjust func(*harness.Security)) (*harness.Cluster, *harness.Security) {
	t.Helper()
	security, err := harness.NewSecurity(t.TempDir())
	harness.Check(t, err)
	adjust(security)
	opts.Security = security
	return harness.OwnCluster(t, opts), security
}

// WithSCRAM has a secured cluster ask for a password.
func WithSCRAM(s *harness.Security) { s.Mechanism = SCRAM512 }

// DeploySecured makes a deployment whose two users have these rights and no other.
func DeploySecured(t *testing.T, cluster *harness.Cluster, security *harness.Security, rights []Right) *harness.Deployment {
	t.Helper()
	d := harness.Deploy(t, cluster, "A", "B")
	for _, who := range []string{"cmrelay", "client"} {
		harness.Check(t, cluster.SetPassword(harness.Context(t), SCRAM512, d.Prefix+who, Password))
	}
	for _, r := range rights {
		harness.Check(t, cluster.AddACLs(harness.Context(t), r.ACL(t, d)))
	}
	d.Env = []string{
		"CMRELAY_TLS=true", "CMRELAY_TLS_CA_FILE=" + security.CertFile, "CMRELAY_SASL_MECHANISM=" + SCRAM512,
		"CMRELAY_SASL_USERNAME=" + d.Prefix + "cmrelay", "CMRELAY_SASL_PASSWORD=" + Password,
	}
	return d
}
