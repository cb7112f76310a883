package main

import (
	"encoding/json"
	"errors"
	"math"
	"testing"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/difference"
	"github.com/cmrelay/cmrelay/internal/yang/difference/differencetest"
	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/modules"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	rows "github.com/cmrelay/cmrelay/internal/yang/tree"
)

// The run's own cut and the product's must agree where no fault is near, or a finding would prove nothing.
func TestTheRunCutsToConditionsAndGrantsAsASnapshotDoes(t *testing.T) {
	must := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	outline, err := modules.Parse(module())
	must(err)
	s, err := schema.New(outline)
	must(err)
	model, partial := schema.Model{Schema: s}, 0
	for seed := range uint64(20) {
		rng := newRandom(seed, "data")
		data := rng.data(true)
		whole, err := parseTree(data, "p")
		var event notification.Event
		must(err, event.Scan([]byte(`{"push-update":{"datastore-contents":`+string(data)+`}}`)))
		var reader edit.Reader
		reader.Open(&event, edit.Device{Model: model})
		load, err := reader.ReadFull(0)
		must(err)
		stored := new(rows.Draft)
		_, err = rows.Apply(stored, "d/", load, model)
		must(err)

		_, grant := tenantGrant(seed)
		taken := terms{branches: allBranches, facets: rng.conditionalFacets()}
		part, err := difference.NewPart(match.NewCompiler(path.ListKeys{}), []difference.Scope{{Filters: taken.filters()}}, grant.filters())
		must(err)
		records, err := difference.Snapshot(stored, "d/", model, part, math.MaxInt)
		must(err)
		client := &differencetest.Client{Ordered: func([]string) bool { return true }}
		must(client.ApplyAll(json.RawMessage(records[0])))
		got, err := contentOf(0, client.JSON())
		must(err)
		if want := whole.cut(taken.part().within(grant)); got != want {
			t.Errorf("seed %d, %q: %s", seed, taken.filters(), got.against(want))
		} else if got != (content{}) && got != whole.cut(grant) {
			partial++
		}
	}
	if partial == 0 {
		t.Error("no condition cut anything")
	}
}
