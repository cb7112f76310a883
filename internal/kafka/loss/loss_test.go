package loss

import (
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned/golden"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
)

func TestNotesKeepTheirFormat(t *testing.T) {
	note := Loss{Kind: SourceExpired, At: time.Date(2026, 1, 31, 8, 0, 0, 0, time.UTC), Topic: "in", Partition: 2, From: 100, To: 1000}
	golden.Check(t, "loss.v1.json", note)
	golden.Check(t, "table-lost.v1.json", Loss{Kind: TableLost, At: note.At, Topic: "g-registry-table", TopicID: "00ff"})
	golden.Check(t, "identity.v1.json", identity{TopicID: "00ff"})
	golden.Check(t, "late-inventory.v1.json", Loss{Kind: LateInventory, At: note.At, Topic: "lifecycle", Since: note.At.Add(-time.Minute), Ongoing: true})
	golden.Check(t, "taken.v1.json", Loss{Kind: OffsetsReset, At: note.At, Topic: "in", TakenBy: "ncmp at 10.0.0.1"})
	golden.Check(t, "checkpoint.v1.json", checkpoint{Topic: "in", TopicID: "00ff", Partition: 2, Offset: 100, Drained: true})
	bookmark := kafka.Bookmark{Next: 120, Epoch: 3, Time: 1769846400000}
	commit := kafka.Commit{Bookmark: bookmark, Shift: 7, Metadata: "cmrelay-held/1/12/0000beef"}
	golden.Check(t, "checkpoint-commit.v1.json", checkpoint{Topic: "in", TopicID: "00ff", Partition: 2, Offset: 100, Commit: &commit})
	golden.Check(t, "end.v1.json", end{TopicID: "00ff", Bookmark: bookmark})
	golden.Check(t, "truncated.v1.json", Loss{Kind: Truncated, At: note.At, Topic: "in", Partition: 2, From: 100, To: 120})
	if record := note.Record(topics.Names{Group: "g"}); record.Topic != "g-losses" || string(record.Key) != "source-expired/in/2/100" {
		t.Errorf("the note goes to %s under the key %s", record.Topic, record.Key)
	}
}
