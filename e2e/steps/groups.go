package steps

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// OtherTopic is one that NCMP goes on reading after a takeover.
func OtherTopic(d *harness.Deployment) string { return d.Prefix + "other" }

// MemberOptions make a client a member of the deployment's group.
func MemberOptions(d *harness.Deployment, clientID, topic string) []kgo.Opt {
	return []kgo.Opt{
		kgo.ClientID(clientID), kgo.ConsumerGroup(d.Group), kgo.ConsumeTopics(topic), kgo.HeartbeatInterval(100 * time.Millisecond),
	}
}

// JavaConsumer starts Kafka's console consumer in the deployment's group, with the default settings that NCMP has too.
func JavaConsumer(t *testing.T, d *harness.Deployment, topic string, flags ...string) *harness.Process {
	t.Helper()
	cmd, err := harness.Java(t.Context(), append(append(harness.QuickJVM(), "org.apache.kafka.tools.consumer.ConsoleConsumer",
		"--bootstrap-server", d.Brokers[0], "--group", d.Group, "--topic", topic, "--from-beginning"), flags...)...)
	harness.Check(t, err)
	process, err := harness.StartProcess(cmd)
	harness.Check(t, err)
	t.Cleanup(process.Kill)
	return process
}
