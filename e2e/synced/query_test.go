package synced

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/preload"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// capturedSite is the device of which NCMP's answers were captured.
const capturedSite = `{"ran:site":{"owner":"w","cell":[{"pci":18,"code":"5"},{"pci":17,"code":"4","radio":{"power":3}}]}}`

// queryAnswers runs a query that has to succeed, and gives a sorted line for each node.
func queryAnswers(t *testing.T, d *harness.Deployment, args ...string) (lines []string, warnings string) {
	t.Helper()
	result := d.Run("", append([]string{"query", "-o", "json"}, args...)...)
	var answers []struct {
		CMHandle, AlternateID, Target string
		Value                         json.RawMessage
	}
	if err := json.Unmarshal([]byte(result.Stdout), &answers); err != nil || result.Code != 0 {
		t.Fatalf("%q gives %d, %v: %.500s%s", args, result.Code, err, result.Stdout, result.Stderr)
	}
	for _, one := range answers {
		lines = append(lines, fmt.Sprintf("%s %s %s %s", one.CMHandle, one.AlternateID, one.Target, one.Value))
	}
	slices.Sort(lines)
	return lines, result.Stderr
}

func TestAQueryOfTwoReplicas(t *testing.T) {
	d := suite.Deploy(t)
	d.CreateTopics(1, d.Lifecycle)
	d.Flags = append(d.Flags, "--list-keys=cell=code")
	replicas := []*harness.Replica{d.Start(), d.Start()}
	d.Publish(harness.LifecycleEvent(d.Lifecycle, "create", "ch-1", "/S=W/M=1"), harness.LifecycleEvent(d.Lifecycle, "create", "ch-2", "/S=W/M=2"))
	harness.Eventually(t, func() error {
		return steps.ResultSays(d.Run("", "device", "list"), 0, "/S=W/M=1", "/S=W/M=2")
	})

	// These ids are so long that a partition's don't fit one request, and the large device leaves no room for the next.
	var many []string
	for i := range 320 {
		many = append(many, fmt.Sprintf("d%0999d", i))
	}
	large := `{"note":"` + strings.Repeat("é€", 500_000) + `"}`
	harness.Check(t, preload.Devices(t.Context(), d.Brokers, d.Group, append(many, "ch-1", "ch-2"), []byte(capturedSite)))
	steps.LoadDevice(t, d, "big", `{"ran:site":{"cell":[{"code":"4","radio":`+large+`}]}}`)
	steps.SetDataSync(t, replicas[0], "new", true)
	d.Publish(harness.Event("new", 1, harness.Edit("merge", "/ran:site/cell=4/radio", `{"power":9}`)), harness.Event("ch-2", 2, harness.Edit("merge", "/site/[", "1")))
	steps.DrainCache(t, d)
	harness.EventuallyTrue(t, "both replicas own trees", func() bool {
		var counts []float64
		for _, r := range replicas {
			metrics, err := r.Metrics(t.Context())
			harness.Check(t, err)
			counts = append(counts, metrics.Sum("cmrelay_cache_devices"))
		}
		return slices.Min(counts) > 0 && counts[0]+counts[1] == float64(len(many)+4)
	})

	const radio = ` /ran:site/cell=4/radio {"radio":`
	want := []string{"big " + radio + large + "}", "ch-1 /S=W/M=1" + radio + `{"power":3}}`, "ch-2 /S=W/M=2" + radio + `{"power":3}}`}
	for _, handle := range many {
		want = append(want, handle+" "+radio+`{"power":3}}`)
	}
	want = append(want, "new "+radio+`{"power":9}}`)
	got, warnings := queryAnswers(t, d, "//radio")
	if !slices.Equal(got, want) {
		t.Errorf("the %d answers are %.100q", len(got), got)
	}
	if !strings.Contains(warnings, "new is unloaded") || !strings.Contains(warnings, "ch-2 is stale") || strings.Count(warnings, "\n") != 2 {
		t.Errorf("the warnings are %q", warnings)
	}
	if got, _ := queryAnswers(t, d, "--target=/S=W", "--target=ch-1", "//cell[pci < 18 and radio/power = 3]/radio"); !slices.Equal(got, want[1:3]) {
		t.Errorf("a region's answers are %q", got)
	}
	for filter, want := range map[string][]string{"/S=W/M/site/cell[pci<18]/radio": want[1:3], "/S=W/M=2//radio": want[2:3], "/S=E//radio": nil} {
		if got, _ := queryAnswers(t, d, "-t", "ch-1", "-t", "ch-2", "-t", "new", filter); !slices.Equal(got, want) {
			t.Errorf("the path in the network %s gives %q", filter, got)
		}
	}
	steps.CommandSays(t, d, 0, "query -t ch-1 -o json /S=W/M=1", `"target":"/","value":{"ran:site":`)
	steps.CommandSays(t, d, 0, "query -t ch-1 -t big //radio", "CM-HANDLE ALTERNATE ID TARGET VALUE", want[1], `big - /ran:site/cell=4/radio {"radio":{"note":"é€`, "...")
	steps.CommandSays(t, d, 0, "query -t ch-1 -o json //nothing", "[]")
	steps.CommandSays(t, d, 2, "query //cell[", "character 8")
	steps.CommandSays(t, d, 3, "query -t /S=E //cell", "takes no device")

	for _, r := range replicas { // One of them has to ask the other.
		checkNCMPQueries(t, r)
	}
	checkAQueryEndsEarly(t, d)

	replicas[1].Freeze()
	defer replicas[1].Thaw()
	result := steps.CommandSays(t, d, 4, "query -o json //power", "the answer is not whole", "no replica has answered")
	if json.Valid([]byte(result.Stdout)) {
		t.Errorf("half of an answer looks whole: %.200s", result.Stdout)
	}
}

func checkNCMPQueries(t *testing.T, r *harness.Replica) {
	compared := 0
	for line := range strings.Lines(steps.RepositoryFile(t, "internal/onap/ncmp/ncmptest/testdata/rest.jsonl")) {
		var captured struct {
			Request string
			Body    any
		}
		if harness.Check(t, json.Unmarshal([]byte(line), &captured)); !strings.Contains(captured.Request, "/query?") {
			continue
		}
		var got any
		status, body, err := r.Get(t.Context(), strings.TrimPrefix(captured.Request, "GET "))
		if compared++; err != nil || status != http.StatusOK || json.Unmarshal([]byte(body), &got) != nil || !reflect.DeepEqual(got, captured.Body) {
			t.Errorf("%s gives %d %s, %v", captured.Request, status, body, err)
		}
	}
	if compared == 0 {
		t.Error("no query was captured")
	}
	route := func(handle, cpsPath string) string {
		return "/ncmp/v1/ch/" + url.PathEscape(handle) + "/data/ds/ncmp-datastore:operational/query?cps-path=" + url.QueryEscape(cpsPath)
	}
	steps.WantCached(t, r, route("/S=W/M=1", "//radio/ancestor::site"), http.StatusOK, `[{"anchorName":"ch-1","childDataNodes":[],"dataspace":"NFP-Operational","leaves":{"owner":"w"},"xpath":"/site"}]`)
	steps.WantCached(t, r, route("ch-1", "//cell/@pci"), http.StatusOK, `[{"pci":17},{"pci":18}]`)
	steps.WantCached(t, r, route("ch-1", "//nothing"), http.StatusOK, "[]")
	steps.WantCached(t, r, route("ch-1", "//cell["), http.StatusBadRequest, `{"status":"400 BAD_REQUEST","message":"Error while parsing cpsPath expression"`)
	steps.WantCached(t, r, strings.Replace(route("ch-1", "//cell"), "operational", "running", 1), http.StatusBadRequest, `{"status":"400 BAD_REQUEST"`)
	steps.WantCached(t, r, route("ch-9", "//cell"), http.StatusNotFound, `{"status":"404 NOT_FOUND"`)
}

// checkAQueryEndsEarly counts the requests, since an owner does no more than those ask. The whole query takes eight or more.
func checkAQueryEndsEarly(t *testing.T, d *harness.Deployment) {
	requests := func() int {
		ids := map[string]bool{}
		for _, record := range d.Read(d.Group + "-cache-reads") {
			var request struct{ Data struct{ ID, Filter string } }
			if harness.Check(t, json.Unmarshal(record.Value, &request)); request.Data.Filter == "//cell/*" {
				ids[request.Data.ID] = true
			}
		}
		return len(ids)
	}
	if got, _ := queryAnswers(t, d, "--limit=3", "//cell/*"); len(got) != 3 || requests() > 3 {
		t.Errorf("a limit of 3 gives %d answers, with %d requests", len(got), requests())
	}

	// The command can't get far while nobody reads its output.
	before, cmd := requests(), harness.CommandOf(t.Context(), d.Binary, "query", "-o", "json", "//cell/*")
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = append(cmd.Env, d.Settings()...), &stderr
	stdout, err := cmd.StdoutPipe()
	harness.Check(t, err)
	harness.Check(t, cmd.Start())
	_, err = stdout.Read(make([]byte, 1))
	harness.Check(t, err)
	harness.Check(t, cmd.Process.Signal(os.Interrupt))
	rest, _ := io.ReadAll(stdout)
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 1 || json.Valid(append([]byte("["), rest...)) || !strings.Contains(stderr.String(), "interrupted") || requests()-before >= 8 {
		t.Errorf("Ctrl-C gives %v after %d requests: %s", cmd.ProcessState, requests()-before, &stderr)
	}
}
