package records

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/kafkatest"
)

// twoPartitions has the topic "t", with a, b and c in partition 0, and x and y in partition 1. c and y are a minute newer.
func twoPartitions(t *testing.T) kafkatest.Broker {
	b := kafkatest.Start(t, kfake.SeedTopics(2, "t"))
	write(t, b, 0, "a", "b")
	write(t, b, 1, "x")
	time.Sleep(time.Minute)
	write(t, b, 0, "c")
	write(t, b, 1, "y")
	return b
}

func write(t *testing.T, b kafkatest.Broker, partition int32, values ...string) {
	for _, value := range values {
		if err := b.Cluster.Write(t.Context(), &kafka.Record{Topic: "t", Partition: partition, Value: []byte(value)}); err != nil {
			t.Fatal(err)
		}
	}
}

func TestEachReadsItsRange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := twoPartitions(t)
		for want, part := range map[string]Range{
			"abcxy": {},
			"bcxy":  {Last: 2},
			"cy":    {Since: time.Now().Add(-time.Second)},
			"c":     {From: map[int32]int64{0: 2, 1: 99}},
			"":      {OnlyNew: true},
		} {
			var got []byte
			err := Each(t.Context(), b.Conn, "t", part, func(r *kafka.Record) bool { got = append(got, r.Value...); return true })
			if slices.Sort(got); err != nil || string(got) != want {
				t.Errorf("%+v gives %q and %v, want %q", part, got, err, want)
			}
		}
		if err := Each(t.Context(), b.Conn, "missing", Range{}, nil); !errors.Is(err, ErrNoTopic) {
			t.Errorf("a missing topic gives %v", err)
		}
	})
}

func TestOnlyARangeThatFollowsHasWhatIsWrittenMeanwhile(t *testing.T) {
	for want, follow := range map[string]bool{"abcxy": false, "abcxyz": true} {
		synctest.Test(t, func(t *testing.T) {
			b := twoPartitions(t)
			var got []byte
			err := Each(t.Context(), b.Conn, "t", Range{Follow: follow}, func(r *kafka.Record) bool {
				if got = append(got, r.Value...); len(got) == 1 {
					write(t, b, r.Partition, "z")
				}
				return len(got) < 6
			})
			if slices.Sort(got); err != nil || string(got) != want {
				t.Errorf("got %q and %v, want %q", got, err, want)
			}
		})
	}
}

func TestAtGivesOneRecordOrNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := twoPartitions(t)
		for at, want := range map[position]string{{0, 1}: "b", {1, 0}: "x", {1, 2}: "", {2, 0}: ""} {
			found, err := At(t.Context(), b.Conn, "t", at.partition, at.offset)
			if err != nil || (found == nil) != (want == "") || found != nil && string(found.Value) != want {
				t.Errorf("%+v gives %+v and %v, want %q", at, found, err, want)
			}
		}
	})
}
