package limits

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// limit is one that the manual states. Its input has a size, which is tried at the limit and one past it.
type limit struct {
	most    int
	refusal string
	input   func(size int) string
}

// repeat writes a text so many times, each with its own number for "#".
func repeat(n int, text string) string {
	var all strings.Builder
	for i := range n {
		all.WriteString(strings.ReplaceAll(text, "#", strconv.Itoa(i)))
	}
	return all.String()
}

func xs(n int) string { return strings.Repeat("x", n) }

// padded adds white space up to a size.
func padded(text string, size int) string { return text + strings.Repeat(" ", size-len(text)) }

func fileOf(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input")
	harness.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// wantCommand runs a command, which must stay within 512 MB. It must succeed, or with a refusal say that and exit with 2.
func wantCommand(t *testing.T, d *harness.Deployment, refusal string, args ...string) {
	t.Helper()
	cmd := harness.CommandOf(harness.Context(t), d.Binary, args...)
	cmd.Env = append(cmd.Env, d.Settings()...)
	command, err := harness.StartProcess(cmd)
	harness.Check(t, err)
	defer command.Kill()
	var peak int64
	harness.EventuallyTrue(t, "the command has ended", func() bool {
		now, _ := command.PeakMemory() // That of a process that has ended can't be read.
		peak = max(peak, now)
		return command.Alive() != nil
	})
	state, code := cmd.ProcessState, 0
	t.Logf("%s %q: %.1f s of CPU, %d MB", args[:2], refusal, (state.UserTime() + state.SystemTime()).Seconds(), peak/1e6)
	if refusal != "" {
		code = 2
	}
	if state.ExitCode() != code || !strings.Contains(command.Log(), refusal) || peak > 512e6 {
		t.Errorf("want %q; got exit code %d at %d MB: %.300s", refusal, state.ExitCode(), peak/1e6, command.Log())
	}
}

// tryFiles gives a command each limit's input as its last argument.
func tryFiles(t *testing.T, d *harness.Deployment, command string, limits ...limit) {
	t.Helper()
	for _, l := range limits {
		wantCommand(t, d, "", append(strings.Fields(command), fileOf(t, l.input(l.most)))...)
		wantCommand(t, d, l.refusal, append(strings.Fields(command), fileOf(t, l.input(l.most+1)))...)
	}
}

func module(body string) string { return "module a { prefix a; " + body + " }" }

func TestTheLimitsOfModules(t *testing.T) {
	d := suite.Deploy(t)
	const leaf = "leaf l# { type string; }\n"
	chain := func(n int, link, end string) string {
		var text string
		for i := range n - 1 {
			text += fmt.Sprintf(link, i, i+1)
		}
		return text + fmt.Sprintf(end, n-1)
	}
	tryFiles(t, d, "schema add",
		limit{1_000_000, "1000000 nodes", func(n int) string {
			return module("grouping g {" + repeat(999, leaf) + "}" + repeat(n/1000, "container c# { uses g; }") + repeat(n%1000, leaf))
		}},
		limit{1_000_000, "statements that shape the tree", func(n int) string { return module("grouping g {" + strings.Repeat("anydata a;", n-3) + "}") }},
		limit{8191, "or 32 MiB", func(n int) string { return module("typedef t {" + strings.Repeat("pattern "+xs(4096)+";", n) + "}") }},
		limit{100_000, "100000 groupings", func(n int) string { return module(repeat(n, "identity i#;")) }},
		limit{128, "nested deeper", func(n int) string {
			return module(strings.Repeat("container c {", n-1) + repeat(1, leaf) + strings.Repeat("}", n-1))
		}},
		limit{128, "chain", func(n int) string { return module(chain(n, "grouping g%d { uses g%d; }", "grouping g%d; uses g0;")) }},
		limit{128, "chain", func(n int) string {
			return chain(n, "module m%d { prefix p; import m%d { prefix q; } }", "module m%d { prefix p; }")
		}},
		limit{5000, "5000 modules", func(n int) string { return repeat(n, "module m# { prefix p; }") }},
		limit{64 << 20, "64 MiB", func(n int) string { return padded(module(""), n) }},
	)
	large := func(name string) string { return fileOf(t, padded("module "+name+" { prefix p; }", 64<<20)) }
	both := []string{"schema", "add", large("a"), large("b")}
	wantCommand(t, d, "", both...)
	wantCommand(t, d, "128 MiB", append(both, fileOf(t, " "))...)
	wantCommand(t, d, "", "schema", "add", fileOf(t, module(repeat(255_000, leaf))))
	wantCommand(t, d, "8 MiB", "schema", "add", fileOf(t, module(repeat(499_000, leaf))))
	wantCommand(t, d, "statements", "schema", "add", fileOf(t, module(repeat(900_000, leaf))))
	wantCommand(t, d, "", "schema", "add", fileOf(t, module("")), "--tag="+xs(255))
	wantCommand(t, d, "255 bytes", "schema", "add", fileOf(t, module("")), "--tag="+xs(256))
}

func nested(levels int) string {
	return strings.Repeat(`{"a":`, levels-1) + "1" + strings.Repeat("}", levels-1)
}

func TestTheLimitsOfLoadsAndFiles(t *testing.T) {
	d := suite.Deploy(t, "A")
	r := d.Start()
	steps.SetDataSync(t, r, "CH-1", true)
	tryFiles(t, d, "cache load CH-1 -f",
		limit{256, "256 levels", nested},
		limit{10_000, "limit of 10000", func(n int) string { return "{" + repeat(n-1, `"a#":0,`) + `"b":0}` }},
		limit{4095, "4 MiB", func(kib int) string { return `{"a":"` + xs(kib<<10) + `"}` }},
		limit{15, "16 KiB", func(kib int) string { return `{"` + xs(kib<<10) + `":{}}` }},
		limit{100_000, "name their module", func(n int) string { return "{" + repeat(n, `"m:a#":{},`) + `"b":0}` }},
		limit{4 << 20, "JSON values", func(n int) string {
			list := func(n int) string { return `{"l":[` + strings.Repeat("0,", n-3) + "0]}" }
			return `{"a":` + list(n/3) + `,"b":` + list(n/3) + `,"c":` + list(n-1-n/3*2) + "}"
		}},
		limit{64 << 20, "larger than the limit", func(n int) string { return padded(`{"a":1}`, n) }},
	)
	steps.WantModestMemory(t, r)

	for i, l := range []limit{
		{16 << 10, "16384 bytes", func(n int) string { return "/t=" + strings.Repeat("%41", 1000) + xs(n-3003) }},
		{128, "128 steps", func(n int) string { return strings.Repeat("/s", n) }},
		{16, "16 keys", func(n int) string { return "/l" + repeat(n, "[k#=1]") }},
	} {
		d.Publish(harness.Event("CH-1", i, harness.Edit("merge", l.input(l.most+1), "1"), harness.Edit("merge", l.input(l.most), "{}")))
		steps.AwaitCommand(t, d, 0, "dead-letters list -o json", l.refusal)
		steps.AwaitCommand(t, d, 0, "cache get CH-1 "+l.input(l.most))
	}

	for size, want := range map[int]int{1 << 20: http.StatusOK, 1<<20 + 1: http.StatusRequestEntityTooLarge} {
		answer, err := http.PostForm("http://"+r.Address+"/explain", url.Values{"handle": {"CH-1"}, "event": {padded("{", size-1) + "}"}})
		harness.Check(t, err)
		if harness.Check(t, answer.Body.Close()); answer.StatusCode != want {
			t.Errorf("an event of %d bytes is explained with %s", size, answer.Status)
		}
	}

	tryFiles(t, d, "subscription create -f",
		limit{32 << 20, "larger than the limit", func(n int) string { return padded(harness.CreateBody("A-1", []string{"CH-2"}), n) }},
		limit{750_000, "lines and commas", func(n int) string {
			return "subscriptionId: A-2\npredicates:\n- targetFilter: [CH-2]" + strings.Repeat("\n", n-2)
		}},
	)
	tryFiles(t, d, "subscription create A-3 --targets-from", limit{750_000, "750000 lines", func(n int) string { return strings.Repeat("a\n", n) }})
	wantCommand(t, d, "ids on a line", "subscription", "create", "A-4", "--targets-from", fileOf(t, strings.Repeat("a,", 16<<20)))
	tryFiles(t, d, "device import -f", limit{63, "the limit is", func(kib int) string { return "cm-handle,note\nCH-3," + xs(kib<<10) }})
	huge := fileOf(t, "")
	harness.Check(t, os.Truncate(huge, 512<<20+1))
	wantCommand(t, d, "larger than the limit", "device", "import", "-f", huge)
	tryFiles(t, d, "subscription list --config", limit{1 << 20, "larger than the limit", func(n int) string { return padded("concurrency: 1", n) }})
}

func TestTheLimitsOfRequests(t *testing.T) {
	d := suite.Deploy(t, "A")
	steps.LimitRecords(t, d, d.Requests, "8388608")
	steps.LimitRecords(t, d, d.Responses, "8388608")
	r := d.Start()
	producer, replies := d.Client(kgo.ProducerBatchMaxBytes(65<<20), kgo.ProducerBatchCompression(kgo.ZstdCompression())), 0
	ask := func(body, refusal string) {
		t.Helper()
		harness.Check(t, producer.ProduceSync(harness.Context(t), d.Request(harness.CreateType, body)).FirstErr())
		replies++
		reply, err := harness.ParseReply(d.Await(d.Responses, replies)[replies-1])
		if harness.Check(t, err); (reply.Reason == "too-large") != (refusal != "") || (reply.Reason == "") != (refusal == "") || !strings.Contains(reply.Detail, refusal) {
			t.Errorf("%.80s: want %q, got %s: %.300s", body, refusal, reply.Reason, reply.Detail)
		}
	}
	create := func(targets []string, filters ...string) string {
		return harness.CreateBody(fmt.Sprint("A-", replies), targets, filters...)
	}
	one := []string{"CH-1"}
	for _, l := range []limit{
		{255, "255", func(n int) string { return harness.CreateBody("A-"+xs(n-2), one) }},
		{1024, "1024", func(n int) string { return create([]string{xs(n)}) }},
		{4096, "4096", func(n int) string { return create(one, "/"+xs(n-1)) }},
		{128, "128 steps", func(n int) string { return create(one, strings.Repeat("/a", n)) }},
		{16, "16 keys", func(n int) string { return create(one, "/a"+repeat(n, "[k#=1]")) }},
		{10_000, "10000", func(n int) string { return create(one, steps.Numbered("/p/c", n)...) }},
		{7 << 20, "7340032", func(n int) string { return padded(create(one), n) }},
	} {
		ask(l.input(l.most), "")
		ask(l.input(l.most+1), l.refusal)
	}
	ask(create(steps.Numbered("", 500_001)), "500000")
	ask(`{"data":{"predicates":[{"targetFilter":[`+strings.Repeat(`"a",`, 15e6)+`"a"]}],"subscriptionId":"A-last"}}`, "7340032")
	steps.WantModestMemory(t, r)
}

func TestTheLimitsOfEvents(t *testing.T) {
	d := steps.DeployForLargeEvents(t, &suite)
	d.AddClients("A")
	const envelopeLevels = 7
	// Each body has one edit for the client, and the rest is cut.
	with := func(edits string) string { return harness.Body(harness.Change("/p"), edits) }
	values := func(text string) int {
		return 1 + strings.Count(text, ",") + strings.Count(text, "{") + strings.Count(text, "[")
	}
	limits := []limit{
		{256, "256 levels", func(n int) string { return with(harness.Edit("merge", "/q", nested(n-envelopeLevels))) }},
		{100_000, "100000 edits", func(n int) string { return with(strings.Repeat(harness.Change("/q")+",", n-2) + harness.Change("/q")) }},
		{4 << 20, "JSON values", func(n int) string {
			list := func(n int) string { return with(harness.Edit("merge", "/q", "["+strings.Repeat("0,", n)+"0]")) }
			return list(n - values(list(0)))
		}},
		{64 << 20, "64 MiB", func(n int) string {
			return with(steps.Padding(n - len(with(steps.Padding(0)))))
		}},
	}
	producer := d.Client(kgo.DefaultProduceTopic(d.Source), kgo.ProducerBatchMaxBytes(65<<20), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	for i, l := range limits {
		r := d.Start() // A new one has none of the last limit's garbage.
		if i == 0 {
			d.Subscribe("A-1", []string{"CH-1"}, "/p")
		}
		for past := range 2 {
			event := harness.Event("CH-1", 2*i+past)
			event.Value = []byte(l.input(l.most + past))
			harness.Check(t, producer.ProduceSync(harness.Context(t), event).FirstErr())
			d.Drain()
		}
		steps.WantModestMemory(t, r)
		harness.Check(t, r.Stop(harness.Context(t)))
	}
	steps.WantIDs(t, "A", d.Read(d.Topic("A")), 0, 2, 4, 6)
	letters := steps.MustRun(t, d, "dead-letters", "list", "-o", "json")
	for _, l := range limits {
		if !strings.Contains(letters, l.refusal) {
			t.Errorf("no dead letter says %q: %.2000s", l.refusal, letters)
		}
	}
}
