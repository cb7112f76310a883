package difference

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/cmrelay/cmrelay/internal/yang/difference/differencetest"
)

func TestCopies(t *testing.T) { checkCopies(t, "testdata/copies.json") }

func TestTheReadingCases(t *testing.T) { checkCopies(t, "testdata/reading.json") }

func TestTheConditionCases(t *testing.T) { checkCopies(t, "testdata/conditions.json") }

func checkCopies(t *testing.T, file string) {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		Name, AlternateID string
		Tree, Expect      json.RawMessage
		Filters           []string
		Events            [][]json.RawMessage
	}
	if err := json.Unmarshal(text, &cases); err != nil {
		t.Fatal(err)
	}
	model := readModel(t, "testdata/shelf")
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			d, part := loaded(t, model, string(c.Tree)), filtered(t, c.Filters...)
			d.alternateID = c.AlternateID
			live, _ := d.synced(t, part, noLimit)
			for _, event := range c.Events {
				var edits []string
				for _, edit := range event {
					edits = append(edits, string(edit))
				}
				if out := d.change(t, part, edits...); out != nil {
					if err := live.ApplyAll(out); err != nil {
						t.Fatal(err)
					}
				}
			}
			late, _ := d.synced(t, part, noLimit)
			for _, client := range []*differencetest.Client{live, late} {
				if err := differencetest.Compare(client.JSON(), c.Expect, client.Ordered); err != nil {
					t.Error(err)
				}
			}
		})
	}
}
