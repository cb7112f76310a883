package difference

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/difference/differencetest"
	"github.com/cmrelay/cmrelay/internal/yang/match"
)

func published(t *testing.T, name string) (folder string) {
	t.Helper()
	if _, err := os.Stat(realModules + name); err != nil {
		t.Skipf("../shared/yang has no folder %s", name)
	}
	return realModules + name
}

// wantValid has libyang check each name, module, key and type of a tree.
func wantValid(t *testing.T, data []byte, folder string, modules ...string) {
	t.Helper()
	if _, err := exec.LookPath("yanglint"); err != nil && os.Getenv("E2E_NEED_TOOLS") == "" {
		t.Skip("yanglint is not installed")
	}
	file := filepath.Join(t.TempDir(), "data.json")
	check(t, os.WriteFile(file, data, 0o600))
	args := []string{"-Q", "-ii", "-t", "get", "-p", folder}
	for _, module := range modules {
		args = append(args, filepath.Join(folder, module+".yang"))
	}
	if out, err := exec.CommandContext(t.Context(), "yanglint", append(args, file)...).CombinedOutput(); err != nil {
		t.Errorf("yanglint: %v: %.1000s, in %s", err, out, data)
	}
}

// follow applies edits that a filter takes, one to an event. A plain client must get each, and a synced one hold a tree.
func (d *device) follow(t *testing.T, filter, want string, edits ...string) []byte {
	t.Helper()
	compiler, part := match.NewCompiler(d.model.ListKeys), filtered(t, filter)
	scope, err := compiler.Scope([]string{filter})
	check(t, err)
	plain := match.Device{Named: compiler.Route([]match.Entry{{Client: "A", Scope: scope}}), Schema: d.model.Schema, AlternateID: d.alternateID}
	live, _ := d.synced(t, part, noLimit)
	for _, edit := range edits {
		check(t, live.ApplyAll(d.change(t, part, edit)))
		event := `{"push-change-update":{"datastore-changes":` + patchOf(edit) + "}}"
		if copies, err := new(match.Matcher).Copies(plain, new(notification.Event), []byte(event)); len(copies) != 1 {
			t.Errorf("%s doesn't take %s: %v", filter, edit, err)
		}
	}
	check(t, differencetest.Compare(live.JSON(), []byte(want), nil))
	return live.JSON()
}

func TestOpenConfigsExamples(t *testing.T) {
	folder := published(t, "openconfig")
	model := readModel(t, folder+"/release/models", folder+"/third_party")
	valid := func(t *testing.T, data []byte) {
		t.Helper()
		const models = "release/models/"
		wantValid(t, data, folder, "third_party/ietf/iana-if-type", models+"interfaces/openconfig-interfaces", models+"interfaces/openconfig-if-ip",
			models+"interfaces/openconfig-if-ethernet", models+"vlan/openconfig-vlan", models+"network-instance/openconfig-network-instance")
	}
	// The examples name no module, which is what is tested. Some of their values are not spelled as RFC 7951 wants either.
	identities := strings.NewReplacer(`"ethernetCsmacd"`, `"iana-if-type:ethernetCsmacd"`,
		`"type": "L3VRF"`, `"type": "openconfig-network-instance-types:L3VRF"`, `"DEFAULT_INSTANCE"`, `"openconfig-network-instance-types:DEFAULT_INSTANCE"`)
	numbers, modules := regexp.MustCompile(`("subinterface": )"(\d+)[.\d]*"`), regexp.MustCompile(`"openconfig-[a-z-]+:([^"]+":)`)
	for _, name := range []string{"netinst_pe_device", "netinst_router_sw", "netinst_sw"} {
		t.Run(name, func(t *testing.T) {
			text, err := os.ReadFile(folder + "/doc/examples/" + name + ".json")
			check(t, err)
			example := numbers.ReplaceAllString(identities.Replace(string(text)), "$1$2")
			d := loaded(t, model, example)
			whole, _ := d.synced(t, filtered(t), noLimit)
			check(t, differencetest.Compare(modules.ReplaceAll(whole.JSON(), []byte(`"$1`)), []byte(example), nil))
			valid(t, whole.JSON())

			const mtu = "/interfaces/interface[name=%s]/config/mtu"
			valid(t, d.follow(t, "//interface/config/mtu", `{"openconfig-interfaces:interfaces":{"interface":[{"name":"g0/0/0","config":{"mtu":9000}}]}}`,
				editOf("replace", fmt.Sprintf(mtu, "g0/0/0"), "9000"), editOf("merge", "openconfig:"+fmt.Sprintf(mtu, "e1"), "1500"),
				editOf("delete", "/interfaces/interface=e1", "")))
		})
	}
}

func Test3GPPsMountPoint(t *testing.T) {
	const (
		own     = "/SubNetwork=W/ManagedElement=1"
		cell    = `"_3gpp-nr-nrm-gnbdufunction:GNBDUFunction":[{"id":"1","_3gpp-nr-nrm-nrcelldu:NRCellDU":[{"id":"4","attributes":{"nRPCI":%d}}]}]`
		element = `"_3gpp-common-managed-element:ManagedElement":[{"id":"1",` + cell + `}]`
		network = `"_3gpp-common-subnetwork:SubNetwork":[{"id":"W",` + element + `}]`
		pci     = "/GNBDUFunction=1/NRCellDU=4#/attributes/nRPCI"
	)
	folder := published(t, "3gpp")
	model := readModel(t, folder)
	for data, ancestors := range map[string][]string{element: {own}, network: {"/SubNetwork=W", own, own + "/GNBDUFunction=1"}} {
		for _, ancestor := range ancestors {
			d := loaded(t, model, fmt.Sprintf("{"+data+"}", 1))
			d.alternateID = own
			held := d.follow(t, "//NRCellDU", fmt.Sprintf("{"+data+"}", 3), editOf("replace", own+pci, "2"), editOf("replace", "/ManagedElement=1"+pci, "3"))
			d.follow(t, "//NRCellDU", "{}", editOf("delete", ancestor, ""))
			if data == element { // What is mounted, yanglint can't judge without the device's own list of modules.
				wantValid(t, held, folder, "_3gpp-common-managed-element", "_3gpp-nr-nrm-gnbdufunction", "_3gpp-nr-nrm-nrcelldu")
			}
		}
	}
}
