package delivery

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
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
	"github.com/cmrelay/cmrelay/internal/kafka/records"
)

// fixture runs a group on an embedded broker. Its handler copies each record of "in" to the topics "a" and "b".
type fixture struct {
	t       *testing.T
	broker  *kfake.Cluster
	conn    kafka.Connection
	cluster *kafka.Cluster
	admin   *kadm.Client
	cfg     GroupConfig
	group   *Group
	sent    int

	// counted is the records whose commit was reported to the handler.
	counted atomic.Int64
	// failAt makes the handler fail once, at the record with this offset.
	failAt atomic.Int64
}

func inBothModes(t *testing.T, test func(*testing.T, *fixture)) {
	for _, transactional := range []bool{false, true} {
		t.Run(fmt.Sprint("transactional=", transactional), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newFixture(t, transactional)) })
		})
	}
}

func newFixture(t *testing.T, transactional bool) *fixture {
	b := kafkatest.Start(t, kfake.SeedTopics(1, "in", "a", "held", "refused"), kfake.GroupMinSessionTimeout(time.Second))
	f := &fixture{t: t, broker: b.Fake, conn: b.Conn, cluster: b.Cluster, admin: b.Cluster.Admin()}
	f.failAt.Store(-1)
	f.cfg = GroupConfig{
		Workers: 1, MaxPollRecords: 10, SessionTimeout: time.Minute, Transactional: transactional, InstanceID: "only",
		HeldTopic: "held",
		Holding:   &Holding{Topics: func() []string { return []string{"a", "b"} }, Expired: func(string, int64) {}},
		Rejected:  func(r Rejection) *kafka.Record { return &kafka.Record{Topic: "refused", Key: r.Source.Key} },
	}
	return f
}

func (f *fixture) Prepare(context.Context) error { return nil }
func (f *fixture) Prepared() bool                { return true }

func (f *fixture) Handle(run *Run) error {
	for record := range run.Records() {
		if f.failAt.CompareAndSwap(record.Offset, -1) {
			return errors.New("the handler failed")
		}
		for _, topic := range []string{"a", "b"} {
			if run.Admit(topic, len(record.Value)) {
				run.Copy(topic, record, record.Value, 0)
			}
		}
		if !run.Info().Again {
			run.AfterCommit(func() { f.counted.Add(1) })
		}
	}
	return nil
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) until(check func() error) {
	f.t.Helper()
	f.check(kafka.Until(f.t.Context(), 2*time.Minute, check))
}

func (f *fixture) start() (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	var running sync.WaitGroup
	f.group = NewGroup(f.cluster, "group", "in", f.cfg, slog.New(slog.DiscardHandler))
	running.Go(func() { f.group.Run(ctx, f) })
	stop = func() { cancel(); running.Wait() }
	f.t.Cleanup(stop)
	return stop
}

func (f *fixture) create(topic string, configs map[string]*string) {
	_, err := f.admin.CreateTopic(f.t.Context(), 1, 1, configs, topic)
	f.check(err)
}

// send writes records whose keys count up, with values of these sizes.
func (f *fixture) send(sizes ...int) {
	var all []*kafka.Record
	for _, size := range sizes {
		all = append(all, &kafka.Record{Topic: "in", Key: []byte(strconv.Itoa(f.sent)), Value: make([]byte, size)})
		f.sent++
	}
	f.check(f.cluster.Write(f.t.Context(), all...))
}

func (f *fixture) committed() int {
	next, err := f.cluster.Committed(f.t.Context(), "group", kafka.Partition{Topic: "in"})
	f.check(err)
	return int(next)
}

func (f *fixture) drain() {
	f.t.Helper()
	f.until(func() error {
		if next, counted := f.committed(), f.counted.Load(); next != f.sent || counted != int64(f.sent) {
			return fmt.Errorf("of %d records, %d are committed and %d counted", f.sent, next, counted)
		}
		return nil
	})
}

func (f *fixture) keys(topic string) (keys []int) {
	f.check(records.Each(f.t.Context(), f.conn, topic, records.Range{}, func(record *kgo.Record) bool {
		key, _ := strconv.Atoi(string(record.Key))
		keys = append(keys, key)
		return true
	}))
	return keys
}

// await waits until a topic has exactly the keys from one up to another, without some.
func (f *fixture) await(topic string, from, to int, without ...int) {
	f.t.Helper()
	var want []int
	for key := from; key < to; key++ {
		if !slices.Contains(without, key) {
			want = append(want, key)
		}
	}
	f.until(func() error {
		if got := f.keys(topic); !slices.Equal(got, want) {
			return fmt.Errorf("%s has %v, want %v", topic, got, want)
		}
		return nil
	})
}

func (f *fixture) awaitHeld(want int64) {
	f.t.Helper()
	f.until(func() error {
		all, err := ReadSuspensions(f.t.Context(), f.cluster, "held", "group")
		if reached := want == 0 && len(all) == 0 || len(all) == 1 && all[0].Held == want; err == nil && !reached {
			err = fmt.Errorf("the suspensions are %+v, want %d held events", all, want)
		}
		return err
	})
}

func TestNothingIsCommittedOrCountedBeforeItsOutputIsAcknowledged(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		f.create("b", nil)
		f.send(make([]int, 25)...)
		waiting, release := make(chan struct{}), make(chan struct{})
		f.broker.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			f.broker.DropControl()
			close(waiting)
			f.broker.SleepControl(func() { <-release })
			return nil, nil, false
		})
		f.start()
		<-waiting
		if f.committed() > 0 || f.counted.Load() > 0 {
			t.Error("records were committed or counted while their copies were under way")
		}
		close(release)
		f.drain()
		f.await("a", 0, 25)
		f.await("b", 0, 25)
	})
}

func TestAFailedBatchIsReadAgainAndCountedOnce(t *testing.T) {
	inBothModes(t, func(_ *testing.T, f *fixture) {
		f.create("b", nil)
		f.send(make([]int, 8)...)
		f.failAt.Store(5)
		f.start()
		f.drain()
		f.await("a", 0, 8)
	})
}

func TestARefusedCommitRepeatsCopiesOnlyWithoutTransactions(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		f.create("b", nil)
		f.send(0, 0)
		f.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit, kmsg.TxnOffsetCommit}, Err: kerr.GroupAuthorizationFailed, Count: 1})
		f.start()
		f.drain()
		if f.cfg.Transactional {
			f.await("a", 0, 2)
		} else if got := f.keys("a"); !slices.Equal(got, []int{0, 1, 0, 1}) {
			t.Errorf("a has %v", got)
		}
	})
}

func TestARefusedRecordIsReplacedAndItsNeighboursKeepTheirOrder(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		f.create("b", map[string]*string{"max.message.bytes": new("1000")})
		f.send(300, 300, 300, 5000, 300, 300, 300, 300)
		producers := f.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Observe: true, Count: -1})
		f.start()
		f.drain()
		if producers.Hits() > 2 { // A transactional producer asks twice when it starts.
			t.Errorf("refusals without a resend have led to %d requests for a producer id", producers.Hits())
		}
		f.await("a", 0, 8)
		f.await("b", 0, 8, 3)
		f.await("refused", 3, 4)
	})
}

// The broker writes a batch, gives an answer that asks for another try, and refuses that try.
func TestACopyThatIsRefusedWhenSentAgainIsNotCommitted(t *testing.T) {
	for _, answer := range []*kerr.Error{kerr.RequestTimedOut, kerr.NotEnoughReplicasAfterAppend} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, true)
			f.create("b", nil)
			produce := []kmsg.Key{kmsg.Produce}
			f.broker.Fault(kfake.Fault{Keys: produce, Topic: "b", Err: answer}, kfake.Fault{Keys: produce, Topic: "b", Err: kerr.MessageTooLarge, Count: -1})
			f.send(0)
			f.start()
			f.drain()
			f.await("a", 0, 1)
			f.await("refused", 0, 1)
			if got := f.keys("b"); len(got) > 0 {
				t.Errorf("after %s, b has %v, which was refused", answer.Message, got)
			}
		})
	}
}

func TestACursorOutlivesItsWorkerAndDeliversInOrder(t *testing.T) {
	inBothModes(t, func(_ *testing.T, f *fixture) {
		stop := f.start()
		f.send(make([]int, 30)...)
		f.drain()
		f.await("a", 0, 30)
		f.awaitHeld(30)
		stop()

		f.create("b", nil)
		f.send(make([]int, 30)...)
		f.start()
		f.await("b", 0, 60)
		f.await("a", 0, 60)
		f.awaitHeld(0)
	})
}

func TestRefusedCopiesAreDeadLettersUntilTooManyComeInARow(t *testing.T) {
	inBothModes(t, func(_ *testing.T, f *fixture) {
		f.create("b", map[string]*string{"max.message.bytes": new("1000")})
		large := slices.Repeat([]int{5000}, maxRefusals)
		f.cfg.MaxPollRecords = 100
		f.send(slices.Concat(large[1:], []int{0}, large, []int{0})...)
		f.start()
		f.drain()
		f.await("a", 0, f.sent)
		f.await("refused", 0, maxRefusals-1)
		f.awaitHeld(maxRefusals + 1)

		_, err := f.admin.AlterTopicConfigs(f.t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("100000")}}, "b")
		f.check(err)
		f.await("b", maxRefusals-1, f.sent)
	})
}

func TestADepartedClientsFiguresAreForgotten(t *testing.T) {
	inBothModes(t, func(_ *testing.T, f *fixture) {
		f.create("b", nil)
		f.cfg.Holding.Topics = func() []string { return []string{"a"} }
		f.start()
		f.send(0, 0)
		f.drain()
		f.until(func() error {
			if written, all := f.group.Written(), f.group.WrittenRecords(); len(written) != 1 || written["a"].Records != 2 || all != 4 {
				return fmt.Errorf("written: %v, and %d in all", written, all)
			}
			return nil
		})
	})
}
