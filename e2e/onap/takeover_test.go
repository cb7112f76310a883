package onap

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestTakingOverFromAJavaConsumerAndGoingBack(t *testing.T) {
	if !harness.Real() {
		t.Skip("needs Java: run make test-kafka")
	}
	suite.InBothModes(t, nil, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		other := steps.OtherTopic(d)
		d.CreateTopics(2, other)
		publish := func(from, to int) {
			for id := from; id < to; id++ {
				d.Publish(harness.Event(fmt.Sprint("CH-", id), id, harness.Change(fmt.Sprintf("/event-%d/", id))))
			}
		}
		unseen := func(java *harness.Process, from, to int) (ids []int) {
			for id := from; id < to; id++ {
				if !strings.Contains(java.Log(), fmt.Sprintf("/event-%d/", id)) {
					ids = append(ids, id)
				}
			}
			return ids
		}
		publish(0, 60)
		ncmp := steps.JavaConsumer(t, d, d.Source, "--max-messages", "25")
		harness.Check(t, ncmp.Wait(harness.Context(t)))
		rest := unseen(ncmp, 0, 60)
		if len(rest) != 35 {
			t.Fatalf("the Java consumer has left %d events:\n%s", len(rest), ncmp.Log())
		}

		// The group's first member assigns everybody's partitions. That is Java in one mode, and cmrelay in the other.
		var r *harness.Replica
		if exactlyOnce {
			r = d.Start()
		}
		neighbour := steps.JavaConsumer(t, d, other)
		stillReads := func(text string) {
			d.Publish(&kgo.Record{Topic: other, Key: []byte(text), Value: []byte(text)})
			harness.EventuallyTrue(t, "the other topic's consumer reads", func() bool { return strings.Contains(neighbour.Log(), text) })
		}
		stillReads("before the takeover")
		if r == nil {
			r = d.Start()
		}
		publish(60, 80)
		d.Drain()
		stillReads("after the takeover")
		steps.WantIDs(t, "the common topic", d.Read(d.Common), append(rest, steps.IDRange(60, 80)...)...)

		harness.Check(t, r.Stop(harness.Context(t)))
		publish(80, 90)
		back := steps.JavaConsumer(t, d, d.Source, "--max-messages", "10")
		if harness.Check(t, back.Wait(harness.Context(t))); len(unseen(back, 80, 90)) > 0 {
			t.Errorf("back on Java, the events are not those that cmrelay left:\n%s", back.Log())
		}
	})
}

func TestRequestsThatNCMPConsumedAreNotExecutedAgain(t *testing.T) {
	d := suite.Deploy(t, "A")
	create := func(id string) *kgo.Record { return d.Create(id, []string{"CH-1"}) }
	d.Publish(create("A-1"), create("A-2"), create("A-3"))
	steps.CommitOffset(t, d, d.Group, d.Requests, 0, 2)
	replicas := []*harness.Replica{d.Launch(), d.Launch(), d.Launch()}
	for _, r := range replicas {
		harness.Check(t, r.AwaitReady(harness.Context(t)))
	}
	d.Subscribe("A-4", []string{"CH-1"})
	steps.WantListed(t, d, "A-3", "A-4")

	// A deployment that has read requests keeps its own place.
	for _, r := range replicas {
		harness.Check(t, r.Stop(harness.Context(t)))
	}
	d.Publish(create("A-5"))
	steps.CommitOffset(t, d, d.Group, d.Requests, 0, 5)
	d.Start()
	d.Subscribe("A-6", []string{"CH-1"})
	steps.WantListed(t, d, "A-3", "A-4", "A-5", "A-6")
}
