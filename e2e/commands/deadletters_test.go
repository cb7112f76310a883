package commands

import (
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestAReplayReachesOnlyWhoMissedItAndOnlyOnce(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B", "C"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		steps.LimitRecords(t, d, d.Topic("A"), "10000")
		d.Flags = append(d.Flags, "--key-rule=header:device")
		d.Env = append(d.Env, "CMRELAY_KEY_RULE=header:device")
		d.Start()
		d.Subscribe("A-1", []string{"CH-1"}, "/p")
		d.Subscribe("B-1", []string{"CH-1"}, "/p")
		// Of two partitions, CH-1 has one and KEY the other.
		large, small, junk := steps.Oversized("KEY", 1), harness.Event("KEY", 2, harness.Change("/p")), harness.Event("KEY", 3)
		junk.Value = []byte("\x1b[2J")
		for _, event := range []*kgo.Record{large, small, junk} {
			event.Headers = append(event.Headers, harness.Headers("device", "CH-1")...)
			d.Publish(event)
			d.Drain()
		}
		d.Subscribe("C-1", []string{"CH-1"})
		others := func() int { return len(d.Read(d.Topic("B"))) + len(d.Read(d.Topic("C"))) + len(d.Read(d.Common)) }
		before := others()

		steps.CommandSays(t, d, 0, "dead-letters list", "too-large "+d.Source, "KEY A -", "unreadable")
		steps.CommandSays(t, d, 0, "dead-letters show 0 -o json", `"client":"A"`, `{"key":"device","value":"CH-1"}]`, `"target":"/other"`)
		steps.CommandSays(t, d, 3, "dead-letters replay 0 99", `"99": there is no such dead letter`)
		steps.CommandSays(t, d, 1, "dead-letters replay --execute", "failed the topic refused", "still unreadable")
		steps.LimitRecords(t, d, d.Topic("A"), "1000000")
		steps.CommandSays(t, d, 0, "dead-letters replay", "would-deliver", "add --execute")
		steps.WantIDs(t, "A, after a preview", d.Read(d.Topic("A")), 2)

		var operators sync.WaitGroup
		for range 3 {
			operators.Go(func() { d.Run("", "dead-letters", "replay", "--client=A", "--execute") })
		}
		operators.Wait()
		steps.CommandSays(t, d, 0, "dead-letters replay 0 --execute", "skipped", "--again")
		got := d.Read(d.Topic("A"))
		steps.WantIDs(t, "A", got, 1, 2)
		if want := d.Read(d.Topic("B"))[0]; len(got) != 2 || !steps.SameRecord(got[1], want) || got[1].Partition != want.Partition {
			t.Error("the replayed copy is not the one that the forwarder made for B, on its partition")
		}

		steps.CommandSays(t, d, 0, "dead-letters replay 0 --execute --again", "delivered")
		steps.CommandSays(t, d, 0, "dead-letters list --client A", "KEY A "+d.Topic("A"), "unreadable")
		d.Unsubscribe("A-1")
		steps.CommandSays(t, d, 0, "dead-letters replay 0 --execute --again", "nobody who missed it subscribes")
		steps.WantIDs(t, "A", d.Read(d.Topic("A")), 1, 1, 2)
		if others() != before {
			t.Error("the replay reached a topic that had not missed the event")
		}
	})
}

func TestAReplayToTheCommonTopicOfALetterWithoutItsValue(t *testing.T) {
	d := suite.Deploy(t, "A")
	d.CreateTopics(1, d.DeadLetters())
	steps.LimitRecords(t, d, d.DeadLetters(), "10000")
	steps.LimitRecords(t, d, d.Common, "10000")
	d.Start()
	d.Subscribe("A-1", []string{"CH-1"})
	large := steps.Oversized("CH-1", 1)
	d.Publish(large)
	d.Drain()
	steps.LimitRecords(t, d, d.Common, "1000000")
	steps.CommandSays(t, d, 0, "dead-letters show 0", "LEFT OUT value", "TOPIC "+d.Common)
	steps.CommandSays(t, d, 0, "dead-letters replay --execute", d.Common+" delivered")
	steps.WantRecords(t, "the common topic", d.Read(d.Common), []*kgo.Record{large})
	steps.WantIDs(t, "A", d.Read(d.Topic("A")), 1)
}
