package follow

import (
	"context"
	"testing"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

type ends map[kafka.Partition]int64

func (e ends) EndOffsets(context.Context, ...kafka.Partition) (map[kafka.Partition]int64, error) {
	return e, nil
}

func TestCatchUpWaitsForEveryTable(t *testing.T) {
	tables := Tables{{"a", new(Copy)}, {"b", new(Copy)}, {"c", new(Copy)}}
	brokers := ends{{Topic: "a"}: 3, {Topic: "b"}: 1, {Topic: "c"}: 2}
	over, cancel := context.WithCancel(t.Context())
	cancel()
	for partition, end := range brokers {
		if tables.CatchUp(over, brokers) == nil {
			t.Errorf("it did not wait for %v", partition)
		}
		store, _ := tables.Storage(partition.Topic, partition.Number)
		if err := store.SetOffset(end - 1); err != nil {
			t.Fatal(err)
		}
	}
	if err := tables.CatchUp(over, brokers); err != nil {
		t.Error(err)
	}
	brokers[kafka.Partition{Topic: "c"}] = 0
	if tables.CatchUp(over, brokers) == nil {
		t.Error("it trusted rows of a topic that was made again")
	}
}
