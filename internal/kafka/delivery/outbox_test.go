package delivery

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// rounds sends everything, and names each round's values.
func rounds(o *outbox) []string {
	var all []string
	for len(o.queue) > 0 {
		var values []string
		for _, out := range o.nextRound() {
			values, out.sent = append(values, strings.TrimSpace(string(out.value))), true
		}
		all = append(all, strings.Join(values, " "))
		o.sweep()
	}
	return all
}

func TestSequenceOrdersEachKeysWritesAndAllRows(t *testing.T) {
	var o outbox
	o.init([]string{"routes", "table", "routes"})
	for i, key := range []string{"a", "a", "b"} {
		source := &kafka.Record{Key: []byte(key)}
		for _, write := range [][2]string{{"routes", "change"}, {"table", "row"}, {"routes", "reply"}} {
			o.add(write[0], outgoing{source: source, content: source, value: fmt.Append(nil, write[1], i), row: write[0] == "table"})
		}
	}
	want := []string{"change0 change2", "row0", "reply0 change1", "row1 row2", "reply1 reply2"}
	if got := rounds(&o); !slices.Equal(got, want) {
		t.Errorf("rounds %q, want %q", got, want)
	}
}

func TestALargeRecordGoesAloneAndIsNotOvertaken(t *testing.T) {
	var o outbox
	o.init(nil)
	source := &kafka.Record{}
	for _, write := range [][2]string{{"a", "a1"}, {"a", "a2" + strings.Repeat(" ", topicBytes)}, {"a", "a3"}, {"b", "b1"}} {
		o.add(write[0], outgoing{source: source, content: source, value: []byte(write[1])})
	}
	if got, want := rounds(&o), []string{"a1 b1", "a2", "a3"}; !slices.Equal(got, want) {
		t.Errorf("rounds %q, want %q", got, want)
	}
}

func TestOnlyTheNextRowTakesARowsPlace(t *testing.T) {
	var o outbox
	o.init([]string{"table", "replies"})
	for i, key := range []string{"a", "", "a", "b", "a", "a", ""} {
		source, topic := &kafka.Record{Key: []byte(key)}, "table"
		if key == "" {
			topic = "replies"
		}
		o.add(topic, outgoing{source: source, content: source, value: fmt.Append(nil, key, i), row: key != ""})
	}
	if got, want := rounds(&o), []string{"a2 b3 a5", "1 6"}; !slices.Equal(got, want) || o.bytes != 0 {
		t.Errorf("rounds %q, want %q", got, want)
	}
}
