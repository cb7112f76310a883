package limits

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// The owner's peak may be that of the load, so it is the other replica that shows most clearly whether reads are streamed.
func TestReadsAreStreamed(t *testing.T) {
	d := suite.Deploy(t)
	owner, other := d.Start(), d.Start("--roles=forward")
	steps.SetDataSync(t, owner, "CH-1", true)
	device := harness.Device(24_000)
	harness.Check(t, steps.ResultSays(d.Run(device, "cache", "load", "CH-1"), 0, "loaded"))
	for name, r := range map[string]*harness.Replica{"the owner": owner, "the other replica": other} {
		before, err := r.PeakMemory()
		if err != nil {
			t.Skip(err)
		}
		var reading sync.WaitGroup
		for range 4 {
			reading.Go(func() {
				if status, body, err := r.Get(t.Context(), steps.CachedPath("CH-1", "/")); err != nil || status != http.StatusOK || len(body) != len(device) {
					t.Errorf("%s gives %d and %d of %d bytes: %v", name, status, len(body), len(device), err)
				}
			})
			reading.Go(func() { steps.WantCached(t, r, "/device?handle=CH-1", http.StatusOK, "") })
		}
		reading.Wait()
		after, _ := r.PeakMemory()
		if t.Logf("%s grew from %d to %d MB", name, before/1e6, after/1e6); after-before > int64(4*len(device)) {
			t.Errorf("%s grew by more than the answers' size", name)
		}
	}
	checkAQueryIsStreamed(t, d, len(device))
}

// checkAQueryIsStreamed asks for the device three times over, in values that are each nearly all of it.
func checkAQueryIsStreamed(t *testing.T, d *harness.Deployment, deviceBytes int) {
	cmd := harness.CommandOf(t.Context(), d.Binary, "query", "-o", "json", "/ | /site | /site/cell")
	cmd.Env = append(cmd.Env, d.Settings()...)
	stdout, err := cmd.StdoutPipe()
	harness.Check(t, err)
	harness.Check(t, cmd.Start())
	// The last answers, with their targets, are more than a pipe holds. So the command is still there to be measured.
	_, err = io.CopyN(io.Discard, stdout, int64(3*deviceBytes))
	harness.Check(t, err)
	peak, err := harness.PeakMemoryOf(cmd.Process.Pid)
	harness.Check(t, err)
	_, err = io.Copy(io.Discard, stdout)
	harness.Check(t, errors.Join(err, cmd.Wait()))
	if t.Logf("the query's peak is %d MB", peak/1e6); peak > 100e6 {
		t.Error("the query has passed 100 MB")
	}
}
