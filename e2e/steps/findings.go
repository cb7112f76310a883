package steps

import (
	"bytes"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/loadtest/checker"
)

// Findings holds the ids of the events that went wrong.
type Findings struct{ Lost, Repeated, Reordered, Leaked []int }

// Clean reports whether nothing went wrong.
func (f Findings) Clean() bool {
	return len(f.Lost)+len(f.Repeated)+len(f.Reordered)+len(f.Leaked) == 0
}

func (f Findings) String() string {
	some := func(ids []int) string { return fmt.Sprint(len(ids), ids[:min(len(ids), 10)]) }
	return fmt.Sprintf("lost %s, repeated %s, reordered %s, leaked %s", some(f.Lost), some(f.Repeated), some(f.Reordered), some(f.Leaked))
}

// Audit runs the checker over a topic's records. The ids of each key must ascend in the source.
// A record is leaked if its id is not wanted, or if its value holds the foreign text, unless that is empty.
func Audit(records []*kgo.Record, want []int, foreign string) Findings {
	topic := checker.NewTopic[string]()
	for _, id := range want {
		topic.Expect(id)
	}
	var f Findings
	for _, record := range records {
		id := harness.ID(record)
		if !topic.Expects(id) || foreign != "" && bytes.Contains(record.Value, []byte(foreign)) {
			f.Leaked = append(f.Leaked, id)
		}
		switch topic.Observe(string(record.Key), checker.Event{ID: id, Offset: int64(id)}) {
		case checker.Repeated:
			f.Repeated = append(f.Repeated, id)
		case checker.Reordered:
			f.Reordered = append(f.Reordered, id)
		}
	}
	f.Lost = topic.Lost()
	return f
}
