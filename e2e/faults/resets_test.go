package faults

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// publishToFirst writes n events to the source's partition 0.
func publishToFirst(t *testing.T, d *harness.Deployment, n int) {
	t.Helper()
	producer := d.Client(kgo.DefaultProduceTopic(d.Source), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for id := range n {
		harness.Check(t, producer.ProduceSync(harness.Context(t), harness.Event("CH-1", id, harness.Change("/p"))).FirstErr())
	}
}

// resetOffset uses Kafka's own tool where there is one.
func resetOffset(t *testing.T, d *harness.Deployment, offset int) {
	t.Helper()
	if !harness.Real() {
		steps.CommitOffset(t, d, d.Group, d.Source, 0, int64(offset))
		return
	}
	tool, err := harness.Java(t.Context(), append(harness.QuickJVM(), "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
		"--bootstrap-server", d.Brokers[0], "--group", d.Group, "--topic", d.Source+":0", "--reset-offsets", "--to-offset", strconv.Itoa(offset), "--execute")...)
	harness.Check(t, err)
	steps.RunTool(t, tool, "")
}

func wantResets(t *testing.T, d *harness.Deployment, after string, want ...string) {
	t.Helper()
	wantLosses(t, d, "offsets-reset", after, want...)
}

// wantLosses checks all the notes, and clears them.
func wantLosses(t *testing.T, d *harness.Deployment, kind, after string, want ...string) {
	t.Helper()
	var got []string
	for _, l := range lossesOf(t, d) {
		if l.Kind != kind || l.At.IsZero() {
			t.Errorf("after %s, status has %+v", after, l)
		}
		got = append(got, fmt.Sprintf("%s %d-%d", l.Topic, l.From, l.To))
	}
	if slices.Sort(got); !slices.Equal(slices.Compact(got), want) {
		t.Fatalf("after %s, the losses are %q, want %q", after, got, want)
	}
	steps.MustRun(t, d, "status", "--clear-losses")
}

func TestAResetThatSkipsEventsIsNoted(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.ShortSessions()
	publishToFirst(t, d, 5)
	steps.CommitOffset(t, d, d.Group, d.Source, 0, 2)
	r := d.Start()
	whileStopped := func(do func()) {
		d.Drain()
		harness.Check(t, r.Stop(harness.Context(t)))
		do()
		r = d.Start()
	}
	steps.Accept(t, d, "A-1", harness.CreateType, steps.WithMembers(harness.CreateBody("A-1", []string{"CH-1"}), `"notices":true`))
	wantResets(t, d, "a first start")

	whileStopped(func() { resetOffset(t, d, 3) })
	wantResets(t, d, "a reset backwards")

	publishToFirst(t, d, 5)
	d.Drain()
	r.Kill()
	harness.EventuallyTrue(t, "the group is empty", func() bool { return steps.GroupMembers(t, d, d.Group) == 0 })
	r = d.Start()
	wantResets(t, d, "a crash")

	const skipped = "a reset of the group's offsets skipped events: offsets 10 to 13 of "
	whileStopped(func() {
		publishToFirst(t, d, 5)
		resetOffset(t, d, 14)
		steps.CommandSays(t, d, 0, "status", "LOST "+skipped+d.Source+"/0 (no replica has noticed yet)")
	})
	steps.CommandSays(t, d, 0, "doctor", "warning losses "+skipped+d.Source+"/0 (noticed at")
	harness.EventuallyTrue(t, "A is told", func() bool {
		return slices.Contains(steps.DeviceStream(d.Read(d.Topic("A")), ""), "gap A-1 offsets-reset")
	})
	wantResets(t, d, "a reset forwards", d.Source+" 10-14")

	deleteGroup := func() {
		deleted, err := d.Cluster.Admin.DeleteGroup(harness.Context(t), d.Group)
		harness.Check(t, err)
		harness.Check(t, deleted.Err)
	}
	whileStopped(deleteGroup)
	wantResets(t, d, "deleted offsets, with all events still there")
	whileStopped(func() {
		publishToFirst(t, d, 5)
		steps.DeleteBefore(t, d, d.Source, 0, 18)
		deleteGroup()
	})
	d.Drain()
	wantLosses(t, d, "source-expired", "deleted offsets", d.Source+" 15-18")

	steps.BreakTopic(t, d, "deleted", d.Topic("A"))
	publishToFirst(t, d, 3)
	whileStopped(func() { resetOffset(t, d, 23) })
	wantResets(t, d, "a reset that drops held events", d.Source+" 20-23")
	d.Unsubscribe("A-1")

	whileStopped(func() { steps.BreakTopic(t, d, "deleted", d.Source)() })
	steps.CommandSays(t, d, 0, "status", "LOST "+d.Source+" was deleted and made again")
	wantResets(t, d, "a new source", d.Source+" 0-0", d.Source+" 23-23")
	whileStopped(func() {})
	wantResets(t, d, "a restart")
}

func TestResetsOfTheSplitTopicAndTheCachesInputAreNoted(t *testing.T) {
	d := suite.Deploy(t)
	split, input := d.Group+"-split", d.Group+"-cache-input"
	r := d.Start("--split-partitions=1")
	steps.MustRun(t, d, "cache", "enable", "CH-1")
	publishToFirst(t, d, 1)
	steps.AwaitCommand(t, d, 0, "cache get CH-1 /p", "leaf")
	harness.Check(t, r.Stop(harness.Context(t)))

	var want []string
	for _, stage := range [][2]string{{d.Group + "-cache", input}, {d.Group, d.Source}, {d.Group + "-forward", split}} {
		group, topic := stage[0], stage[1]
		last := d.Read(topic)[0]
		committed, err := d.Cluster.Admin.FetchOffsets(harness.Context(t), group)
		harness.Check(t, err)
		record := &kgo.Record{Topic: topic, Partition: last.Partition, Key: last.Key, Headers: last.Headers, Value: last.Value}
		harness.Check(t, d.Client(kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(harness.Context(t), record).FirstErr())
		steps.CommitOffset(t, d, group, topic, record.Partition, record.Offset+1)
		want = append(want, fmt.Sprintf("%s %d-%d", topic, committed[topic][record.Partition].At, record.Offset+1))
	}
	r = d.Start("--split-partitions=1")
	slices.Sort(want)
	wantResets(t, d, "three resets", want...)

	harness.Check(t, r.Stop(harness.Context(t)))
	harness.Check(t, d.Cluster.DeleteTopics(harness.Context(t), split))
	d.Start("--split-partitions=2")
	wantResets(t, d, "a change of the split topic's partitions")
}

func TestAnEarlierReleasesCommitsAreNoReset(t *testing.T) {
	d := suite.Deploy(t)
	present, released := d.Binary, steps.ReleasedBinary(t, harness.LastRelease)
	start := func(binary string) *harness.Replica {
		d.Binary = binary
		defer func() { d.Binary = present }()
		return d.Start("--roles=forward,subscriptions")
	}
	forwardThenStop := func(r *harness.Replica) {
		publishToFirst(t, d, 3)
		d.Drain()
		harness.Check(t, r.Stop(harness.Context(t)))
	}
	// The old replica starts on a ledger with checkpoints, and commits beyond them.
	first, old := start(present), start(released)
	forwardThenStop(first)
	publishToFirst(t, d, 3)
	d.Drain()
	d.Binary = released
	steps.CommandSays(t, d, 0, "status -o json", `"losses":[]`)
	second := start(present)
	forwardThenStop(old)
	third := start(present)
	forwardThenStop(second)
	forwardThenStop(third)
	start(present)
	wantResets(t, d, "a rolling upgrade and a rolling restart")
}
