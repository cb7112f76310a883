package difference

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// answer is a node that a query has found.
type answer struct{ target, value string }

func (d *device) query(t *testing.T, filter string) (answers []answer) {
	t.Helper()
	q, err := NewQuery(match.NewCompiler(d.model.ListKeys), filter)
	check(t, err)
	d.reads = 0
	check(t, q.Each(d, root, d.model, func(found Found) error {
		var value strings.Builder
		err := found.WriteValue(&value)
		answers = append(answers, answer{found.Target(), value.String()})
		return err
	}))
	return answers
}

// naiveAnswers tries the filters on every node below an object. Its targets have no keys.
func (c naiveCut) naiveAnswers(row *tree.Node, way []spot, at spot, target string) (answers []answer) {
	rows := map[string]*tree.Node{}
	for child := range row.Children() {
		rows[child.Name] = child
	}
	content := at.value.(object)
	for member, value := range content {
		if member == rowKeys || member[0] == '@' {
			continue
		}
		s := at.below(member, value)
		own := target + "/" + member
		visit := func(row *tree.Node, s spot, value any) {
			way := append(slices.Clip(way), s)
			if c.takes(way) {
				answers = append(answers, answer{own, plain(object{member: value})})
			}
			answers = append(answers, c.naiveAnswers(row, way, s, own)...)
		}
		switch child := rows[member]; {
		case child == nil:
			if cut, _, ok := c.member(way, s, content["@"+member]); ok {
				answers = append(answers, answer{own, plain(object{member: cut})})
			}
		case child.IsList():
			for i, entry := range slices.Collect(child.Children()) {
				s.value, s.isEntry = value.([]any)[i], true
				visit(entry, s, []any{s.value})
			}
		default:
			visit(child, s, value)
		}
	}
	return answers
}

func plain(value any) string {
	copied := decode(encode(value))
	unmarkKeys(copied)
	return string(encode(copied))
}

func naiveQuery(d *device, filters []path.Path, conditions map[string]func(object) bool) []answer {
	var whole bytes.Buffer
	_, _ = tree.Read(&whole, tree.NewDraft(d, nil), root, nil, tree.Window{}, d.model)
	top, content := tree.Open(d, root, d.model), decode(whole.Bytes())
	markKeys(top, content)
	return naiveCut{filters, d.model, conditions}.naiveAnswers(top, nil, spot{node: d.model.Root(), value: content}, "")
}

var targetKeys = regexp.MustCompile(`=[^/]*`)

// withoutKeys gives each answer as the naive evaluator spells it, sorted.
func withoutKeys(answers []answer) (lines []string) {
	for _, one := range answers {
		lines = append(lines, targetKeys.ReplaceAllString(one.target, "")+" "+plain(decode([]byte(one.value))))
	}
	slices.Sort(lines)
	return lines
}

func TestAQueryFindsWhatANaiveEvaluatorDoes(t *testing.T) {
	model := readModel(t, "testdata/plant")
	sample, err := os.ReadFile("testdata/plant/sample.json")
	check(t, err)
	keys, err := path.ParseListKeys([]string{"cell=index", "hop=kind,index"})
	check(t, err)
	for name, own := range map[string]schema.Model{"schema": model, "list keys": {ListKeys: keys}, "guessed keys": {}} {
		t.Run(name, func(t *testing.T) {
			found := 0
			for seed := range *seeds {
				g, d := newGenerator(seed, model.Schema, sample, seed%2 == 1), loaded(t, own, string(sample))
				for range 30 {
					after, _ := d.draft(t, g.edit())
					store(after, &d.rows)
					filters, texts := g.filters(3)
					filter := strings.Join(texts, " | ")
					got, want := withoutKeys(d.query(t, filter)), withoutKeys(naiveQuery(d, filters, g.conditions))
					if found += len(got); !slices.Equal(got, want) {
						t.Fatalf("seed %d, %s gives\n%s\nand not\n%s", seed, filter, strings.Join(got, "\n"), strings.Join(want, "\n"))
					}
				}
			}
			if found == 0 {
				t.Error("no query found anything")
			}
		})
	}
}

func plantSample(t *testing.T) *device {
	sample, err := os.ReadFile("testdata/plant/sample.json")
	check(t, err)
	return loaded(t, readModel(t, "testdata/plant"), string(sample))
}

func TestAQuerySpellsItsAnswersAsEdits(t *testing.T) {
	d := plantSample(t)
	for filter, want := range map[string][]answer{
		"/note":                           {{"/plant:note", `{"plant:note":"n"}`}},
		"//unit[id='a/b']/cell=2":         {{"/plant:site/unit=a%2Fb/cell=2", `{"cell":[{"index":2,"name":"y","pci":2}]}`}},
		"//rule=r3/hop[kind=l]/*":         {{"/plant:site/rule=r3/hop=l,2/kind", `{"kind":"l"}`}, {"/plant:site/rule=r3/hop=l,2/index", `{"index":2}`}},
		"//speed=2":                       {{"/plant:site/unit=a%2Fb/plant-extra:fan/speed", `{"speed":[2]}`}},
		"/site/vendor/pci":                {{"/plant:site/vendor", `{"vendor":{"pci":1}}`}},
		"/site/log[code=3]/cause":         {{"/plant:site/log/cause", `{"cause":[{"pci":3}]}`}},
		"//rule=r4/mark | //rule=r4//pci": {{"/plant:site/rule=r4/mark", `{"mark":{"pci":3}}`}, {"/plant:site/rule=r4/mark/pci", `{"pci":3}`}},
		"/site/unit=9":                    nil,
	} {
		if got := d.query(t, filter); !slices.Equal(got, want) {
			t.Errorf("%s gives %q", filter, got)
		}
	}
	if got := d.query(t, "/"); len(got) != 1 || got[0].target != "/" || plain(decode([]byte(got[0].value))) != string(naivePart(d, nil, nil, nil)) {
		t.Errorf("/ gives %q", got)
	}
}

func TestAQueryReadsOnlyWhatItsFilterCanReach(t *testing.T) {
	model := readModel(t, "testdata/plant")
	withUnits := func(count int) *device {
		var units []string
		for i := range count {
			units = append(units, fmt.Sprintf(`{"id":"%d","cell":[{"index":1}]}`, i))
		}
		return loaded(t, model, `{"plant:site":{"unit":[`+strings.Join(units, ",")+`],"rule":[{"name":"r","mark":{"pci":1}}],"odd":{"one":1}}}`)
	}
	small, large := withUnits(10), withUnits(200)
	for _, filter := range []string{"/site/rule", "/site/rule//pci", "/site/unit=1/cell"} {
		if len(small.query(t, filter)) != 1 || len(large.query(t, filter)) != 1 || large.reads != small.reads {
			t.Errorf("%s takes %d reads beside 10 entries, and %d beside 200", filter, small.reads, large.reads)
		}
	}
	// The schema can't say where a device has written a name.
	large.change(t, filtered(t), editOf("merge", "/site/unit=7", `{"mark":{"pci":2}}`))
	if got := large.query(t, "//mark/pci"); len(got) != 2 {
		t.Errorf("the nodes that the schema lacks are %q", got)
	}
}
