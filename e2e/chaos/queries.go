package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// leastQueries has each kind of conditional filter asked twice.
const leastQueries = 6

// checkQueries compares what `cmrelay query` finds with the devices' last states. It goes on until some query has found anything.
func (d *deployment) checkQueries(ctx context.Context, final *truth) error {
	rng, nodes := newRandom(d.seed, "queries"), 0
	for n, first := 0, rng.IntN(conditionalCount); n < leastQueries || nodes == 0; n++ {
		if n == conditionalCount {
			return errors.New("no query found anything, so the run proves too little")
		}
		branch := rng.IntN(endBranch)
		c := conditionals()[branch][(first+n)%conditionalCount]
		var want []string
		for handle, states := range final {
			if br := states[0].tree[branch]; br != nil {
				for target, value := range c.answers(handle, branch, br.members) {
					want = append(want, answerLine(fmt.Sprint("CH-", handle), target, value))
				}
			}
		}
		var got []string
		// An owner may still be taking over after the last fault. Only a whole answer is compared, and only once.
		if err := harness.Until(ctx, func() (err error) { got, err = d.query(ctx, c.filter()); return err }); err != nil {
			return err
		}
		slices.Sort(want)
		if nodes += len(want); !slices.Equal(got, want) {
			at := 0
			for at < min(len(got), len(want)) && got[at] == want[at] {
				at++
			}
			return fmt.Errorf("the query %s finds %d nodes, and not %d: %.300q, and not %.300q", c.filter(), len(got), len(want), got[at:min(at+1, len(got))], want[at:min(at+1, len(want))])
		}
	}
	progress("%s: the queries found the right %d nodes", d.name, nodes)
	return nil
}

func answerLine(handle, target string, value any) string {
	encoded, _ := json.Marshal(value) // Numbers and strings always encode.
	return fmt.Sprintf("%s %s %s", handle, target, encoded)
}

// query gives a line for each node, sorted.
func (d *deployment) query(ctx context.Context, filter string) (lines []string, err error) {
	out, err := d.output(ctx, "query", "--output=json", filter)
	if err != nil {
		return nil, err
	}
	var answers []struct {
		CMHandle, Target string
		Value            any
	}
	err = json.Unmarshal(out, &answers)
	for _, one := range answers {
		lines = append(lines, answerLine(one.CMHandle, one.Target, one.Value))
	}
	slices.Sort(lines)
	return lines, err
}
