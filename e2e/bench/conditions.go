package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/client"
	"github.com/cmrelay/cmrelay/e2e/harness"
)

const (
	conditionsStep  = "conditions"
	conditionsTrial = "cmrelay, clients with conditions"
	// editedCells is how many cells of a list are edited, so that a batch writes as many rows whatever the list's length.
	editedCells = 10
	// turns is how often a round measures each device. They take turns, so that a drift of the machine meets them alike.
	turns        = 4
	editsPerTurn = 5_000

	cellsModule = `module cells { yang-version 1.1; namespace "urn:cells"; prefix c;
		container site { list cell { key id; leaf id { type uint32; } leaf pci { type uint32; }
			container attributes { leaf state { type string; } leaf power { type int16; } } } } }`
)

// conditionCost has the replica's CPU for an edit, in µs, with one measure from each round.
type conditionCost struct{ without, untested, shortList, longList figures }

// watched is a device with a synced client of its own. Each of its edits gives that client one record.
type watched struct {
	handle, filter string
	cells          int
	// edit makes the device's nth, which is of a cell.
	edit func(cell string, n int) string
	cost *figures

	reader *subscriber
	edits  int
}

func setPCI(cell string, n int) string {
	return harness.Edit("merge", cell, fmt.Sprintf(`{"pci":%d}`, n+1))
}

// lockOrUnlock leaves at most one cell locked. That is the worst case: the list enters or leaves the client's part each time.
func lockOrUnlock(cell string, n int) string {
	return harness.Edit("merge", cell+"/attributes", fmt.Sprintf(`{"state":%q}`, [...]string{"LOCKED", "UNLOCKED"}[n%2]))
}

func conditionEdits(ctx context.Context, s *trialRun) (err error) {
	const locked = "/site/cell[attributes/state='LOCKED']"
	cost := &s.conditions
	devices := []*watched{
		{handle: "without", filter: "/site/cell", cells: editedCells, edit: setPCI, cost: &cost.without},
		{handle: "untested", filter: "/site/cell[attributes/state!='LOCKED' and attributes/power>40]", cells: editedCells, edit: setPCI, cost: &cost.untested},
		{handle: "short", filter: locked, cells: editedCells, edit: lockOrUnlock, cost: &cost.shortList},
		{handle: "long", filter: locked, cells: max(editedCells, int(100_000*s.scale)), edit: lockOrUnlock, cost: &cost.longList},
	}
	if err := s.fixture.SetSchema(ctx, cellsModule); err != nil {
		return err
	}
	for _, d := range devices {
		if d.reader, err = s.newSubscriber(ctx); err != nil {
			return err
		}
		defer d.reader.Close()
		if err := d.start(ctx, s); err != nil {
			return err
		}
	}
	for _, d := range devices { // This warms up, and has the long list searched once.
		cpu, err := d.turn(ctx, s)
		if err != nil {
			return err
		}
		s.note("the first edits of %s took %.0f µs each.", d.handle, cpu)
	}
	for range s.rounds {
		means := make([]float64, len(devices))
		for n := range turns * len(devices) {
			cpu, err := devices[n%len(devices)].turn(ctx, s)
			if means[n%len(devices)] += cpu / turns; err != nil {
				return err
			}
		}
		for i, d := range devices {
			*d.cost = append(*d.cost, means[i])
		}
	}
	for _, d := range devices {
		s.note("an edit of one of %d cells took %s of CPU with the filter %s.", d.cells, d.cost.text(0, " µs"), d.filter)
	}
	return nil
}

// start loads the device, and syncs its client.
func (d *watched) start(ctx context.Context, s *trialRun) error {
	cells := make([]string, d.cells)
	for i := range cells {
		cells[i] = fmt.Sprintf(`{"id":%d,"pci":0,"attributes":{"state":"UNLOCKED","power":43}}`, i)
	}
	data := `{"cells:site":{"cell":[` + strings.Join(cells, ",") + `]}}`
	if err := s.load(ctx, []string{d.handle}, data); err != nil {
		return err
	}
	sub := subscriptionTo(d.reader.name+":1", true, d.handle)
	sub.Predicates[0].Filters = []string{d.filter}
	return errors.Join(d.reader.syncTo(ctx, sub, 1, anySize), s.running[0].awaitRest(ctx))
}

// turn sends a backlog of edits, reads their records, and gives the CPU for each in µs.
func (d *watched) turn(ctx context.Context, s *trialRun) (float64, error) {
	events := make([]*kgo.Record, 2*max(50, int(editsPerTurn*s.scale/2)))
	for i := range events {
		cell := fmt.Sprint("/site/cell=", d.edits/2%editedCells*(d.cells/editedCells))
		events[i] = harness.Event(d.handle, d.edits, d.edit(cell, d.edits))
		d.edits++
	}
	before := s.cpu()
	if err := s.producer.ProduceSync(ctx, events...).FirstErr(); err != nil {
		return 0, err
	}
	for range events {
		if m, err := d.reader.Next(ctx); err != nil {
			return 0, err
		} else if !isOneChange(m) {
			return 0, d.reader.unexpected(m)
		}
	}
	return 1000 * millis(s.cpu()-before) / float64(len(events)), nil
}

func isOneChange(m client.Message) bool { return m.Notice == nil && m.Parts == 0 && len(m.Edits) == 1 }
