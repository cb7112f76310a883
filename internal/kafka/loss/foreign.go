package loss

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// NoteForeign keeps a note ongoing while other consumers read the source in cmrelay's group. It ends the note when they
// have gone, because only a load or a resync from then on has all that they took.
func (l *Ledger) NoteForeign(ctx context.Context, cluster *kafka.Cluster, members []string) error {
	note := Loss{Kind: OffsetsReset, At: time.Now(), Topic: l.names.Source, TakenBy: "any", Ongoing: len(members) > 0, Trees: true}
	last := l.notes[note.key()]
	note.TakenBy = cmp.Or(strings.Join(members, ", "), last.TakenBy)
	if note.Ongoing == last.Ongoing && note.TakenBy == last.TakenBy {
		return nil
	}
	return cluster.Write(ctx, note.Record(l.names))
}
