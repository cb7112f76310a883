package faults

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// expireOffsets deletes all of a deployment's groups, as the brokers do a week after their last member has left.
func expireOffsets(t *testing.T, d *harness.Deployment) {
	t.Helper()
	listed, err := d.Cluster.Admin.ListGroups(harness.Context(t))
	harness.Check(t, err)
	for _, group := range slices.DeleteFunc(listed.Groups(), func(group string) bool { return !strings.HasPrefix(group, d.Group) }) {
		harness.Eventually(t, func() error {
			deleted, err := d.Cluster.Admin.DeleteGroup(harness.Context(t), group)
			return errors.Join(err, deleted.Err)
		})
	}
}

func TestGroupsGoOnAfterTheirOffsetsHaveExpired(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B", "C"}, func(t *testing.T, d *harness.Deployment, exactlyOnce bool) {
		d.Env = append(d.Env, "CMRELAY_CLIENT_REQUEST_TOPIC="+steps.RequestTopic(d, "{client}"), "CMRELAY_CLIENT_RESPONSE_TOPIC="+steps.ResponseTopic(d, "{client}"))
		d.CreateTopics(1, steps.RequestTopic(d, "C"), steps.ResponseTopic(d, "C"))
		tenantAsks := func(request *kgo.Record) {
			request.Topic = steps.RequestTopic(d, "C")
			d.Publish(request)
		}
		if exactlyOnce {
			d.ShortSessions()
		}
		r := d.Start()
		steps.MustRun(t, d, "client", "set", "C")
		tenantAsks(d.Create("C-1", []string{"CH-1"}))
		d.Await(steps.ResponseTopic(d, "C"), 1)
		d.Subscribe("A-1", []string{"CH-1"})
		d.Subscribe("B-1", []string{"CH-1"})
		steps.LoadDevice(t, d, "CH-1", `{"p":{"leaf":0}}`)
		mend := steps.BreakTopic(t, d, "deleted", d.Topic("B"))
		d.Publish(setLeaf("CH-1", 1), setLeaf("CH-1", 2))
		steps.DrainCache(t, d)
		if exactlyOnce { // It crashes once it has come to rest.
			harness.EventuallyTrue(t, "the source and the cache's input have their checkpoints", func() bool {
				saved := d.Read(d.Group + "-losses")
				has := func(topic, commit string) bool {
					return slices.ContainsFunc(saved, func(r *kgo.Record) bool {
						return strings.Contains(string(r.Key), "checkpoint/"+topic) && strings.Contains(string(r.Value), commit)
					})
				}
				return has(d.Source, `"next":2,`) && has(d.Group+"-cache-input", `"next":`) && has(d.Requests, `"next":2,`) &&
					has(d.Group+"-registry-input", `"next":3,`) && has(d.Group+"-replies-input", `"next":1,`)
			})
			r.Kill()
		} else {
			harness.Check(t, r.Stop(harness.Context(t)))
		}
		expireOffsets(t, d)
		d.Publish(setLeaf("CH-1", 3))
		mend()

		r = d.Start()
		steps.AwaitLog(t, r, "a committed offset has expired")
		d.DrainHeld()
		for _, topic := range []string{d.Topic("A"), d.Topic("B"), d.Topic("C"), d.Common} {
			steps.WantIDs(t, topic, d.Read(topic), 1, 2, 3)
		}
		steps.DrainCache(t, d)
		steps.AwaitCommand(t, d, 0, "cache get CH-1 /p", `"leaf": 3`)
		d.Unsubscribe("A-1")
		tenantAsks(d.Delete("C-1"))
		harness.EventuallyTrue(t, "the tenant has the reply to its delete", func() bool {
			return slices.ContainsFunc(d.Read(steps.ResponseTopic(d, "C")), func(r *kgo.Record) bool {
				return strings.Contains(harness.Header(r, "ce_type"), "Delete")
			})
		})
		if shared, own := len(d.Read(d.Responses)), len(d.Read(steps.ResponseTopic(d, "C"))); shared != 3 || own != 2 {
			t.Errorf("there are %d and %d replies to 3 and 2 requests", shared, own)
		}
		steps.CommandSays(t, d, 0, "doctor", "ok losses")
	})
}
