package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

const foreignGauge = "cmrelay_foreign_members"

// otherTopic is one that NCMP goes on reading after a takeover.
func otherTopic(d *harness.Deployment) string { return d.Prefix + "other" }

func memberOptions(d *harness.Deployment, clientID, topic string) []kgo.Opt {
	return []kgo.Opt{
		kgo.ClientID(clientID), kgo.ConsumerGroup(d.Group), kgo.ConsumeTopics(topic), kgo.HeartbeatInterval(100 * time.Millisecond),
	}
}

// awaitMembers waits until the deployment's group is stable with this many members.
func awaitMembers(t *testing.T, d *harness.Deployment, want int) {
	t.Helper()
	harness.Eventually(t, func() error {
		groups, _ := d.Cluster.Admin.DescribeGroups(harness.Context(t), d.Group)
		if group := groups[d.Group]; group.State != "Stable" || len(group.Members) != want {
			return fmt.Errorf("the group is %s with %d members, want %d", group.State, len(group.Members), want)
		}
		return nil
	})
}

func TestAnotherConsumerOfTheSourceIsNamed(t *testing.T) {
	d := deploy(t)
	d.CreateTopics(1, otherTopic(d))
	r := d.Start("--concurrency=1")
	d.Client(memberOptions(d, "neighbour", otherTopic(d))...)
	d.Client(memberOptions(d, "cmrelay", d.Source)...) // Any release's replica looks like this.
	awaitMembers(t, d, 3)
	commandSays(t, d, 0, "doctor", "ok group "+d.Group+" 3 members")

	foreign := d.Client(memberOptions(d, "<b>ncmp", d.Source)...)
	awaitMembers(t, d, 4)
	commandSays(t, d, 1, "doctor", "fault group "+d.Group+" <b>ncmp at 127.0.0.1", "is not cmrelay, and reads "+d.Source, "1 fault")
	awaitCommand(t, d, 0, "status", "WARNING <b>ncmp at 127.0.0.1")
	awaitCommand(t, d, 0, "status -o json", `"foreignMembers"`)
	d.AwaitMetric(1, foreignGauge)
	awaitLog(t, r, "another consumer reads the source")
	awaitPage(t, r, "/", http.StatusOK, "Another consumer reads", "&lt;b&gt;ncmp")
	if strings.Contains(r.Log(), "neighbour") {
		t.Error("the log names a consumer of another topic")
	}

	foreign.Close()
	d.AwaitMetric(0, foreignGauge)
	commandSays(t, d, 0, "doctor")
}

func TestAConsumerWithTheNewGroupProtocolIsNamed(t *testing.T) {
	d := deploy(t)
	versions, err := d.Cluster.Admin.ApiVersions(harness.Context(t))
	harness.Check(t, err)
	if latest, _ := versions.Sorted()[0].KeyMaxVersion(kmsg.ConsumerGroupHeartbeat.Int16()); latest < 1 {
		t.Skip("needs Kafka 4")
	}
	d.Client(append(memberOptions(d, "modern", d.Source), kgo.ServerSideBalancer())...)
	harness.EventuallyTrue(t, "the consumer has joined", func() bool {
		groups, _ := d.Cluster.Admin.DescribeConsumerGroups(harness.Context(t), d.Group)
		return len(groups[d.Group].Members) == 1
	})
	commandSays(t, d, 1, "doctor", "modern at 127.0.0.1", "is not cmrelay")
}

func TestSharingTheGroupUnderACLs(t *testing.T) {
	t.Parallel()
	cluster, security := securedCluster(t, harness.Options{Real: harness.Real()}, withSCRAM)
	// The neighbour may read its own topic in the group, and no more.
	setUp := func(t *testing.T) (d *harness.Deployment, join func() *kgo.Client) {
		t.Parallel()
		d = deploySecured(t, cluster, security, documentedRights(t))
		d.Flags = append(d.Flags, "--concurrency=1")
		d.CreateTopics(1, otherTopic(d))
		user := d.Prefix + "NCMP"
		harness.Check(t, cluster.SetPassword(harness.Context(t), scram512, user, password))
		harness.Check(t, cluster.AddACLs(harness.Context(t), kadm.NewACLs().Allow("User:"+user).AllowHosts("*").
			Topics(otherTopic(d)).Groups(d.Group).ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead)))
		return d, func() *kgo.Client {
			client, err := kgo.NewClient(append(memberOptions(d, "neighbour", otherTopic(d)), kgo.SeedBrokers(d.Brokers...),
				kgo.DialTLSConfig(security.ClientTLS()), kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism()))...)
			harness.Check(t, err)
			t.Cleanup(client.Close)
			return client
		}
	}
	mend := func(t *testing.T, d *harness.Deployment, r *harness.Replica, neighbour *kgo.Client) {
		grant(t, d, forSharing)
		harness.Check(t, r.Stop(harness.Context(t)))
		d.Start()
		d.Publish(harness.Event("CH-1", 1, harness.Change("/p")), &kgo.Record{Topic: otherTopic(d), Key: []byte("k")})
		wantIDs(t, "the common topic", d.Await(d.Common, 1), 1)
		ctx := harness.Context(t)
		harness.EventuallyTrue(t, "the neighbour reads", func() bool { return neighbour.PollFetches(ctx).NumRecords() > 0 })
		commandSays(t, d, 0, "doctor", "ok group "+d.Group+" 2 members")
	}

	// The group's first member is its leader.
	t.Run("cmrelay leads", func(t *testing.T) {
		d, join := setUp(t)
		r := d.Start()
		neighbour := join()
		awaitMembers(t, d, 2)
		commandSays(t, d, 1, "doctor", "this user may not describe "+otherTopic(d))
		awaitLog(t, r, "other members of the group get no partitions")
		mend(t, d, r, neighbour)
	})
	t.Run("the neighbour leads", func(t *testing.T) {
		d, join := setUp(t)
		neighbour := join()
		awaitMembers(t, d, 1)
		r := d.Start()
		awaitMembers(t, d, 2)
		commandSays(t, d, 1, "doctor", "gave 3 partitions of "+d.Source+" to nobody", "Describe on "+d.Source)
		mend(t, d, r, neighbour)
	})
	t.Run("Java leads", func(t *testing.T) {
		if !harness.Real() {
			t.Skip("needs Java: run make test-kafka")
		}
		d, _ := setUp(t)
		file := filepath.Join(t.TempDir(), "consumer.properties")
		harness.Check(t, os.WriteFile(file, fmt.Appendf(nil, javaLogin, security.CertFile, d.Prefix+"NCMP", password), 0o600))
		lead := func() (*harness.Process, *harness.Replica) {
			java := javaConsumer(t, d, otherTopic(d), "--consumer.config", file)
			awaitMembers(t, d, 1)
			return java, d.Launch()
		}
		java, r := lead()
		harness.EventuallyTrue(t, "Java fails", func() bool { return strings.Contains(java.Log(), "Not authorized to access topics: ["+d.Source) })
		harness.Check(t, r.Stop(harness.Context(t)))
		harness.EventuallyTrue(t, "the group is empty", func() bool { return groupMembers(t, d, d.Group) == 0 })

		grant(t, d, forSharing)
		java, _ = lead()
		d.Publish(harness.Event("CH-1", 1, harness.Change("/p")))
		wantIDs(t, "the common topic", d.Await(d.Common, 1), 1)
		d.Publish(&kgo.Record{Topic: otherTopic(d), Key: []byte("k"), Value: []byte("still read")})
		harness.EventuallyTrue(t, "Java reads", func() bool { return strings.Contains(java.Log(), "still read") })
	})
}

const javaLogin = `security.protocol=SASL_SSL
ssl.truststore.type=PEM
ssl.truststore.location=%s
sasl.mechanism=SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username=%q password=%q;
`
