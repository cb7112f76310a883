package kafka_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/kafkatest"
)

func TestOnlyALostRecordIsATruncation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		check := func(_ any, err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		ctx, broker, p := t.Context(), kafkatest.Start(t), kafka.Partition{Topic: "in"}
		check(broker.Cluster.Admin().CreateTopic(ctx, 1, 1, map[string]*string{"cleanup.policy": new("compact,delete")}, p.Topic))
		broker.Fake.ShufflePartitionLeaders()
		producer, err := broker.Conn.Client(kgo.TransactionalID("tx"), kgo.DefaultProduceTopic(p.Topic), kgo.ProducerBatchCompression(kgo.NoCompression()))
		check(producer, err)
		defer producer.Close()
		// Each record has its marker after it. Compaction removes the second, and the fourth is aborted.
		for n, key := range []string{"a", "b", "b", "c", "d"} {
			check(nil, producer.BeginTransaction())
			check(producer.ProduceSync(ctx, &kafka.Record{Key: []byte(key), Value: fmt.Append(nil, n), Timestamp: time.Now().Add(time.Duration(n-9) * time.Second)}).First())
			check(nil, producer.EndTransaction(ctx, key != "c"))
		}
		bookmarks := map[int64]kafka.Bookmark{}
		for next := int64(1); next <= 10; next++ {
			record, err := broker.Cluster.Reader(p).RecordAt(ctx, next-1)
			check(record, err)
			bookmarks[next] = kafka.After(record)
		}
		verify := func(b kafka.Bookmark) int64 {
			t.Helper()
			verified, err := broker.Cluster.Verify(ctx, map[kafka.Partition]kafka.Bookmark{p: b})
			check(verified, err)
			return verified[p].Next
		}
		for _, step := range []struct {
			name string
			do   func()
		}{
			{"a new leader", broker.Fake.ShufflePartitionLeaders},
			{"compaction", broker.Fake.Compact},
			{"retention", func() {
				check(broker.Cluster.Admin().DeleteRecords(ctx, kadm.OffsetsList{{Topic: p.Topic, At: 2}}.Offsets()))
			}},
		} {
			step.do()
			for next, whole := range bookmarks {
				for _, b := range []kafka.Bookmark{whole, kafka.At(next), {Next: next, Epoch: -1, Time: whole.Time}, {Next: next, Epoch: whole.Epoch}} {
					if got := verify(b); got != next {
						t.Errorf("after %s, %+v goes back to %d", step.name, b, got)
					}
				}
			}
		}
		if got := verify(kafka.At(12)); got != 10 {
			t.Errorf("an offset past the end goes back to %d", got)
		}
		began := time.Now()
		if got := verify(kafka.Bookmark{Next: 11, Epoch: -1, Time: began.UnixMilli()}); got != 10 || time.Since(began) >= kafka.StorageWait {
			t.Errorf("the loss of one record goes back to %d, after %v", got, time.Since(began))
		}
		other := bookmarks[9]
		if other.Time += time.Hour.Milliseconds(); verify(other) != 8 {
			t.Errorf("another record in the place of %+v goes unnoticed", other)
		}
	})
}
