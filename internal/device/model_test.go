package device

import (
	"bytes"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/cmrelay/cmrelay/internal/yang/modules"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree/naive"
)

const (
	labModules  = "../yang/testdata/lab"
	moreModule  = "testdata/lab-more.yang"
	realModules = "../../../shared/yang/"
)

func readSchema(t testing.TB, paths ...string) *schema.Schema {
	t.Helper()
	outline, err := modules.Read(paths...)
	check(t, err)
	s, err := schema.New(outline)
	check(t, err)
	return s
}

func readFile(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(name)
	check(t, err)
	return data
}

// series is random edits of one device, with changes of schema among them.
type series struct {
	*fixture
	device *naive.Modelled
	random *rand.Rand
	// schemas are equal but for their IDs.
	schemas [2]*schema.Schema
	// converts is how rarely the schema changes.
	converts int
}

func newSeries(t *testing.T, seed uint64, s *schema.Schema, sample []byte, converts int) *series {
	device, err := naive.NewModelled(seed, s, sample)
	check(t, err)
	twin := *s
	twin.ID = "twin"
	r := &series{newFixture(t), device, rand.New(rand.NewPCG(seed, 1)), [2]*schema.Schema{s, &twin}, converts}
	r.model.Schema = s
	return r
}

func (r *series) edit(edits ...string) {
	if r.random.IntN(r.converts) == 0 {
		r.model.Schema = r.schemas[r.random.IntN(2)]
	}
	if fault := r.send(edits...); fault != nil {
		r.t.Fatalf("%v in %.2000s", fault, edits)
	}
}

// forget converts the tree to no schema, and leaves it to reads and the next edit to convert it back.
func (r *series) forget() {
	s := r.model.Schema
	r.model.Schema = nil
	r.settle()
	r.model.Schema = s
}

func (r *series) agree(after string) {
	r.t.Helper()
	got, err := r.device.Normalize([]byte(r.read("", true)))
	check(r.t, err)
	if want := r.device.JSON(); !bytes.Equal(got, want) {
		at := 0
		for at < min(len(got), len(want)) && got[at] == want[at] {
			at++
		}
		r.t.Fatalf("after %.2000s\ngot  %.400s\nwant %.400s", after, got[max(0, at-150):], want[max(0, at-150):])
	}
}

// agreeInYanglint has libyang read both trees, which also checks each name, key and type.
func (r *series) agreeInYanglint(folders ...string) {
	if _, err := exec.LookPath("yanglint"); err != nil {
		if os.Getenv("E2E_NEED_TOOLS") != "" {
			r.t.Fatal(err)
		}
		r.t.Skip("yanglint is not installed")
	}
	args := []string{"-Q", "-t", "get", "-f", "json"}
	for _, folder := range folders {
		args = append(args, "-p", folder)
	}
	for _, folder := range folders {
		files, _ := filepath.Glob(filepath.Join(folder, "*.yang"))
		args = append(args, files...)
	}
	var found [2][]byte
	for i, data := range [][]byte{[]byte(r.read("", true)), r.device.JSON()} {
		file := filepath.Join(r.t.TempDir(), "data.json")
		check(r.t, os.WriteFile(file, data, 0o600))
		out, err := exec.CommandContext(r.t.Context(), "yanglint", append(args, file)...).CombinedOutput()
		if err != nil || len(out) < len(data)/2 {
			r.t.Fatalf("yanglint on tree %d: %v: %.2000s", i, err, out)
		}
		found[i], err = r.device.Normalize(out)
		check(r.t, err)
	}
	if !bytes.Equal(found[0], found[1]) {
		r.t.Errorf("yanglint finds\n%.2000s\nin the cache, and in the model\n%.2000s", found[0], found[1])
	}
}

func TestWithASchemaTheCacheAgreesWithANaiveTree(t *testing.T) {
	s, sample := readSchema(t, labModules, moreModule), readFile(t, "testdata/lab.json")
	var all []*series
	for seed := range *seeds {
		r := newSeries(t, seed, s, sample, 20)
		for range 60 {
			first, second := r.device.Edit(), r.device.Edit()
			if r.edit(first, second); r.random.IntN(20) == 0 {
				r.forget()
			}
			r.agree(first + second)
		}
		all = append(all, r)
	}
	for _, r := range all[:min(5, len(all))] {
		r.agreeInYanglint(labModules, "testdata")
	}
}

func TestWithRealModulesTheCacheAgreesWithANaiveTree(t *testing.T) {
	if _, err := os.Stat(realModules); err != nil {
		t.Skip("the real modules are not in ../shared/yang")
	}
	for _, set := range []string{"onap-ran", "tapi"} {
		t.Run(set, func(t *testing.T) {
			folders := []string{realModules + set, realModules + "ietf"}
			// ONAP's data has 64-bit integers as numbers, which RFC 7951 and yanglint don't allow.
			sample := regexp.MustCompile(`("(?:gNBId|gNBDUId)" *: *)(\d+)`).ReplaceAll(readFile(t, folders[0]+"/data.json"), []byte(`$1"$2"`))
			s := readSchema(t, folders...)
			r := newSeries(t, 1, s, sample, 300)
			r.model.Schema = nil
			check(t, r.send(r.device.Load()))
			r.model.Schema = s
			r.agree("a load without the schema")
			for i := range 200 {
				edit := r.device.Edit()
				if r.edit(edit); i%25 == 0 {
					r.agree(edit)
				}
			}
			r.agree("all edits")
			r.agreeInYanglint(folders...)
		})
	}
}
