package security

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
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

var denial = regexp.MustCompile(`(?i)authoriz|forbidden`)

func TestTheDocumentedACLs(t *testing.T) {
	t.Parallel()
	cluster, security := steps.SecuredCluster(t, harness.Options{Real: harness.Real()}, steps.WithSCRAM)
	rights := steps.DocumentedRights(t)

	for _, exactlyOnce := range []bool{false, true} {
		t.Run(fmt.Sprintf("suffice/exactly-once=%t", exactlyOnce), func(t *testing.T) {
			d := steps.DeploySecured(t, cluster, security, rights)
			r := d.Start(fmt.Sprintf("--exactly-once=%t", exactlyOnce))
			result := d.Run(harness.CreateBody("A-10", []string{"CH-1"}, "/p/c1", "/p/c2"),
				"subscription", "create", "--sasl-username="+d.Prefix+"client", "-f", "-")
			if result.Code != 0 {
				t.Fatalf("the client can't subscribe: %+v", result)
			}
			steps.SubscribeExample(d)
			d.Publish(steps.ExampleEvents()...)
			steps.VerifyExample(t, d)
			steps.WantListed(t, d, "A-10", "B-52")
			if log := r.Log(); denial.MatchString(log) || strings.Contains(log, steps.Password) {
				t.Error("the log holds a denial or the password")
			}

			// Holding events takes no further right.
			mend := steps.BreakTopic(t, d, "forbidden", d.Topic("A"))
			d.Publish(harness.Event("CH-1", 7, harness.Change("/p/c1")))
			d.Drain()
			mend()
			steps.WantIDs(t, "A", d.Await(d.Topic("A"), 3), 1, 2, 7)

			for topic, want := range map[string]error{d.Topic("A"): nil, d.Topic("B"): kerr.TopicAuthorizationFailed, d.Common: kerr.TopicAuthorizationFailed} {
				client, err := kgo.NewClient(kgo.SeedBrokers(d.Brokers...), kgo.DialTLSConfig(security.ClientTLS()),
					kgo.SASL(scram.Auth{User: d.Prefix + "client", Pass: steps.Password}.AsSha512Mechanism()), kgo.ConsumeTopics(topic))
				harness.Check(t, err)
				if err := client.PollFetches(harness.Context(t)).Err(); !errors.Is(err, want) {
					t.Errorf("client A reads %s: got %v, want %v", topic, err, want)
				}
				client.Close()
			}
		})
	}

	for i, missing := range rights {
		if missing.Who != "cmrelay" {
			continue
		}
		t.Run(fmt.Sprintf("are needed/%s %s %s", missing.Operation, missing.Resource, missing.Name), func(t *testing.T) {
			d := steps.DeploySecured(t, cluster, security, slices.Delete(slices.Clone(rights), i, i+1))
			r := d.Launch("--exactly-once")
			d.Publish(d.Create("A-1", []string{"CH-1"}), harness.Event("CH-1", 1, harness.Change("/p")))
			harness.EventuallyTrue(t, "the log or a reply says that a right is missing", func() bool {
				return denial.MatchString(r.Log()) || slices.ContainsFunc(d.Replies().Records(), func(reply *kgo.Record) bool {
					return harness.Header(reply, "ce_reason") == "topic-forbidden"
				})
			})
			steps.AwaitPage(t, r, "/healthz", http.StatusOK)
		})
	}
}

// These are on the embedded broker in every run: they test cmrelay's side of the handshake.
func TestWaysToLogIn(t *testing.T) {
	t.Parallel()
	for _, mechanism := range []string{"mutual TLS", "PLAIN", "SCRAM-SHA-256"} {
		t.Run(mechanism, func(t *testing.T) {
			t.Parallel()
			cluster, security := steps.SecuredCluster(t, harness.Options{}, func(s *harness.Security) {
				if s.Mutual = mechanism == "mutual TLS"; !s.Mutual {
					s.Mechanism, s.Users = mechanism, map[string]string{"relay": steps.Password}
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
				login, wrong, complaint = as(steps.Password), slices.Concat(trust, as("not-"+steps.Password)), "EOF"
				harness.Check(t, cluster.AddACLs(harness.Context(t), kadm.NewACLs().Allow("User:relay").AllowHosts("*").
					Topics("*").Groups("*").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpAll)))
			}
			wantRefused := func(complaint string, flags []string) {
				t.Helper()
				r := d.Launch(flags...)
				steps.AwaitLog(t, r, complaint)
				steps.AwaitPage(t, r, "/readyz", http.StatusServiceUnavailable)
				if r.Kill(); strings.Contains(r.Log(), steps.Password) {
					t.Error("the log holds the password")
				}
			}
			wantRefused(complaint, wrong)
			wantRefused("certificate", append([]string{"--tls"}, login...)) // the broker's authority is unknown

			d.Start(slices.Concat(trust, login)...)
			steps.SubscribeExample(d)
			d.Publish(steps.ExampleEvents()...)
			steps.VerifyExample(t, d)
			if result := d.Run("", slices.Concat([]string{"subscription", "list"}, trust, login)...); !strings.Contains(result.Stdout, "B-52") {
				t.Errorf("subscription list: %+v", result)
			}
		})
	}
}
