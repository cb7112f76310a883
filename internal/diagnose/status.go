package diagnose

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/records"
)

// Partition is how far a group has read one partition.
type Partition struct {
	Partition int32  `json:"partition"`
	Committed *int64 `json:"committed"` // nil before the first commit
	End       int64  `json:"end"`
	Lag       int64  `json:"lag"`
	Owner     string `json:"owner,omitempty"`
}

// Lag counts the offsets of a topic that a group has not committed.
func Lag(ctx context.Context, conn kafka.Connection, group, topic string) (lag int64, err error) {
	client, err := conn.Client()
	if err != nil {
		return 0, err
	}
	defer client.Close()
	partitions, err := progress(ctx, kadm.NewClient(client), group, topic)
	for _, p := range partitions {
		lag += p.Lag
	}
	return lag, err
}

// progress goes by the topic and not by the group, which NCMP's consumers of other topics may share.
func progress(ctx context.Context, admin *kadm.Client, group, topic string) ([]Partition, error) {
	committed, err := admin.FetchOffsets(ctx, group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("read the offsets of the group %s: %w", group, err)
	}
	starts, startErr := admin.ListStartOffsets(ctx, topic)
	ends, endErr := admin.ListCommittedOffsets(ctx, topic)
	if err := cmp.Or(startErr, endErr, starts.Error(), ends.Error()); err != nil {
		return nil, records.Explain(topic, err)
	}
	var partitions []Partition
	for _, end := range ends.Offsets().Sorted() {
		start, _ := starts.Lookup(topic, end.Partition)
		p, next := Partition{Partition: end.Partition, End: end.At}, start.Offset
		if offset, found := committed.Lookup(topic, end.Partition); found && offset.At >= 0 {
			p.Committed, next = &offset.At, max(next, offset.At)
		}
		p.Lag = max(0, end.At-next)
		partitions = append(partitions, p)
	}
	return partitions, nil
}
