package limits

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// syncedDevice is a replica that caches CH-1, and forwards CH-2 to a healthy client.
type syncedDevice struct {
	*harness.Deployment
	t       *testing.T
	replica *harness.Replica
	large   *kgo.Client
	healthy []int
}

func deploySyncedDevice(t *testing.T) *syncedDevice {
	if _, err := os.Stat("/proc/self/status"); err != nil {
		t.Skip("peak memory is read from Linux's /proc")
	}
	d := &syncedDevice{Deployment: suite.Deploy(t, "A"), t: t}
	d.replica = d.Start("--common-topic=", "--compression=zstd")
	d.large = d.Client(kgo.ProducerBatchMaxBytes(32<<20), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	d.Subscribe("A-1", []string{"CH-2"})
	steps.SetDataSync(t, d.replica, "CH-1", true)
	return d
}

// send publishes an event of CH-1. It is compressed, so that a topic with the default limit takes it.
func (d *syncedDevice) send(edits ...string) {
	d.t.Helper()
	event := harness.Event("CH-1", 0, edits...)
	event.Topic = d.Source
	harness.Check(d.t, d.large.ProduceSync(harness.Context(d.t), event).FirstErr())
}

// await waits for a condition, while the healthy client must get its events and the replica must stay small.
func (d *syncedDevice) await(what string, done func() bool) {
	d.t.Helper()
	var peak int64
	harness.EventuallyTrue(d.t, what, func() bool {
		finished := done()
		d.healthy = append(d.healthy, len(d.healthy))
		d.Publish(harness.Event("CH-2", len(d.healthy)-1, harness.Change("/a")))
		var err error
		if peak, err = d.replica.PeakMemory(); err != nil || peak > 512e6 {
			d.t.Fatalf("before %s, the replica peaked at %d MB: %v", what, peak/1e6, err)
		}
		return finished
	})
	d.t.Logf("%s: the replica peaked at %d MB", what, peak/1e6)
	steps.WantIDs(d.t, "A", d.Await(d.Topic("A"), len(d.healthy)), d.healthy...)
}

func (d *syncedDevice) awaitEdits(outcome string, n float64) {
	d.t.Helper()
	d.await(fmt.Sprintf("%v edits are %s", n, outcome), func() bool { return d.Metrics().Sum(steps.CacheEdits, `outcome="`+outcome+`"`) == n })
}

func (d *syncedDevice) awaitCached(path, want string) {
	d.t.Helper()
	d.await(path+" is cached", func() bool {
		_, body, _ := d.replica.Get(harness.Context(d.t), steps.CachedPath("CH-1", path))
		return body == want
	})
}

// load watches the replica while the command runs.
func (d *syncedDevice) load(data string, flags ...string) {
	d.t.Helper()
	cmd := harness.CommandOf(harness.Context(d.t), d.Binary, append([]string{"cache", "load", "CH-1", "--brokers=" + strings.Join(d.Brokers, ",")}, flags...)...)
	cmd.Env, cmd.Stdin = append(cmd.Env, d.Settings()...), strings.NewReader(data)
	command, err := harness.StartProcess(cmd)
	harness.Check(d.t, err)
	defer command.Kill()
	d.await("the load is over", func() bool { return command.Alive() != nil })
	if err := command.Wait(harness.Context(d.t)); err != nil {
		d.t.Fatalf("%v: %s", err, command.Log())
	}
}

func listOfEntries(n int) string {
	entries := make([]string, n)
	for i := range entries {
		entries[i] = fmt.Sprintf(`{"id":%d}`, i)
	}
	return `{"entry":[` + strings.Join(entries, ",") + `]}`
}

func TestAnEditThatRepeatsALongPathIsSetAside(t *testing.T) {
	d := deploySyncedDevice(t)
	d.send(harness.Edit("merge", "/top="+strings.Repeat("x", 15_000), listOfEntries(60_000)), harness.Change("/after"))
	d.awaitEdits("set-aside", 1)
	letter := steps.Only(t, d.Read(d.DeadLetters()))
	if harness.Header(letter, "cmrelay-cause") != "uncached" || !strings.Contains(fmt.Sprintf("%s", letter.Headers), "limit of 4 MiB plus 32 times") {
		t.Errorf("the dead letter has the headers %q", letter.Headers)
	}
	steps.WantCached(t, d.replica, steps.CachedPath("CH-1", "/"), http.StatusOK, `{"after":{"leaf":1}}`)
}

func TestAnEventThatFitsNoTopicIsSetAside(t *testing.T) {
	d := deploySyncedDevice(t)
	d.large = d.Client(kgo.ProducerBatchMaxBytes(65<<20), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	d.send(harness.Edit("merge", "/large", `"`+strings.Repeat("x", 64<<20)+`"`))
	d.send(harness.Change("/after"))
	steps.AwaitCommand(t, d.Deployment, 0, "cache get CH-1 /after", "leaf")
	d.AwaitMetric(1, steps.CacheEdits, `outcome="set-aside"`)
	steps.Only(t, d.Read(d.DeadLetters()))
	steps.CommandSays(t, d.Deployment, 0, "dead-letters show 0", "uncached", d.Source+"/", "an event of CH-1 does not fit the limit of 64 MiB")
}

func TestALargeEventIsCachedInLittleMemory(t *testing.T) {
	d := deploySyncedDevice(t)
	d.send(harness.Edit("merge", "/top", listOfEntries(500_000)), harness.Change("/top/entry=499999"))
	d.awaitEdits("applied", 2)
	d.awaitCached("/top/entry=499999", `{"entry":[{"id":499999,"leaf":1}]}`)
}

func TestTheLargestLoadIsCachedInLittleMemory(t *testing.T) {
	d := deploySyncedDevice(t)
	d.load(harness.Device(66_000))
	d.awaitCached("/site/cell=9999/pci", `{"lab:pci":423}`)
}

func TestEventsGoOnTopOfALoadInLittleMemory(t *testing.T) {
	d := deploySyncedDevice(t)
	const events = 600
	unused := harness.Edit("read", "/a", `"`+strings.Repeat("x", 900_000)+`"`)
	for i := range events {
		d.send(unused, harness.Edit("merge", "/a", fmt.Sprintf(`{"last":%d}`, i)))
		if sent := i + 1; sent%50 == 0 { // A backlog is another test's subject.
			d.awaitEdits("applied", float64(2*sent))
		}
	}
	d.load(`{"a":{"loaded":1}}`, "--since=1h")
	d.awaitCached("/", fmt.Sprintf(`{"a":{"loaded":1,"last":%d}}`, events-1))
}

func TestDataSyncIsSwitchedForThousandsOfDevices(t *testing.T) {
	d := suite.Deploy(t)
	r := d.Start()
	handles := steps.Numbered("CH-", 2000)
	want := func(code int, output func(harness.Result) string, format string, args ...string) harness.Result {
		t.Helper()
		result := d.Run("", slices.Concat([]string{"cache"}, args, handles)...)
		named := 0
		for _, handle := range handles {
			named += strings.Count(output(result), fmt.Sprintf(format, handle))
		}
		if result.Code != code || named != len(handles) {
			t.Fatalf("cache %s exits with %d and names %d cm-handles: %.300s", args, result.Code, named, result.Stderr)
		}
		return result
	}
	stdout, stderr := func(r harness.Result) string { return r.Stdout }, func(r harness.Result) string { return r.Stderr }
	last := handles[len(handles)-1]

	want(0, stdout, "enabled for %s\n", "enable")
	d.Publish(harness.Event(last, 1, harness.Change("/a")))
	steps.AwaitPage(t, r, steps.CachedPath(last, "/"), http.StatusOK, `{"a":{"leaf":1}}`)

	// A wrong id doesn't keep the others from being switched.
	harness.Check(t, steps.ResultSays(want(2, stdout, "disabled for %s\n", "disable", "*"), 2, `"*" is not valid`, "1 of 2001"))
	steps.CommandSays(t, d, 3, "cache get "+last, "data sync is off")

	harness.Check(t, r.Stop(harness.Context(t)))
	want(4, stderr, "%s: the change was sent", "enable", "--timeout=3s")
}
