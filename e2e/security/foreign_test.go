package security

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

const foreignGauge = "cmrelay_foreign_members"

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
	d := suite.Deploy(t)
	d.CreateTopics(1, steps.OtherTopic(d))
	r := d.Start("--concurrency=1")
	d.Client(steps.MemberOptions(d, "neighbour", steps.OtherTopic(d))...)
	d.Client(steps.MemberOptions(d, "cmrelay", d.Source)...) // Any release's replica looks like this.
	awaitMembers(t, d, 3)
	steps.CommandSays(t, d, 0, "doctor", "ok group "+d.Group+" 3 members")

	foreign := d.Client(steps.MemberOptions(d, "<b>ncmp", d.Source)...)
	awaitMembers(t, d, 4)
	steps.CommandSays(t, d, 1, "doctor", "fault group "+d.Group+" <b>ncmp at 127.0.0.1", "is not cmrelay, and reads "+d.Source, "1 fault")
	steps.AwaitCommand(t, d, 0, "status", "WARNING <b>ncmp at 127.0.0.1")
	steps.AwaitCommand(t, d, 0, "status -o json", `"foreignMembers"`)
	d.AwaitMetric(1, foreignGauge)
	steps.AwaitLog(t, r, "another consumer reads the source")
	steps.AwaitPage(t, r, "/", http.StatusOK, "Another consumer reads", "&lt;b&gt;ncmp")
	if strings.Contains(r.Log(), "neighbour") {
		t.Error("the log names a consumer of another topic")
	}

	foreign.Close()
	d.AwaitMetric(0, foreignGauge)
	steps.CommandSays(t, d, 0, "doctor")
}

func TestAConsumerWithTheNewGroupProtocolIsNamed(t *testing.T) {
	d := suite.Deploy(t)
	versions, err := d.Cluster.Admin.ApiVersions(harness.Context(t))
	harness.Check(t, err)
	if latest, _ := versions.Sorted()[0].KeyMaxVersion(kmsg.ConsumerGroupHeartbeat.Int16()); latest < 1 {
		t.Skip("needs Kafka 4")
	}
	d.Client(append(steps.MemberOptions(d, "modern", d.Source), kgo.ServerSideBalancer())...)
	harness.EventuallyTrue(t, "the consumer has joined", func() bool {
		groups, _ := d.Cluster.Admin.DescribeConsumerGroups(harness.Context(t), d.Group)
		return len(groups[d.Group].Members) == 1
	})
	steps.CommandSays(t, d, 1, "doctor", "modern at 127.0.0.1", "is not cmrelay")
}

func TestSharingTheGroupUnderACLs(t *testing.T) {
	t.Parallel()
	cluster, security := steps.SecuredCluster(t, harness.Options{Real: harness.Real()}, steps.WithSCRAM)
	// The neighbour may read its own topic in the group, and no more.
	setUp := func(t *testing.T) (d *harness.Deployment, join func() *kgo.Client) {
		t.Parallel()
		d = steps.DeploySecured(t, cluster, security, steps.DocumentedRights(t))
		d.Flags = append(d.Flags, "--concurrency=1")
		d.CreateTopics(1, steps.OtherTopic(d))
		user := d.Prefix + "NCMP"
		harness.Check(t, cluster.SetPassword(harness.Context(t), steps.SCRAM512, user, steps.Password))
		harness.Check(t, cluster.AddACLs(harness.Context(t), kadm.NewACLs().Allow("User:"+user).AllowHosts("*").
			Topics(steps.OtherTopic(d)).Groups(d.Group).ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead)))
		return d, func() *kgo.Client {
			client, err := kgo.NewClient(append(steps.MemberOptions(d, "neighbour", steps.OtherTopic(d)), kgo.SeedBrokers(d.Brokers...),
				kgo.DialTLSConfig(security.ClientTLS()), kgo.SASL(scram.Auth{User: user, Pass: steps.Password}.AsSha512Mechanism()))...)
			harness.Check(t, err)
			t.Cleanup(client.Close)
			return client
		}
	}
	mend := func(t *testing.T, d *harness.Deployment, r *harness.Replica, neighbour *kgo.Client) {
		steps.Grant(t, d, steps.ForSharing)
		harness.Check(t, r.Stop(harness.Context(t)))
		d.Start()
		d.Publish(harness.Event("CH-1", 1, harness.Change("/p")), &kgo.Record{Topic: steps.OtherTopic(d), Key: []byte("k")})
		steps.WantIDs(t, "the common topic", d.Await(d.Common, 1), 1)
		ctx := harness.Context(t)
		harness.EventuallyTrue(t, "the neighbour reads", func() bool { return neighbour.PollFetches(ctx).NumRecords() > 0 })
		steps.CommandSays(t, d, 0, "doctor", "ok group "+d.Group+" 2 members")
	}

	// The group's first member is its leader.
	t.Run("cmrelay leads", func(t *testing.T) {
		d, join := setUp(t)
		r := d.Start()
		neighbour := join()
		awaitMembers(t, d, 2)
		steps.CommandSays(t, d, 1, "doctor", "this user may not describe "+steps.OtherTopic(d))
		steps.AwaitLog(t, r, "other members of the group get no partitions")
		mend(t, d, r, neighbour)
	})
	t.Run("the neighbour leads", func(t *testing.T) {
		d, join := setUp(t)
		neighbour := join()
		awaitMembers(t, d, 1)
		r := d.Start()
		awaitMembers(t, d, 2)
		steps.CommandSays(t, d, 1, "doctor", "gave 3 partitions of "+d.Source+" to nobody", "Describe on "+d.Source)
		mend(t, d, r, neighbour)
	})
	t.Run("Java leads", func(t *testing.T) {
		if !harness.Real() {
			t.Skip("needs Java: run make test-kafka")
		}
		d, _ := setUp(t)
		file := filepath.Join(t.TempDir(), "consumer.properties")
		harness.Check(t, os.WriteFile(file, fmt.Appendf(nil, javaLogin, security.CertFile, d.Prefix+"NCMP", steps.Password), 0o600))
		lead := func() (*harness.Process, *harness.Replica) {
			java := steps.JavaConsumer(t, d, steps.OtherTopic(d), "--consumer.config", file)
			awaitMembers(t, d, 1)
			return java, d.Launch()
		}
		java, r := lead()
		harness.EventuallyTrue(t, "Java fails", func() bool { return strings.Contains(java.Log(), "Not authorized to access topics: ["+d.Source) })
		harness.Check(t, r.Stop(harness.Context(t)))
		harness.EventuallyTrue(t, "the group is empty", func() bool { return steps.GroupMembers(t, d, d.Group) == 0 })

		steps.Grant(t, d, steps.ForSharing)
		java, _ = lead()
		d.Publish(harness.Event("CH-1", 1, harness.Change("/p")))
		steps.WantIDs(t, "the common topic", d.Await(d.Common, 1), 1)
		d.Publish(&kgo.Record{Topic: steps.OtherTopic(d), Key: []byte("k"), Value: []byte("still read")})
		harness.EventuallyTrue(t, "Java reads", func() bool { return strings.Contains(java.Log(), "still read") })
	})
}

const javaLogin = `security.protocol=SASL_SSL
ssl.truststore.type=PEM
ssl.truststore.location=%s
sasl.mechanism=SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username=%q password=%q;
`
