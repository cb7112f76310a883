package steps

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// DeployForLargeEvents has a source that takes them, and no common topic.
func DeployForLargeEvents(t *testing.T, suite *harness.Suite, flags ...string) *harness.Deployment {
	t.Parallel()
	d := harness.DeployBare(t, suite.Cluster(t))
	CreateTopics(t, d, 3, 32<<20, d.Source)
	d.CreateTopics(1, d.Requests, d.Responses)
	d.Flags = append(flags, "--common-topic=")
	return d
}

// PublishCompressed writes events of up to 20 MB to the source.
func PublishCompressed(t *testing.T, d *harness.Deployment, events ...*kgo.Record) {
	t.Helper()
	producer := d.Client(kgo.DefaultProduceTopic(d.Source), kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(21<<20), kgo.MaxBufferedBytes(32<<20))
	harness.Check(t, producer.ProduceSync(harness.Context(t), events...).FirstErr())
}

// Padding is an edit of about so many bytes.
func Padding(bytes int) string {
	return harness.Edit("merge", "/padding", `"`+strings.Repeat("x", bytes)+`"`)
}

// Oversized is an event of 90 kB.
func Oversized(handle string, id int) *kgo.Record {
	return harness.Event(handle, id, harness.Edit("merge", "/p", `"`+strings.Repeat("x", 90_000)+`"`), harness.Change("/other"))
}

// WantModestMemory checks that a replica has stayed within 512 MB.
func WantModestMemory(t *testing.T, r *harness.Replica) {
	t.Helper()
	peak, err := r.PeakMemory()
	if err != nil {
		t.Skip(err)
	}
	if t.Logf("peak memory: %d MB", peak/1e6); peak > 512e6 {
		t.Error("the replica has passed 512 MB")
	}
}
