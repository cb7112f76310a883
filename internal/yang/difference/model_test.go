package difference

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/internal/yang/difference/differencetest"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

var seeds = flag.Uint64("seeds", 6, "how many series of events each kind of device gets in the model test")

const realModules = "../../../../shared/yang/"

func TestClientsHoldWhatASnapshotGives(t *testing.T) {
	model := readModel(t, "testdata/plant")
	keys, err := path.ParseListKeys([]string{"cell=index", "hop=kind,index"})
	check(t, err)
	for name, own := range map[string]schema.Model{"schema": model, "list keys": {ListKeys: keys}, "guessed keys": {}} {
		t.Run(name, func(t *testing.T) { runSeries(t, *seeds, model.Schema, "testdata/plant/sample.json", own) })
	}
}

func TestClientsOfTheRANModel(t *testing.T) {
	if _, err := os.Stat(realModules); err != nil {
		t.Skip("ONAP's RAN model is not in ../shared/yang")
	}
	model := readModel(t, realModules+"onap-ran", realModules+"ietf")
	for name, own := range map[string]schema.Model{"schema": model, "guessed keys": {}} {
		t.Run(name, func(t *testing.T) { runSeries(t, *seeds/3, model.Schema, realModules+"onap-ran/data.json", own) })
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func runSeries(t *testing.T, seeds uint64, s *schema.Schema, sampleFile string, model schema.Model) {
	sample, err := os.ReadFile(sampleFile)
	check(t, err)
	operations := map[string]int{}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			g, d := newGenerator(seed, s, sample, seed%2 == 1), &device{model: model}
			if !g.oneIn(4) {
				d = loaded(t, model, string(sample))
			}
			var followers []*follower
			for i := range 5 {
				followers = append(followers, newFollower(t, g, d, i, operations))
			}
			for range 30 {
				var event []string
				for range oneOf(g, 1, 1, 2, 5) {
					event = append(event, g.edit())
				}
				after, _ := d.draft(t, event...)
				difference, records := Between(d, after, root, model, &d.searches), [][]byte{}
				for _, f := range followers {
					records = append(records, f.editsOf(t, difference))
				}
				difference.Close()
				store(after, &d.rows)
				for i, f := range followers {
					before := f.JSON()
					if err := f.follow(t, d, records[i], 200+g.IntN(1000)); err != nil {
						t.Fatalf("%v\n%s\n held %.3000s\nevent %.3000s\nedits %.3000s", err, f.about, before, event, records[i])
					}
				}
			}
		})
	}
	for _, op := range []string{"create", "replace", "delete"} {
		if operations[op] == 0 {
			t.Errorf("no client got a %s", op)
		}
	}
}

// follower is a client with random filters and a random grant.
type follower struct {
	*differencetest.Client
	part           *Part
	filters, grant []path.Path
	conditions     map[string]func(object) bool
	about          string
	operations     map[string]int
	// released holds the copy as the Go client of the first releases does, which applies targets as the cache does.
	released *device
}

func newFollower(t *testing.T, g *generator, d *device, number int, operations map[string]int) *follower {
	f, scopes := &follower{operations: operations, conditions: g.conditions}, []Scope{{}}
	var grant []string
	if number > 0 && !g.oneIn(8) {
		var texts []string
		f.filters, texts = g.filters(4)
		if scopes[0].Filters = texts[:1]; len(texts) > 1 {
			scopes = append(scopes, Scope{Filters: texts[1:]})
		}
	}
	if number > 1 {
		f.grant, grant = g.filters(6)
	}
	if number > 3 {
		f.filters = []path.Path{g.conditionalFilter(), g.conditionalFilter()}
		scopes = []Scope{{Filters: []string{f.filters[0].String(), f.filters[1].String()}}}
		f.grant, grant = g.leafGrant()
	}
	var err error
	f.part, err = NewPart(match.NewCompiler(d.model.ListKeys), scopes, grant)
	check(t, err)
	var records [][]byte
	f.Client, records = d.synced(t, f.part, 600)
	if f.about = fmt.Sprintf("filters %q, grant %q", scopes, grant); !g.unruly && d.model.Schema != nil {
		f.released = &device{model: d.model}
		for _, record := range records {
			check(t, f.applyTargets(t, record))
		}
	}
	return f
}

var replacesList = regexp.MustCompile(`"replace","target":"[^"]*","path":\[[^]]*\],"value":\{"[^"]*":\[\{`)

// editsOf also checks that the limit is exact. Only the edits of a list that is then replaced whole may pass it early.
func (f *follower) editsOf(t *testing.T, difference *Difference) []byte {
	edits, err := difference.Edits(f.part, true, noLimit)
	check(t, err)
	again, err := difference.Edits(f.part, true, len(edits))
	if string(again) != string(edits) && (!errors.Is(err, ErrTooLarge) || !replacesList.Match(edits)) {
		t.Fatalf("with just enough room for %s: %s, %v", edits, again, err)
	}
	if _, err := difference.Edits(f.part, true, len(edits)-1); edits != nil && !errors.Is(err, ErrTooLarge) {
		t.Fatalf("with too little room for %s: %v", edits, err)
	}
	return edits
}

func (f *follower) follow(t *testing.T, d *device, record []byte, limit int) error {
	if record != nil {
		before := f.JSON()
		if err := errors.Join(f.ApplyAll(record), f.checkForm(record, d.model), f.applyTargets(t, record)); err != nil {
			return err
		}
		if differencetest.Compare(f.JSON(), before, f.Ordered) == nil {
			return errors.New("the edits together change nothing")
		}
	}
	want := naivePart(d, f.grant, f.filters, f.conditions)
	whole, records := d.synced(t, f.part, noLimit)
	if Empty(records) != (string(want) == "{}") || len(records) != 1 {
		return fmt.Errorf("the snapshot of %s is %s", want, records)
	}
	split, records := d.synced(t, f.part, limit)
	for _, record := range records {
		if len(record) > limit && !isIndivisible(record) {
			return fmt.Errorf("a record is past the limit of %d bytes: %s", limit, record)
		}
	}
	copies := map[string][]byte{"the live copy": f.JSON(), "a snapshot": whole.JSON(), "a split snapshot": split.JSON()}
	if f.released != nil {
		copies["the released client's copy"] = naivePart(f.released, nil, nil, nil)
	}
	var errs []error
	for name, got := range copies {
		if err := differencetest.Compare(got, want, f.Ordered); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

// isIndivisible reports whether a record has just one leaf or annotation, anydata, one element, or an entry's keys.
func isIndivisible(record []byte) bool {
	edits := decode(record).([]any)
	steps := edits[0].(object)["path"].([]any)
	for name, value := range edits[0].(object)["value"].(object) {
		if entries, isArray := value.([]any); isArray && len(entries) == 1 && len(steps) > 0 {
			keys, isEntry := steps[len(steps)-1].(object)
			return len(edits) == 1 && (!isEntry || len(entries[0].(object)) == len(keys))
		}
		if content, isObject := value.(object); !isScalar(value) && name != "vendor" && name[0] != '@' && (!isObject || len(content) > 0) {
			return string(encode(value)) == "[]"
		}
	}
	return len(edits) == 1 && len(steps) > 0
}

func (f *follower) applyTargets(t *testing.T, record []byte) error {
	if f.released == nil {
		return nil
	}
	after, refused := f.released.draft(t, string(record[1:len(record)-1]))
	store(after, &f.released.rows)
	return errors.Join(refused...)
}

// checkForm checks that each target says what its path says, and that no edit is within another's node.
func (f *follower) checkForm(record []byte, model schema.Model) error {
	var edits []differencetest.Edit
	if err := json.Unmarshal(record, &edits); err != nil {
		return err
	}
	for _, edit := range edits {
		f.operations[edit.Operation]++
		n, target := model.Root(), ""
		var steps []json.RawMessage
		_ = json.Unmarshal(edit.Path, &steps) // The client has read it.
		for _, step := range steps {
			if name, ok := decode(step).(string); ok {
				n, target = childOf(n, name), target+"/"+name
			} else {
				target += "=" + spellKeys(n, step)
			}
		}
		if edit.Target != target {
			return fmt.Errorf("the target of %s is %s, not %s", edit.Path, edit.Target, target)
		}
		if slices.ContainsFunc(edits, func(other differencetest.Edit) bool {
			return strings.HasPrefix(other.Target, target+"/") || strings.HasPrefix(other.Target, target+"=")
		}) {
			return fmt.Errorf("another edit is below %s", target)
		}
		if edit.Operation == "replace" && n != nil && (n.Kind == schema.Container || n.Keys != nil && !isReordered(n, edit)) {
			return fmt.Errorf("%s is replaced whole", target)
		}
	}
	return nil
}

// spellKeys writes a path's step as RFC 8040 does. The step has its keys in their order.
func spellKeys(list *schema.Node, step []byte) string {
	keys, values := decode(step).(object), []string{}
	for _, name := range slices.SortedFunc(slices.Values(names(keys)), func(a, b string) int {
		return strings.Index(string(step), `"`+a+`":`) - strings.Index(string(step), `"`+b+`":`)
	}) {
		value := fmt.Sprint(keys[name])
		if list != nil {
			value = list.Child("", name).Canonical(value)
		}
		values = append(values, strings.ReplaceAll(url.QueryEscape(value), "+", "%20"))
	}
	return strings.Join(values, ",")
}

// isReordered reports whether a replace does more to the order of a list than remove entries and add some last.
func isReordered(list *schema.Node, edit differencetest.Edit) bool {
	ids := func(value []byte) (ids []string) {
		for _, entries := range decode(value).(object) {
			for _, entry := range entries.([]any) {
				id := ""
				for i, key := range list.Keys {
					id += list.KeyLeaves[i].Canonical(fmt.Sprint(entry.(object)[key])) + "|"
				}
				ids = append(ids, id)
			}
		}
		return ids
	}
	fresh := ids(edit.Value)
	kept := slices.DeleteFunc(ids(edit.OldValue), func(id string) bool { return !slices.Contains(fresh, id) })
	return list.UserOrdered && !slices.Equal(kept, fresh[:len(kept)])
}
