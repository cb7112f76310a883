package synced

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestTwoRevisionsOfAnImportAndAllMissingImports(t *testing.T) {
	d := suite.Deploy(t)
	folder := t.TempDir()
	write := func(name, text string) {
		harness.Check(t, os.WriteFile(filepath.Join(folder, name+".yang"), []byte(text), 0o600))
	}
	write("a", `module a { prefix a; import types { prefix t; revision-date 2020-01-01; } import base { prefix b; revision-date 2020-01-01; } include part;
		list old { key id; uses t:entry; } augment /b:top { uses b:more; } }`)
	write("z", `module z { prefix z; import types { prefix t; } import other { prefix o; } list new { key name; uses t:entry; } }`)
	steps.CommandSays(t, d, 2, "schema add "+folder, `module "types" is not`, `module "base" is not`, `module "other" is not`, `submodule "part" is not`)

	write("rest", `module other { prefix o; } submodule part { belongs-to a { prefix a; } }`)
	write("types@2019", `module types { prefix t; revision 2019-01-01; import gone { prefix g; } }`)
	write("types@2020", `module types { prefix t; revision 2020-01-01; typedef id { type uint8; } grouping entry { leaf id { type id; } } }`)
	write("types@2021", `module types { prefix t; revision 2021-01-01; typedef id { type string; } grouping entry { leaf name { type id; } } }`)
	write("base@2020", `module base { prefix b; revision 2020-01-01; grouping more { anydata extra; } container top; container dropped; }`)
	write("base@2021", `module base { prefix b; revision 2021-01-01; container top; }`)
	steps.CommandSays(t, d, 0, "schema add "+folder, "5 modules, 6 nodes, 2 lists")
	r := d.Start()
	steps.SetDataSync(t, r, "CH-1", true)
	d.Publish(harness.Event("CH-1", 1, harness.Edit("create", "/old=07", "{}"), harness.Edit("create", "/new=07", "{}")))
	steps.AwaitPage(t, r, steps.CachedPath("CH-1", "/"), http.StatusOK, `{"z:new":[{"name":"07"}],"a:old":[{"id":7}]}`)

	write("base@2019", `module base { prefix b; revision 2019-01-01; container top; }`)
	steps.CommandSays(t, d, 2, "schema add "+folder, "the one that the device implements")
}
