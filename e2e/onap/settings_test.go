package onap

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

const applicationYML = `
server:
  port: 8080
spring:
  datasource.password: ${DB_PASSWORD}
  kafka:
    bootstrap-servers: ${KAFKA_BOOTSTRAP_SERVER}
    security:
      protocol: SASL_SSL
    ssl:
      trust-store-type: PKCS12
      trust-store-location: file:${STORES}/trust.p12
      trust-store-password: store-secret
    properties:
      sasl.mechanism: SCRAM-SHA-512
      sasl.jaas.config: ${SASL_JAAS_CONFIG}
    consumer:
      group-id: ${NCMP_CONSUMER_GROUP_ID:%s}
app:
  dmi.cm-events.topic: %s
  ncmp:
    avc:
      cm-events-topic: ${NCMP_CM_EVENTS_TOPIC:%s}
      cm-subscription-ncmp-in: %s
      cm-subscription-ncmp-out: %s
ncmp:
  kafka.eos.enabled: true
  notifications:
    avc-event-consumer: {batch-enabled: true, concurrency: 1}
    avc-event-producer.transaction-id-prefix: %s
client-topic: %s
`

func TestAReplicaRunsOnNCMPSettingsAlone(t *testing.T) {
	t.Parallel()
	cluster, security := steps.SecuredCluster(t, harness.Options{}, steps.WithSCRAM)
	d := steps.DeploySecured(t, cluster, security, steps.DocumentedRights(t))

	folder := t.TempDir()
	pair, err := tls.LoadX509KeyPair(security.CertFile, security.KeyFile)
	harness.Check(t, err)
	store, err := pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{pair.Leaf}, "store-secret")
	harness.Check(t, err)
	harness.Check(t, os.WriteFile(filepath.Join(folder, "trust.p12"), store, 0o600))
	file := filepath.Join(folder, "application.yml")
	text := fmt.Sprintf(applicationYML, d.Group, d.Source, d.Common, d.Requests, d.Responses, d.Prefix+"tx-", d.Topic("{client}"))
	harness.Check(t, os.WriteFile(file, []byte(text), 0o600))
	env := []string{
		"KAFKA_BOOTSTRAP_SERVER=" + d.Brokers[0], "STORES=" + folder,
		fmt.Sprintf("SASL_JAAS_CONFIG=org.apache.kafka.common.security.scram.ScramLoginModule required username=%q password=%q;", d.Prefix+"cmrelay", steps.Password),
	}

	r, err := harness.StartReplica(harness.Context(t), env, "--config", file, "--state-dir", folder)
	harness.Check(t, err)
	defer r.Kill()
	harness.Check(t, r.AwaitReady(harness.Context(t)))
	steps.SubscribeExample(d)
	d.Publish(steps.ExampleEvents()...)
	steps.VerifyExample(t, d)

	show, err := harness.Command(harness.Context(t), "config", "show", "--config", file, "--concurrency", "3")
	harness.Check(t, err)
	show.Env = append(show.Env, env...)
	shown := steps.RunTool(t, show, "")
	harness.Check(t, steps.ResultSays(harness.Result{Stdout: shown}, 0,
		"brokers "+d.Brokers[0]+" $KAFKA_BOOTSTRAP_SERVER", "sasl-password (hidden) $SASL_JAAS_CONFIG", "concurrency 3 --concurrency",
		"exactly-once true "+file+":27 ncmp.kafka.eos.enabled", "max-poll-records 500 default"))
	if said := shown + r.Log(); strings.Contains(said, steps.Password) || strings.Contains(said, "store-secret") {
		t.Error("a secret was printed")
	}
}

func TestBadSettingsStopTheStart(t *testing.T) {
	d := suite.Deploy(t)
	steps.CommandSays(t, d, 2, "run --http 127.0.0.1:0 --concurrency 0 --key-rule body", "--concurrency", "--key-rule")
	harness.Check(t, steps.ResultSays(d.Run("exactly-onse: true", "run", "--http=127.0.0.1:0", "--config", "-"), 2, `"exactly-onse" is not a setting`))
	steps.CommandSays(t, d, 1, "run --http "+d.Brokers[0], "choose another address with --http")
}

func TestSpringsOtherSourcesCount(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	for name, text := range map[string]string{
		"application.yml":      "spring.kafka:\n  bootstrap-servers: 127.0.0.1:1\n  consumer.bootstrap-servers: 127.0.0.1:2\nspring.config.import: more.yml",
		"application-helm.yml": "permit-uri: /actuator/**\nspring.kafka.consumer.group-id: cps-core-group\napp.dmi.cm-events.topic: changes",
	} {
		harness.Check(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	show, err := harness.Command(harness.Context(t), "config", "show", "--config", filepath.Join(folder, "application.yml"))
	harness.Check(t, err)
	show.Env = append(show.Env, "SPRING_PROFILES_ACTIVE=helm", "DMI_CM_EVENTS_TOPIC=unused", `SPRING_APPLICATION_JSON={"ncmp":{"kafka.eos.enabled":true}}`)
	shown, err := show.CombinedOutput()
	harness.Check(t, err)
	harness.Check(t, steps.ResultSays(harness.Result{Stdout: string(shown)}, 0, "brokers 127.0.0.1:2", "group cps-core-group", "source-topic changes",
		"exactly-once true $SPRING_APPLICATION_JSON", "spring.config.import has no effect"))
}
