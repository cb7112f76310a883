package records

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kadm"
)

// Span is where a topic's partitions start, and where their committed records end.
type Span struct{ Starts, Ends map[int32]kadm.ListedOffset }

// SpanOf asks the partitions' leaders.
func SpanOf(ctx context.Context, admin *kadm.Client, topic string) (Span, error) {
	starts, startErr := admin.ListStartOffsets(ctx, topic)
	ends, endErr := admin.ListCommittedOffsets(ctx, topic)
	if err := cmp.Or(startErr, endErr, starts.Error(), ends.Error()); err != nil {
		return Span{}, Explain(topic, err)
	}
	return Span{starts[topic], ends[topic]}, nil
}
