package steps

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// CacheEdits is the metric that counts the edits which the cache has taken.
const CacheEdits = "cmrelay_cache_edits_total"

// CachedPath is the route that reads a path of a device's cached tree.
func CachedPath(handle, path string) string {
	return "/ncmp/v1/ch/" + url.PathEscape(handle) + "/data/ds/ncmp-datastore:operational?include-descendants=true&resourceIdentifier=" + url.QueryEscape(path)
}

// SetDataSync switches a device's data sync through NCMP's route.
func SetDataSync(t *testing.T, r *harness.Replica, handle string, on bool) {
	t.Helper()
	status, body, err := r.Do(harness.Context(t), http.MethodPut, fmt.Sprintf("/ncmp/v1/ch/%s/data-sync?dataSyncEnabled=%t", url.PathEscape(handle), on))
	if err != nil || status != http.StatusOK || body != "" {
		t.Fatalf("switching data sync gave %d %s, %v", status, body, err)
	}
}

// DrainCache waits until the cache has committed all that came of the source.
func DrainCache(t *testing.T, d *harness.Deployment) {
	t.Helper()
	d.Drain()
	harness.EventuallyTrue(t, "the cache has no lag", func() bool {
		lag, err := d.Cluster.Lag(harness.Context(t), d.Group+"-cache", d.Group+"-cache-input")
		return err == nil && lag == 0
	})
}

// WantCached checks a page's status, and how its body starts.
func WantCached(t *testing.T, r *harness.Replica, path string, wantStatus int, want string) {
	t.Helper()
	status, body, err := r.Get(harness.Context(t), path)
	if err != nil || status != wantStatus || !strings.HasPrefix(body, want) {
		t.Errorf("%s gives %d %.300s, %v; want %d %.300s", path, status, body, err, wantStatus, want)
	}
}

// LabModules is a folder of YANG modules.
const LabModules = "internal/yang/testdata/lab"
