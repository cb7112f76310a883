package onap

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// forwardingNCMP stands in for NCMP's CmAvcEventConsumer without exactly-once. It applies a batch's edits to its cache,
// and only then forwards the batch. An edit that doesn't fit throws, and the batch is skipped.
type forwardingNCMP struct {
	t *testing.T
	d *harness.Deployment
	// cached has the nodes of the one device with data sync on. It outlasts a restart, as NCMP's database does.
	cached map[string]bool
}

const syncedDevice = "CH-0"

var editPattern = regexp.MustCompile(`"operation":"(\w+)","target":"([^"]+)"`)

func (n *forwardingNCMP) applies(event *kgo.Record) bool {
	if harness.Header(event, "ce_source") != "ONAP-DMI-PLUGIN" || string(event.Key) != syncedDevice {
		return true
	}
	edit := editPattern.FindStringSubmatch(string(event.Value))
	operation, target := edit[1], edit[2]
	fits := n.cached[target] != (operation == "create")
	if fits {
		n.cached[target] = operation != "delete"
	}
	return fits
}

// forward runs NCMP in a group until it has read the whole source, and returns what stops it.
func (n *forwardingNCMP) forward(group, output string) (stop func()) {
	client := n.d.Client(kgo.ClientID("ncmp"), kgo.ConsumerGroup(group), kgo.ConsumeTopics(n.d.Source),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()), kgo.DisableAutoCommit(), kgo.FetchMaxWait(50*time.Millisecond))
	for n.lags(group) {
		ctx, cancel := context.WithTimeout(n.t.Context(), time.Minute)
		fetches := client.PollFetches(ctx)
		cancel()
		harness.Check(n.t, fetches.Err())
		batch := fetches.Records()
		if !slices.ContainsFunc(batch, func(event *kgo.Record) bool { return !n.applies(event) }) {
			for _, event := range batch {
				n.d.Publish(&kgo.Record{Topic: output, Key: event.Key, Headers: event.Headers, Value: event.Value})
			}
		}
		harness.Check(n.t, client.CommitRecords(harness.Context(n.t), batch...))
	}
	return client.Close
}

func (n *forwardingNCMP) lags(group string) bool {
	lag, err := n.d.Cluster.Lag(harness.Context(n.t), group, n.d.Source)
	harness.Check(n.t, err)
	return lag > 0
}

// publish writes five events as one batch: an edit of the cached device, and four of other devices.
func (n *forwardingNCMP) publish(first int, operation, target string) {
	var events []*kgo.Record
	for i := range 5 {
		event := harness.Event(fmt.Sprint("CH-", i), first+i, harness.Edit(operation, target, `"{}"`))
		event.Headers = slices.DeleteFunc(event.Headers, func(h kgo.RecordHeader) bool { return h.Key == "ce_source" })
		event.Topic, event.Headers = n.d.Source, append(event.Headers, harness.Headers("ce_source", "ONAP-DMI-PLUGIN")...)
		events = append(events, event)
	}
	producer := n.d.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(time.Second))
	harness.Check(n.t, producer.ProduceSync(harness.Context(n.t), events...).FirstErr())
}

// beforeTheTakeover leaves NCMP stopped, after it has forwarded the events 0 to 4 in the deployment's group.
func beforeTheTakeover(t *testing.T) (*harness.Deployment, *forwardingNCMP) {
	t.Helper()
	d := suite.Deploy(t)
	ncmp := &forwardingNCMP{t, d, map[string]bool{}}
	steps.CommitOffset(t, d, d.Group, d.Source, 0, 0)
	ncmp.publish(0, "create", "site/cell=1")
	ncmp.forward(d.Group, d.Common)()
	return d, ncmp
}

// copyOffsets runs the manual's commands on Apache Kafka. The embedded broker has no tools, so there it does as they do.
func copyOffsets(t *testing.T, d *harness.Deployment) {
	t.Helper()
	if !harness.Real() {
		offsets, err := d.Cluster.Admin.FetchOffsets(harness.Context(t), d.Group)
		harness.Check(t, err)
		harness.Check(t, d.Cluster.Admin.CommitAllOffsets(harness.Context(t), d.Group+"-ncmp", offsets.Offsets()))
		return
	}
	page := steps.RepositoryFile(t, "docs/migration.md")
	commands := regexp.MustCompile("(?s)```sh\\s+(kafka-consumer-groups.sh.*?)```").FindStringSubmatch(page)[1]
	tool, err := harness.Java(t.Context(), append(harness.QuickJVM(), "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand")...)
	harness.Check(t, err)
	script := strings.NewReplacer("kafka-consumer-groups.sh", `"$@"`, "kafka:9092", d.Brokers[0], "ncmp-group", d.Group,
		"offsets.csv", filepath.Join(t.TempDir(), "offsets.csv")).Replace(commands)
	shell := exec.CommandContext(t.Context(), "sh", append([]string{"-ec", script, "sh"}, tool.Args...)...)
	shell.Env = tool.Env
	t.Log(steps.RunTool(t, shell, ""))
}

func TestTheTakeoverAndTheWayBackLoseNoEvent(t *testing.T) {
	d, ncmp := beforeTheTakeover(t)
	own, unused := d.Group+"-ncmp", d.Prefix+"unused"
	d.CreateTopics(1, unused)
	ncmp.publish(5, "create", "site/cell=2")
	steps.CommandSays(t, d, 0, "doctor", "warning way back NCMP has no offsets in "+own)
	steps.CommitOffset(t, d, own, d.Source, 0, 3)
	steps.CommandSays(t, d, 0, "doctor", "warning way back the offsets of "+own+" are not those of "+d.Group)
	copyOffsets(t, d)
	steps.CommandSays(t, d, 0, "doctor", "ok way back NCMP is stopped, and may start: it would forward 0 events again")
	stopNCMP := ncmp.forward(own, unused)
	r := d.Start()
	d.Drain()
	steps.CommandSays(t, d, 0, "doctor", "ok way back NCMP reads "+d.Source+" in "+own, "ok losses")
	stopNCMP()

	// An operator who stops cmrelay too early is told so.
	harness.Check(t, r.Stop(harness.Context(t)))
	ncmp.publish(10, "create", "site/cell=3")
	ncmp.forward(own, unused)()
	steps.CommandSays(t, d, 0, "doctor", "warning way back NCMP is stopped, and has read 5 events that cmrelay has not forwarded")
	r = d.Start()
	d.Drain()

	// So is one whose client is suspended, although the group has no lag.
	d.AddClients("A")
	d.Subscribe("A-1", []string{"*"})
	mend := steps.BreakTopic(t, d, "deleted", d.Topic("A"))
	ncmp.publish(15, "create", "site/cell=4")
	d.Drain()
	steps.CommandSays(t, d, 1, "doctor", "fault way back NCMP must not start: going back loses the events that are held for A")
	mend()
	d.DrainHeld()
	if got := slices.Sorted(slices.Values(harness.IDs(d.Read(d.Topic("A"))))); !slices.Equal(got, steps.IDRange(15, 20)) {
		t.Errorf("the client has the events %v, want the five that were held", got)
	}
	steps.CommandSays(t, d, 0, "doctor", "ok way back NCMP is stopped, and may start: it would forward 5 events again")
	harness.Check(t, r.Stop(harness.Context(t)))
	ncmp.publish(20, "patch", "site/cell=2")
	ncmp.forward(own, d.Common)()
	got := slices.Sorted(slices.Values(harness.IDs(d.Read(d.Common))))
	if want := slices.Sorted(slices.Values(append(steps.IDRange(0, 25), steps.IDRange(15, 20)...))); !slices.Equal(got, want) {
		t.Fatalf("the common topic has the events %v, want %v", got, want)
	}

	// A second takeover starts where NCMP has got to, so cmrelay's own clients miss what NCMP forwarded.
	steps.CommitOffset(t, d, d.Group, d.Source, 0, 25)
	d.Start()
	steps.CommandSays(t, d, 0, "status", "LOST a reset of the group's offsets skipped events: offsets 20 to 24 of "+d.Source+"/0 (noticed at")

	ncmp.publish(25, "patch", "site/cell=2")
	d.Drain()
	steps.DeleteBefore(t, d, d.Source, 0, 27)
	steps.CommandSays(t, d, 0, "doctor", "warning way back in 1 partition of "+d.Source+", the offset of "+own+" is missing or expired")
}

func TestAnNCMPWhoseCacheStoodStillLosesEvents(t *testing.T) {
	d, ncmp := beforeTheTakeover(t)
	r := d.Start()
	ncmp.publish(5, "create", "site/cell=2")
	d.Drain()
	harness.Check(t, r.Stop(harness.Context(t)))
	ncmp.publish(10, "patch", "site/cell=2")
	ncmp.forward(d.Group, d.Common)()
	if got := slices.Sorted(slices.Values(harness.IDs(d.Read(d.Common)))); !slices.Equal(got, steps.IDRange(0, 10)) {
		t.Errorf("the common topic has the events %v, want none of the last five", got)
	}
}
