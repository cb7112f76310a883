package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

const (
	scram512 = "SCRAM-SHA-512"
	password = "correct-horse-battery"
)

// right is one operation in one row of the table in docs/security.md.
type right struct{ who, resource, pattern, name, operation, purpose string }

// The purposes of the rights that only some deployments need.
const (
	forSplitting = "--split-partitions"
	forPlugins   = "--tell-plugins"
	forSharing   = "shared group"
	forTenants   = "--client-request-topic"
)

func (r right) isFor(purposes ...string) bool {
	return slices.ContainsFunc(purposes, func(purpose string) bool { return strings.Contains(r.purpose, purpose) })
}

// documentedRights leaves out the rights for splitting, for plugins, for tenants and for a shared group.
func documentedRights(t *testing.T) []right {
	t.Helper()
	return slices.DeleteFunc(rightsIn(t, "docs/security.md"), func(r right) bool {
		return r.isFor(forSplitting, forPlugins, forSharing, forTenants)
	})
}

// grant adds the documented rights that have this purpose.
func grant(t *testing.T, d *harness.Deployment, purpose string) {
	t.Helper()
	for _, r := range rightsIn(t, "docs/security.md") {
		if r.isFor(purpose) {
			harness.Check(t, d.Cluster.AddACLs(harness.Context(t), r.acl(t, d)))
		}
	}
}

// rightsIn reads the table of ACLs in a page of the repository.
func rightsIn(t *testing.T, name string) []right {
	t.Helper()
	var rights []right
	row := regexp.MustCompile("(?m)^[|] (cmrelay|client|tenant|NCMP) [|] (\\w+) [|] (\\w+) [|] `(.+?)` [|] (.+?) [|](.*)")
	for _, cells := range row.FindAllStringSubmatch(repositoryFile(t, name), -1) {
		for operation := range strings.SplitSeq(cells[5], ", ") {
			rights = append(rights, right{cells[1], cells[2], cells[3], cells[4], operation, cells[6]})
		}
	}
	return rights
}

// acl is the right in a deployment's names. Its users are called <prefix>cmrelay, <prefix>client and <prefix>NCMP.
func (r right) acl(t *testing.T, d *harness.Deployment) *kadm.ACLBuilder {
	t.Helper()
	name := map[string]string{
		"dmi-cm-events": d.Source, "cm-events": d.Common, "subscription": d.Requests, "subscription-response": d.Responses,
		"cm-events-": d.Topic(""), "cm-events-A": d.Topic("A"), "ncmp-group": d.Group, "ncmp-group-": d.Group + "-", "tx-": d.Prefix + "tx-",
		"ncmp-dmi-cm-avc-subscription": d.PluginRequests(), "dmi-ncmp-cm-avc-subscription": d.PluginAnswers(),
		"N": otherTopic(d), "ncmp-events": d.Lifecycle, "cm-requests-": requestTopic(d, ""), "cm-responses-": responseTopic(d, ""),
	}[r.name]
	if tenant, is := strings.CutPrefix(r.who, "tenant"); is { // The table's are A's, and a test may add a client's name to the user's.
		name = map[string]string{"cm-requests-A": requestTopic(d, tenant), "cm-responses-A": responseTopic(d, tenant), "cm-events-A": d.Topic(tenant)}[r.name]
	}
	pattern, patternErr := kmsg.ParseACLResourcePatternType(r.pattern)
	operation, operationErr := kmsg.ParseACLOperation(r.operation)
	acl := kadm.NewACLs().Allow("User:" + d.Prefix + r.who).AllowHosts("*").ResourcePatternType(pattern).Operations(operation)
	on := map[string]func(...string) *kadm.ACLBuilder{"Topic": acl.Topics, "Group": acl.Groups, "TransactionalId": acl.TransactionalIDs}[r.resource]
	if name == "" || on == nil || patternErr != nil || operationErr != nil {
		t.Fatalf("the test doesn't understand %v", r)
	}
	return on(name)
}

func securedCluster(t *testing.T, opts harness.Options, adjust func(*harness.Security)) (*harness.Cluster, *harness.Security) {
	t.Helper()
	security, err := harness.NewSecurity(t.TempDir())
	harness.Check(t, err)
	adjust(security)
	opts.Security = security
	return harness.OwnCluster(t, opts), security
}

func withSCRAM(s *harness.Security) { s.Mechanism = scram512 }

// deploySecured makes a deployment whose two users have these rights and no other.
func deploySecured(t *testing.T, cluster *harness.Cluster, security *harness.Security, rights []right) *harness.Deployment {
	t.Helper()
	d := harness.Deploy(t, cluster, "A", "B")
	for _, who := range []string{"cmrelay", "client"} {
		harness.Check(t, cluster.SetPassword(harness.Context(t), scram512, d.Prefix+who, password))
	}
	for _, r := range rights {
		harness.Check(t, cluster.AddACLs(harness.Context(t), r.acl(t, d)))
	}
	d.Env = []string{
		"CMRELAY_TLS=true", "CMRELAY_TLS_CA_FILE=" + security.CertFile, "CMRELAY_SASL_MECHANISM=" + scram512,
		"CMRELAY_SASL_USERNAME=" + d.Prefix + "cmrelay", "CMRELAY_SASL_PASSWORD=" + password,
	}
	return d
}

var denial = regexp.MustCompile(`(?i)authoriz|forbidden`)

func TestTheDocumentedACLs(t *testing.T) {
	t.Parallel()
	cluster, security := securedCluster(t, harness.Options{Real: harness.Real()}, withSCRAM)
	rights := documentedRights(t)

	for _, exactlyOnce := range []bool{false, true} {
		t.Run(fmt.Sprintf("suffice/exactly-once=%t", exactlyOnce), func(t *testing.T) {
			d := deploySecured(t, cluster, security, rights)
			r := d.Start(fmt.Sprintf("--exactly-once=%t", exactlyOnce))
			result := d.Run(harness.CreateBody("A-10", []string{"CH-1"}, "/p/c1", "/p/c2"),
				"subscription", "create", "--sasl-username="+d.Prefix+"client", "-f", "-")
			if result.Code != 0 {
				t.Fatalf("the client can't subscribe: %+v", result)
			}
			subscribeExample(d)
			d.Publish(exampleEvents()...)
			verifyExample(t, d)
			wantListed(t, d, "A-10", "B-52")
			if log := r.Log(); denial.MatchString(log) || strings.Contains(log, password) {
				t.Error("the log holds a denial or the password")
			}

			// Holding events takes no further right.
			mend := breakTopic(t, d, "forbidden", d.Topic("A"))
			d.Publish(harness.Event("CH-1", 7, harness.Change("/p/c1")))
			d.Drain()
			mend()
			wantIDs(t, "A", d.Await(d.Topic("A"), 3), 1, 2, 7)

			for topic, want := range map[string]error{d.Topic("A"): nil, d.Topic("B"): kerr.TopicAuthorizationFailed, d.Common: kerr.TopicAuthorizationFailed} {
				client, err := kgo.NewClient(kgo.SeedBrokers(d.Brokers...), kgo.DialTLSConfig(security.ClientTLS()),
					kgo.SASL(scram.Auth{User: d.Prefix + "client", Pass: password}.AsSha512Mechanism()), kgo.ConsumeTopics(topic))
				harness.Check(t, err)
				if err := client.PollFetches(harness.Context(t)).Err(); !errors.Is(err, want) {
					t.Errorf("client A reads %s: got %v, want %v", topic, err, want)
				}
				client.Close()
			}
		})
	}

	for i, missing := range rights {
		if missing.who != "cmrelay" {
			continue
		}
		t.Run(fmt.Sprintf("are needed/%s %s %s", missing.operation, missing.resource, missing.name), func(t *testing.T) {
			d := deploySecured(t, cluster, security, slices.Delete(slices.Clone(rights), i, i+1))
			r := d.Launch("--exactly-once")
			d.Publish(d.Create("A-1", []string{"CH-1"}), harness.Event("CH-1", 1, harness.Change("/p")))
			harness.EventuallyTrue(t, "the log or a reply says that a right is missing", func() bool {
				return denial.MatchString(r.Log()) || slices.ContainsFunc(d.Replies().Records(), func(reply *kgo.Record) bool {
					return harness.Header(reply, "ce_reason") == "topic-forbidden"
				})
			})
			awaitPage(t, r, "/healthz", http.StatusOK)
		})
	}
}

// These are on the embedded broker in every run: they test cmrelay's side of the handshake.
func TestWaysToLogIn(t *testing.T) {
	t.Parallel()
	for _, mechanism := range []string{"mutual TLS", "PLAIN", "SCRAM-SHA-256"} {
		t.Run(mechanism, func(t *testing.T) {
			t.Parallel()
			cluster, security := securedCluster(t, harness.Options{}, func(s *harness.Security) {
				if s.Mutual = mechanism == "mutual TLS"; !s.Mutual {
					s.Mechanism, s.Users = mechanism, map[string]string{"relay": password}
				}
			})
			d := harness.Deploy(t, cluster, "A", "B")
			trust := []string{"--tls", "--tls-ca-file=" + security.CertFile}
			login := []string{"--tls-cert-file=" + security.CertFile, "--tls-key-file=" + security.KeyFile}
			wrong, complaint := trust, "certificate"
			if !security.Mutual {
				as := func(secret string) []string {
					file := filepath.Join(t.TempDir(), "password")
					harness.Check(t, os.WriteFile(file, []byte(secret+"\n"), 0o600))
					return []string{"--sasl-mechanism=" + mechanism, "--sasl-username=relay", "--sasl-password-file=" + file}
				}
				// Where Apache Kafka says that the password is wrong, kfake hangs up.
				login, wrong, complaint = as(password), slices.Concat(trust, as("not-"+password)), "EOF"
				harness.Check(t, cluster.AddACLs(harness.Context(t), kadm.NewACLs().Allow("User:relay").AllowHosts("*").
					Topics("*").Groups("*").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpAll)))
			}
			wantRefused := func(complaint string, flags []string) {
				t.Helper()
				r := d.Launch(flags...)
				awaitLog(t, r, complaint)
				awaitPage(t, r, "/readyz", http.StatusServiceUnavailable)
				if r.Kill(); strings.Contains(r.Log(), password) {
					t.Error("the log holds the password")
				}
			}
			wantRefused(complaint, wrong)
			wantRefused("certificate", append([]string{"--tls"}, login...)) // the broker's authority is unknown

			d.Start(slices.Concat(trust, login)...)
			subscribeExample(d)
			d.Publish(exampleEvents()...)
			verifyExample(t, d)
			if result := d.Run("", slices.Concat([]string{"subscription", "list"}, trust, login)...); !strings.Contains(result.Stdout, "B-52") {
				t.Errorf("subscription list: %+v", result)
			}
		})
	}
}
