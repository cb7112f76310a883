package fair

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/kafkatest"
	"github.com/cmrelay/cmrelay/internal/kafka/loss"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
)

// fixture reads the topics "a" and "b", which have two partitions each, and "late", which is missing at first.
type fixture struct {
	kafkatest.Broker
	t *testing.T
	// before, if set, sees each round first, and can fail it.
	before func([]Record) error

	mu      sync.Mutex
	handled []Record
}

func withBroker(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		test(&fixture{Broker: kafkatest.Start(t, kfake.SeedTopics(2, "a", "b"), kfake.SeedTopics(1, "g-losses")), t: t})
	})
}

func (f *fixture) check(_ any, err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) start() (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		Read(ctx, Config{
			Cluster: f.Cluster, Group: "group", Log: slog.New(slog.DiscardHandler),
			Checkpoints: loss.NewCheckpoints(f.Cluster, topics.Names{Group: "g"}, slog.New(slog.DiscardHandler)),
			Topics:      func() []string { return []string{"a", "b", "late"} }, Handle: f.handle,
		})
	})
	stop = func() { cancel(); running.Wait() }
	f.t.Cleanup(stop)
	return stop
}

func (f *fixture) handle(_ context.Context, round []Record) error {
	if f.before != nil {
		if err := f.before(round); err != nil {
			return err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.handled = append(f.handled, round...)
	return nil
}

func numbers(from, to int) (keys []string) {
	for n := from; n < to; n++ {
		keys = append(keys, strconv.Itoa(n))
	}
	return keys
}

func (f *fixture) send(topic string, partition int32, keys ...string) {
	var records []*kafka.Record
	for _, key := range keys {
		records = append(records, &kafka.Record{Topic: topic, Partition: partition, Key: []byte(key)})
	}
	f.write(records...)
}

// write uses a new producer, because one that knew a deleted topic would not write to the next of that name.
func (f *fixture) write(records ...*kafka.Record) {
	producer, err := f.Cluster.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.GzipCompression()), kgo.ProducerBatchMaxBytes(2*mostBatchBytes))
	f.check(producer, err)
	defer producer.Close()
	f.check(nil, producer.ProduceSync(f.t.Context(), records...).FirstErr())
}

// keys lists those that were handled, of some topics. A batch that could not be read shows as "unreadable".
func (f *fixture) keys(topics ...string) (keys []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, record := range f.handled {
		switch {
		case !slices.Contains(topics, record.Topic):
		case record.Err != nil:
			keys = append(keys, "unreadable")
		default:
			keys = append(keys, string(record.Key))
		}
	}
	return keys
}

func (f *fixture) until(check func() error) {
	f.t.Helper()
	f.check(nil, kafka.Until(f.t.Context(), time.Minute, check))
}

// await waits until exactly these keys of a topic have been handled.
func (f *fixture) await(topic string, want ...string) {
	f.t.Helper()
	f.until(func() error {
		if got := f.keys(topic); !slices.Equal(got, want) {
			return fmt.Errorf("of %s, %v were handled, want %v", topic, got, want)
		}
		return nil
	})
}

func (f *fixture) awaitCommit(topic string) {
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
	defer cancel()
	f.check(nil, f.Cluster.AwaitEnd(ctx, "group", topic))
}

func TestAFloodDelaysAnotherTopicByAboutARound(t *testing.T) {
	withBroker(t, func(f *fixture) {
		const flood, cost = 1000, 10 * time.Millisecond
		f.before = func(round []Record) error { time.Sleep(time.Duration(len(round)) * cost); return nil }
		f.send("a", 0, numbers(0, flood)...)
		f.start()
		time.Sleep(flood * cost / 2) // By now the rounds have had time to grow.
		f.send("b", 0, "other")
		passed := len(f.keys("a"))
		f.await("a", numbers(0, flood)...)
		// The round at hand ends first, and the next one is shared.
		if ahead := slices.Index(f.keys("a", "b"), "other") - passed; ahead < 0 || ahead > int(2*roundTime/cost) {
			f.t.Errorf("%d records of the flood went ahead of the other topic's", ahead)
		}
	})
}

func TestATopicsPartitionsTakeTurns(t *testing.T) {
	withBroker(t, func(f *fixture) {
		f.send("a", 0, numbers(0, 200)...)
		f.send("a", 1, "other")
		f.start()
		f.awaitCommit("a")
		if got := f.keys("a"); len(got) != 201 || slices.Index(got, "other") > 20 {
			f.t.Errorf("the second partition's record is number %d of %d", slices.Index(got, "other"), len(got))
		}
	})
}

func TestAFailedRoundComesAgainAndACommittedOneDoesNot(t *testing.T) {
	withBroker(t, func(f *fixture) {
		rounds := 0
		f.before = func([]Record) error {
			if rounds++; rounds == 2 {
				return errors.New("the handler failed")
			}
			return nil
		}
		f.send("a", 0, numbers(0, 50)...)
		stop := f.start()
		f.awaitCommit("a")
		stop()
		f.send("a", 0, "50")
		f.start()
		f.await("a", numbers(0, 51)...)
	})
}

func TestABrokenTopicHoldsUpNoOtherAndIsReadOnceItWorks(t *testing.T) {
	for name, key := range map[string]kmsg.Key{"metadata": kmsg.Metadata, "offsets": kmsg.ListOffsets, "fetches": kmsg.Fetch} {
		t.Run(name, func(t *testing.T) {
			withBroker(t, func(f *fixture) {
				f.send("a", 0, "held")
				fault := f.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Topic: "a", Err: kerr.TopicAuthorizationFailed, Count: -1})
				f.start()
				f.send("b", 0, numbers(0, 50)...)
				f.await("b", numbers(0, 50)...)
				f.await("a")
				fault.Remove()
				f.await("a", "held")
			})
		})
	}
}

func TestATopicThatComesLateOrIsMadeAgainIsReadFromItsStart(t *testing.T) {
	withBroker(t, func(f *fixture) {
		admin, ctx := f.Cluster.Admin(), f.t.Context()
		create := func(keys ...string) {
			f.check(admin.CreateTopic(ctx, 1, 1, nil, "late"))
			f.send("late", 0, keys...)
		}
		stop := f.start()
		f.send("a", 0, "first")
		f.await("a", "first")
		create("0", "1")
		f.await("late", numbers(0, 2)...)

		f.check(admin.DeleteTopic(ctx, "late"))
		create("2", "3", "4")
		f.await("late", numbers(0, 5)...)

		// A commit of the old topic that outlives it must not count for the new one.
		stop()
		old, err := f.Cluster.CommittedOffsets(ctx, "group")
		f.check(old, err)
		f.check(admin.DeleteTopic(ctx, "late"))
		create("5", "6", "7", "8")
		f.check(nil, f.Cluster.CommitAll(ctx, "group", kadm.Offsets{"late": {0: {Topic: "late", At: 2, LeaderEpoch: -1, Metadata: old["late"][0].Metadata}}}))
		f.start()
		f.await("late", numbers(0, 9)...)
		if f.handled[1].TopicID == f.handled[len(f.handled)-1].TopicID {
			f.t.Error("records of two topics have one topic id")
		}
	})
}

func TestReadingGoesOnAfterRecordsThatHaveExpired(t *testing.T) {
	withBroker(t, func(f *fixture) {
		f.send("a", 0, numbers(0, 5)...)
		f.check(f.Cluster.Admin().DeleteRecords(f.t.Context(), kadm.Offsets{"a": {0: {Topic: "a", At: 3}}}))
		f.start()
		f.await("a", "3", "4")
	})
}

func TestABatchThatDecompressesToTooMuchIsReportedAndPassedOver(t *testing.T) {
	withBroker(t, func(f *fixture) {
		f.send("a", 0, "before")
		f.write(&kafka.Record{Topic: "a", Key: []byte("large"), Value: make([]byte, mostBatchBytes+1)})
		f.send("a", 0, "after")
		f.start()
		f.await("a", "before", "unreadable", "after")
	})
}
