package subfile

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/internal/onap/inventory"
)

func importText(t *testing.T, text string, into map[string]inventory.Facts) error {
	t.Helper()
	file := filepath.Join(t.TempDir(), "devices")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	changes, err := Devices(file)
	for handle, change := range changes {
		into[handle] = inventory.Device{Facts: into[handle]}.Apply(stamped(change)).Facts
	}
	return err
}

func TestEveryFormOfADevicesFileGivesTheSame(t *testing.T) {
	want := map[string]inventory.Facts{
		"007":  {AlternateID: "S=W,M=1", ModuleSetTag: "t1", Properties: inventory.NewProperties(map[string]string{"Rack": "Hall #4"})},
		"ch-2": {AlternateID: `/S[id="E"]`},
	}
	for _, text := range []string{
		"cm-handle,alternate-id,module-set-tag,Rack\n007,\"S=W,M=1\",t1,Hall #4\nch-2,/S[id=\"E\"]\n",
		"\ufeffsep=;\r\nDevices, all\r\n;;;\r\nRack;CM Handle ID;Alternate_ID;moduleSetTag;\r\nHall #4;007;S=W,M=1;t1;\r\n# gone;ch-9\r\n;ch-2;\"/S[id=\"\"E\"\"]\";;\r\n",
		"cm-handle\talternate-id\tmodule-set-tag\tRack\r007 \tS=W,M=1\tt1\tHall #4\rch-2\t/S[id=\"E\"]\t\t\rch-2\t/S[id=\"E\"]",
		`[{"cmHandle":"007","alternateId":"S=W,M=1","moduleSetTag":"t1","publicCmHandleProperties":[{"Rack":"Hall #4"}]},{"cmHandle":"ch-2","alternateId":"/S[id=\"E\"]"}]`,
	} {
		got := map[string]inventory.Facts{}
		if err := importText(t, text, got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func TestATableChangesOnlyItsColumns(t *testing.T) {
	got := map[string]inventory.Facts{}
	for _, text := range []string{"cm-handle,alternate-id,plugin,site,rack,vendor\nch-1,/M=1,p,w,1,lab", "cm-handle,site,rack\nch-1,e,"} {
		if err := importText(t, text, got); err != nil {
			t.Fatal(err)
		}
	}
	if want := (inventory.Facts{AlternateID: "/M=1", Plugin: "p", Properties: inventory.NewProperties(map[string]string{"site": "e", "vendor": "lab"})}); got["ch-1"] != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAMalformedDevicesFileIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"ch-1,/M=1":                                    "no column is headed cm-handle",
		"cm-handle,site\n":                             "no device",
		"cm-handle,site,site\nch-1,w,e":                `"site" twice`,
		"cm-handle,alternate-id\nch-1,S=W,M=1":         `line 2: "M=1" is in a column without a heading`,
		"cm-handle,site\n,w":                           "line 2: the cm-handle id is empty",
		"cm-handle,site\nch-1,w\nch-1,e":               "line 3: the cm-handle \"ch-1\" is there twice",
		"cm-handle,alternate-id\nch-1,/M=1\nch-2,M=1":  "both have the alternate id",
		"cm-handle,site\nch-1,\"w\nch-2,e":             "line 2 has a quote that is not closed",
		"cm-handle,site\nch-1,w\nTotal: 1 device":      "doesn't look like one cm-handle id",
		`[{"cmHandle":"ch-1"},{"cmHandle":"ch-2","alt`: "cut short",
	} {
		if err := importText(t, text, map[string]inventory.Facts{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestARegionOrAPropertyIsOneTarget(t *testing.T) {
	for target, want := range map[string]bool{
		`/S[id="New York"]`: false, "S=W,M=1": false, "@site=New York": false, "/S=W,/S=E": true, "/S=W /S=E": true, "@a=1,@b=2": true, "ch-1,ch-2": true,
	} {
		if UnlikelyTarget(target) != want {
			t.Errorf("%q is unlikely as a target: %t", target, !want)
		}
	}
}
