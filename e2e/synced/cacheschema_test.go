package synced

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestATreeFromBeforeTheSchemaIsConverted(t *testing.T) {
	suite.InBothModes(t, nil, func(t *testing.T, d *harness.Deployment, _ bool) {
		r := d.Start()
		for _, handle := range []string{"EDITED", "STILL"} {
			steps.SetDataSync(t, r, handle, true)
			d.Publish(harness.Event(handle, 0, harness.Edit("merge", "/lab:site", `{"filter":{"rule":[{"name":"deny"},{"name":"allow"}]}}`),
				harness.Edit("merge", "/site/unit=u/cell=04", `{"pci":7}`)))
		}
		steps.DrainCache(t, d)

		steps.MustRun(t, d, "schema", "add", steps.LabModules)
		const rules = `{"lab:site":{"filter":{"rule":[{"name":"deny"},{"name":"allow"}]},`
		const converted = rules + `"unit":[{"unitId":"u","cell":[{"index":4,"pci":7}]}]}}`
		steps.WantCached(t, r, steps.CachedPath("STILL", "/"), http.StatusOK, converted)
		d.Publish(harness.Event("EDITED", 1, harness.Edit("merge", "/l:site/unit=u", `{"cell":[{"index":4,"pci":8}]}`), harness.Edit("create", "/site/filter/rule=log", `{}`)))
		steps.DrainCache(t, d)
		steps.WantCached(t, r, steps.CachedPath("EDITED", "/site/unit"), http.StatusOK, `{"lab:unit":[{"unitId":"u","cell":[{"index":4,"pci":8}]}]}`)
		steps.WantCached(t, r, steps.CachedPath("EDITED", "/site/filter/rule"), http.StatusOK, `{"lab:rule":[{"name":"deny"},{"name":"allow"},{"name":"log"}]}`)

		harness.EventuallyTrue(t, "the old rows are dropped, also where no edit came", func() bool {
			return !slices.ContainsFunc(liveCacheKeys(d), func(key string) bool {
				return strings.Contains(key, "/data/")
			})
		})
		harness.Check(t, r.Stop(harness.Context(t)))
		steps.WantCached(t, d.Start(), steps.CachedPath("STILL", "/"), http.StatusOK, converted)
		harness.Check(t, steps.ResultSays(d.Run("", "cache", "get", "STILL", "/l:site/unit=u/cell[index='004']/pci"), 0, `"lab:pci": 7`))
	})
}
