package device

import (
	"bytes"
	"encoding/json"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cmrelay/cmrelay/internal/device/store"
	"github.com/cmrelay/cmrelay/internal/yang/difference"
	"github.com/cmrelay/cmrelay/internal/yang/difference/differencetest"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

type object = map[string]any

// cellWatcher is a client with a random condition on the lab's cells, and a random grant of their leaves.
type cellWatcher struct {
	differencetest.Client
	part      *difference.Part
	condition differencetest.Condition
	granted   []string
}

func newCellWatcher(t *testing.T, random *rand.Rand) *cellWatcher {
	leaves := []differencetest.Tested{
		{Path: "index", Values: []any{1, 2}}, {Path: "name", Values: []any{"n"}}, {Path: "pci", Values: []any{7, 8}}, {Path: "power", Values: []any{-3, 4}},
	}
	w := &cellWatcher{condition: differencetest.RandomCondition(random, leaves)}
	var grant []string
	for _, i := range random.Perm(len(leaves))[:1+random.IntN(len(leaves))] {
		w.granted, grant = append(w.granted, leaves[i].Path), append(grant, "//cell/"+leaves[i].Path)
	}
	var err error
	w.part, err = difference.NewPart(match.NewCompiler(path.ListKeys{}), []difference.Scope{{Filters: []string{"/site/unit/cell" + w.condition.Text}}}, grant)
	check(t, err)
	return w
}

// naivePart goes through all cells of a whole tree.
func (w *cellWatcher) naivePart(t *testing.T, whole string) []byte {
	var data struct {
		Site struct {
			Unit []struct {
				UnitID string
				Cell   []object
			}
		} `json:"lab:site"`
	}
	decoder := json.NewDecoder(bytes.NewReader([]byte(whole)))
	if decoder.UseNumber(); whole != "" {
		check(t, decoder.Decode(&data))
	}
	var units []object
	for _, unit := range data.Site.Unit {
		cells := slices.DeleteFunc(unit.Cell, func(cell object) bool {
			key := cell["index"]
			if maps.DeleteFunc(cell, func(leaf string, _ any) bool { return !slices.Contains(w.granted, leaf) }); len(cell) == 0 {
				return true
			}
			cell["index"] = key
			return !w.condition.Holds(cell)
		})
		if len(cells) > 0 {
			units = append(units, object{"unitId": unit.UnitID, "cell": cells})
		}
	}
	if units == nil {
		return []byte("{}")
	}
	part, err := json.Marshal(object{"lab:site": object{"unit": units}})
	check(t, err)
	return part
}

func TestClientsWithConditionsFollowTheStoredTree(t *testing.T) {
	s, sample := readSchema(t, labModules, moreModule), readFile(t, "testdata/lab.json")
	records := 0
	for seed := range *seeds {
		r := newSeries(t, seed, s, sample, 1)
		var watchers []*cellWatcher
		for range 4 {
			w := newCellWatcher(t, r.random)
			w.Ordered = differencetest.OrderedBy(s)
			check(t, w.ApplyAll([]byte(`[{"edit-id":"1","operation":"replace","target":"/","path":[],"value":{}}]`)))
			watchers = append(watchers, w)
		}
		var searches difference.Searches
		for offset := range int64(30) {
			var edits []string
			if offset == 0 {
				edits = []string{r.device.Load()}
			} else {
				edits = []string{r.device.Edit(), r.device.Edit(), r.device.Edit()}
			}
			r.batch(func(pending *tree.Draft, stored *store.Rows) {
				after := stored.Draft(pending)
				defer after.Close()
				check(t, r.take(target{rows: after, draft: stored.Draft}, r.event(offset, edits...), offset))
				changed := difference.Between(pending, after, r.tree.root(r.model), r.model, &searches)
				for _, w := range watchers {
					record, err := changed.Edits(w.part, false, math.MaxInt)
					if check(t, err); record != nil {
						check(t, w.ApplyAll(record))
						records++
					}
				}
				after.MergeInto(pending)
			})
			whole := r.read("", true)
			for _, w := range watchers {
				if err := differencetest.Compare(w.JSON(), w.naivePart(t, whole), w.Ordered); err != nil {
					t.Fatalf("seed %d, %s within %s, after %.1000s: %v", seed, w.condition.Text, w.granted, edits, err)
				}
			}
		}
	}
	if records <= 4*int(*seeds) {
		t.Errorf("the clients got only %d records", records)
	}
}
