package onap

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
	"github.com/cmrelay/cmrelay/internal/onap/ncmp/ncmptest"
)

const (
	ncmpReads = "cmrelay_ncmp_reads_total"
	ncmpLoads = "cmrelay_ncmp_loads_total"
	// firstFDN is the alternate id of ch-1 in the captured answers.
	firstFDN = "/SubNetwork=Europe/SubNetwork=West/MeContext=node1/ManagedElement=1"
)

func awaitAsked(t *testing.T, server *ncmptest.Server, request string, times int) {
	t.Helper()
	harness.EventuallyTrue(t, fmt.Sprint(times, " times ", request), func() bool { return server.Asked(request) >= times })
}

func awaitSyncState(t *testing.T, r *harness.Replica, id string, on bool, state string) {
	t.Helper()
	want := fmt.Sprintf(`{"state":{"cmHandleState":"READY","dataSyncEnabled":%t,"dataSyncState":{"operational":{"syncState":%q}}}}`, on, state)
	harness.Eventually(t, func() error {
		if status, body, err := r.Get(harness.Context(t), "/ncmp/v1/ch/"+url.PathEscape(id)+"/state"); status != http.StatusOK || body != want {
			return fmt.Errorf("the state is %d %s, %w; want %s", status, body, err, want)
		}
		return nil
	})
}

func TestTheInventoryAndSchemasFollowNCMP(t *testing.T) {
	d := suite.Deploy(t, "A")
	server := steps.WithNCMP(t, d)
	d.Env = append(d.Env, "CMRELAY_NCMP_SYNC_INTERVAL=200ms", "CMRELAY_PLUGIN="+ncmptest.Plugin, "CMRELAY_LOG_LEVEL=debug")
	whole := strings.NewReplacer(`"r2"`, `"private value"`, `"moduleSetTag":""`, `"moduleSetTag":"own"`).Replace(server.Captured(ncmptest.Search))
	server.On(ncmptest.Search, ncmptest.OK(whole))
	// An operator adds a schema while NCMP's for the same tag is on its way.
	added := make(chan struct{})
	server.On(ncmptest.Device("ch-3"), ncmptest.OK(`{"moduleSetTag":"own","state":{"cmHandleState":"READY"}}`))
	server.On(ncmptest.Modules("ch-3"), func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-added:
			ncmptest.OK(server.Captured(ncmptest.Modules("ch-1")))(w, r)
		case <-r.Context().Done():
		}
	})
	r := d.Start()
	awaitAsked(t, server, ncmptest.Modules("ch-3"), 1)
	module := filepath.Join(t.TempDir(), "own.yang")
	harness.Check(t, os.WriteFile(module, []byte("module own { namespace u; prefix o; container mine; }"), 0o600))
	steps.CommandSays(t, d, 0, "schema add --tag own "+module)
	close(added)
	steps.AwaitCommand(t, d, 0, "schema show t1", "lab-ran")
	steps.CommandSays(t, d, 0, "schema show own", "mine")

	steps.AwaitCommand(t, d, 0, "status", "NCMP last whole read at", "devices: 3")
	steps.CommandSays(t, d, 0, "doctor", "ok ncmp "+server.URL+" answers", "ok ncmp reads last whole read")
	d.Subscribe("A-1", []string{"/SubNetwork=Europe/SubNetwork=East", "@site=w"})
	publish := func(first int) {
		for i, handle := range []string{"ch-1", "ch-2", "ch-3"} {
			d.Publish(harness.Event(handle, first+i, harness.Edit("merge", "/site", `{"owner":"x"}`)))
			d.Drain()
		}
	}
	publish(1)

	// Neither half an answer nor none at all changes the inventory, or holds up an event.
	server.On(ncmptest.Search, ncmptest.CutAfter(whole[:strings.Index(whole, `,{"alternateId"`)]))
	steps.AwaitCommand(t, d, 0, "status", "devices: 3; the read at", "cut short")
	stalled, resume := make(chan struct{}, 1), make(chan struct{})
	withoutSecond := whole[:strings.LastIndex(whole, `,{"alternateId"`)] + "]"
	server.On(ncmptest.Search, func(w http.ResponseWriter, r *http.Request) {
		select {
		case stalled <- struct{}{}:
		default:
		}
		select {
		case <-resume:
			ncmptest.OK(withoutSecond)(w, r)
		case <-r.Context().Done():
		}
	})
	harness.EventuallyTrue(t, "a read stalls", func() bool { return len(stalled) > 0 })
	publish(4)
	server.Remove("ch-2")
	close(resume)
	d.AwaitMetric(2, "cmrelay_devices")
	publish(7)
	got := map[int]bool{}
	for _, record := range d.Read(d.Topic("A")) {
		got[harness.ID(record)] = true
	}
	if fmt.Sprint(got) != "map[1:true 2:true 4:true 5:true 7:true]" {
		t.Errorf("A got the events %v", got)
	}

	// All those reads wrote three devices, their plugin, and one deletion.
	written := d.Read(d.Group + "-devices-input")
	kept := r.Log()
	for _, record := range written {
		kept += string(record.Value)
	}
	if len(written) != 7 || !strings.Contains(kept, `"plugin":"`+ncmptest.Plugin) || strings.Contains(kept, "private value") || strings.Contains(kept, ncmptest.Password) {
		t.Errorf("%d changes were written, and the log and they have\n%s", len(written), kept)
	}
	if m := d.Metrics(); server.Asked(ncmptest.Modules("ch-1"))+server.Asked(ncmptest.Modules("ch-2")) != 1 || m.Sum(ncmpReads, `outcome="failed"`) == 0 || m.Sum("cmrelay_ncmp_last_whole_read_timestamp_seconds") == 0 {
		t.Errorf("the modules were fetched %d times, and the metrics are %v", server.Asked(ncmptest.Modules("ch-1")), m)
	}
	steps.CommandSays(t, d, 1, "doctor --ncmp-username other", "fault ncmp "+server.URL+" refuses the login")
}

func TestASyncedDeviceIsLoadedThroughNCMP(t *testing.T) {
	d := suite.Deploy(t)
	d.ShortSessions()
	server := steps.WithNCMP(t, d)
	data := ncmptest.Data("ch-1")
	server.On(data, ncmptest.StallAfter(`{"lab-ran:site":`))
	server.On(ncmptest.Search, ncmptest.OK(strings.ReplaceAll(server.Captured(ncmptest.Search), `"dataSyncEnabled":true`, `"dataSyncEnabled":false`)))
	front, first := d.Start("--roles=subscriptions,forward"), d.Start("--roles=cache")
	d.AwaitMetric(1, ncmpReads, `outcome="ok"`)
	awaitSyncState(t, first, firstFDN, false, "NONE_REQUESTED")
	steps.WantCached(t, first, "/ncmp/v1/ch/nope/state", http.StatusNotFound, `{"status":"404 NOT_FOUND","message":"Cm handle not found"`)
	steps.SetDataSync(t, front, firstFDN, true)
	awaitAsked(t, server, data, 1)
	awaitSyncState(t, first, "ch-1", true, "UNSYNCHRONIZED")

	// The replica dies during its read. The next one's first read fails, and a change overtakes its second.
	first.Kill()
	server.On(data, ncmptest.Answer(http.StatusBadGateway, ""))
	second := d.Start("--roles=cache")
	awaitAsked(t, server, data, 2)
	reading, overtaken := make(chan struct{}, 10), make(chan struct{})
	server.On(data, func(w http.ResponseWriter, r *http.Request) {
		reading <- struct{}{}
		select {
		case <-overtaken:
			ncmptest.OK(server.Captured(data))(w, r)
		case <-r.Context().Done():
		}
	})
	harness.EventuallyTrue(t, "the device is read again", func() bool { return len(reading) > 0 })
	d.Publish(harness.Event("ch-1", 1, harness.Edit("merge", "/lab-ran:site/cell=5", `{"pci":99}`)))
	steps.DrainCache(t, d)
	awaitSyncState(t, second, "ch-1", true, "UNSYNCHRONIZED")
	close(overtaken)
	awaitSyncState(t, second, firstFDN, true, "SYNCHRONIZED")
	steps.WantCached(t, second, steps.CachedPath(firstFDN, "/"), http.StatusOK,
		`{"lab-ran:site":{"owner":"w","cell":[{"code":"4","pci":17,"radio":{"power":3}},{"code":"5","pci":99}]}}`)
	steps.CommandSays(t, d, 0, "cache get "+firstFDN+" /site/cell=5", `"pci": 99`)
	d.AwaitMetric(1, ncmpLoads, `outcome="ok"`)

	// Only a new epoch is loaded again.
	steps.CommandSays(t, d, 0, "cache disable "+firstFDN, "disabled for ch-1")
	steps.CommandSays(t, d, 0, "cache enable "+firstFDN, "enabled for ch-1")
	awaitSyncState(t, second, "ch-1", true, "SYNCHRONIZED")
	harness.Check(t, steps.ResultSays(d.Run(`{"site":{"owner":"me"}}`, "cache", "load", firstFDN), 0, "bytes for ch-1"))
	steps.WantCached(t, second, steps.CachedPath("ch-1", "/"), http.StatusOK, `{"lab-ran:site":{"owner":"me"}}`)
	if len(reading) != 2 || server.Asked(ncmptest.Search) != 1 {
		t.Errorf("the device was read %d times, and the inventory %d times", len(reading), server.Asked(ncmptest.Search))
	}
}

func TestOneReplicaAtATimeReadsNCMP(t *testing.T) {
	d := suite.Deploy(t)
	steps.WithNCMP(t, d)
	d.Env = append(d.Env, "CMRELAY_NCMP_SYNC_INTERVAL=100ms", "CMRELAY_ROLES=subscriptions")
	reader, other := d.Start(), d.Start()
	reads := func(r *harness.Replica) float64 {
		metrics, err := r.Metrics(harness.Context(t))
		harness.Check(t, err)
		return metrics.Sum(ncmpReads)
	}
	// The job may still move while the group settles.
	harness.EventuallyTrue(t, "one replica makes four reads in a row", func() bool {
		a, b := reads(reader), reads(other)
		harness.EventuallyTrue(t, "NCMP is read", func() bool { return reads(reader)+reads(other) >= a+b+4 })
		if reads(reader) == a {
			reader, other, b = other, reader, a
		}
		return reads(other) == b
	})
	before := reads(other)
	harness.Check(t, reader.Stop(harness.Context(t)))
	harness.EventuallyTrue(t, "the other replica takes over", func() bool { return reads(other) > before })
}

func TestANewDevicesPluginIsSoonReadFromNCMP(t *testing.T) {
	d := suite.Deploy(t)
	server := steps.WithNCMP(t, d)
	const list = "GET /ncmpInventory/v1/ch/cmHandles?dmi-plugin-identifier=second"
	server.On(list, ncmptest.OK(`["ch-9"]`))
	d.CreateTopics(1, d.Lifecycle)
	d.Start("--plugin", ncmptest.Plugin, "--plugin", "second")
	d.AwaitMetric(1, ncmpReads, `outcome="ok"`)
	d.Publish(harness.LifecycleEvent(d.Lifecycle, "create", "ch-9", "/ManagedElement=9"))
	harness.EventuallyTrue(t, "the device has its plugin", func() bool {
		return slices.ContainsFunc(d.Read(d.Group+"-devices-table"), func(row *kgo.Record) bool {
			return string(row.Key) == "ch-9" && strings.Contains(string(row.Value), `"plugin":"second"`)
		})
	})
}
