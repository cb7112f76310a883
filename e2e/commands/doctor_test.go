package commands

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestDoctorFindsEachFault(t *testing.T) {
	d := suite.Deploy(t, "A", "B")
	before := len(d.Topics())
	steps.CommandSays(t, d, 0, "doctor --exactly-once", "cmrelay will create it", "ok transactions")
	if len(d.Topics()) != before {
		t.Errorf("doctor made a topic: %v", d.Topics())
	}
	r := d.Start()
	steps.SubscribeExample(d)
	steps.CommandSays(t, d, 0, "doctor", "2 topics can be written to")
	harness.Check(t, r.Stop(harness.Context(t)))

	ctx, table := harness.Context(t), d.Group+"-routes-table"
	harness.Check(t, d.Cluster.DeleteTopics(ctx, d.Topic("A"), d.Source))
	harness.Check(t, d.Cluster.Forbid(ctx, d.Topic("B"), d.Responses))
	steps.AwaitCommand(t, d, 1, "doctor", "4 faults",
		"fault topic "+d.Source+" it does not exist To mend: create it, or correct --source-topic",
		"fault topic "+d.Responses+" this user lacks Write",
		"fault topic "+d.Topic("A")+" it does not exist",
		"fault topic "+d.Topic("B")+" this user lacks Write")
	_, err := d.Cluster.Admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("delete")}}, table)
	harness.Check(t, err)
	steps.AwaitCommand(t, d, 1, "doctor -o json", "set its cleanup.policy to compact")
	steps.CommandSays(t, d, 1, "doctor --brokers "+harness.FreeAddress(), "fault connection", "check --brokers")
}

func TestDoctorGoesOnPastAForbiddenTableToEveryGroup(t *testing.T) {
	d := suite.Deploy(t)
	harness.Check(t, d.Start().Stop(harness.Context(t)))
	deny := func() *kadm.ACLBuilder {
		return kadm.NewACLs().Deny("User:*").DenyHosts("*").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpAll)
	}
	doctor := "doctor --tell-plugins predicates --client-request-topic " + steps.RequestTopic(d, "{client}")
	groups := []string{d.Group + "-plugins", d.Group + "-answers", d.Group + "-client-requests"}
	steps.AwaitCommand(t, d, 1, doctor, "ok group "+groups[0], "ok group "+groups[1], "ok group "+groups[2]) // The plugins' topics are missing.
	harness.Check(t, d.Cluster.AddACLs(harness.Context(t), deny().Groups(groups...)))
	for _, table := range []string{"-schemas-table", "-clients-table", "-devices-table"} {
		forbidden := deny().Topics(d.Group + table)
		harness.Check(t, d.Cluster.AddACLs(harness.Context(t), forbidden))
		steps.AwaitCommand(t, d, 1, doctor, "fault topic "+d.Group+table+" this user lacks Read", "ok transactions",
			"fault group "+groups[0], "fault group "+groups[1], "fault group "+groups[2])
		harness.Check(t, d.Cluster.RemoveACLs(harness.Context(t), forbidden))
	}
}

func TestDoctorAgreesWithTheDocumentedACLs(t *testing.T) {
	t.Parallel()
	cluster, security := steps.SecuredCluster(t, harness.Options{Real: harness.Real()}, steps.WithSCRAM)
	rights := steps.DocumentedRights(t)
	d := steps.DeploySecured(t, cluster, security, rights)
	steps.CommandSays(t, d, 0, "doctor --exactly-once", "cmrelay will create it")
	steps.CommandSays(t, d, 1, "doctor --sasl-username nobody", "fault connection", "--sasl-username")
	d.Start()
	steps.SubscribeExample(d)
	steps.CommandSays(t, d, 0, "doctor --exactly-once", "cleanup.policy compact", "2 topics can be written to")
	steps.CommandSays(t, d, 0, "status", "SUBSCRIPTIONS 2")
	steps.CommandSays(t, d, 0, "dead-letters replay --execute")
	steps.MustRun(t, d, "cache", "enable", "CH-1")
	steps.AwaitCommand(t, d, 0, "status", "CACHE 0 synced, 0 stale, 1 unloaded")
	steps.CommandSays(t, d, 0, "doctor", "warning cache 0 synced, 0 stale, 1 unloaded", "`cmrelay cache load`")
	steps.CommandSays(t, d, 0, "device get CH-1", "STATE unloaded")

	split := steps.DeploySecured(t, cluster, security, rights)
	steps.CommandSays(t, split, 1, "doctor --split-partitions 2", "lacks DescribeConfigs on "+split.Source, "1 fault")
	steps.Grant(t, split, steps.ForSplitting)
	steps.CommandSays(t, split, 0, "doctor --split-partitions 2")
	split.Start("--split-partitions=2")

	told := steps.DeploySecured(t, cluster, security, rights)
	plugin := steps.TellPlugins(t, told, "predicates", "dmi")
	steps.CommandSays(t, told, 1, "doctor", told.PluginRequests()+" this user lacks Write", told.PluginAnswers()+" this user lacks Read", "2 faults")
	told.Start() // It is ready without those rights, and takes them up when they come.
	told.Publish(told.Create("A-1", []string{"CH-1"}))
	plugin.AwaitState("A-1", "[] [CH-1] []")
	steps.Grant(t, told, steps.ForPlugins)
	plugin.Answer(plugin.Next(), true)
	steps.AwaitCommand(t, told, 0, "doctor", "ok plugins dmi has accepted 1 filter")

	none := steps.DeploySecured(t, cluster, security, nil)
	steps.CommandSays(t, none, 1, "doctor --exactly-once", "lacks Read", "lacks Write", "may not join", "allow Write on transactional ids")
	noCreate := steps.DeploySecured(t, cluster, security, slices.DeleteFunc(rights, func(r steps.Right) bool { return r.Operation == "Create" }))
	steps.CommandSays(t, noCreate, 1, "doctor", "allow Create on topics")
}

func TestDoctorTriesTheSessionTimeoutWithoutJoining(t *testing.T) {
	d := suite.Deploy(t)
	member := d.Client(steps.MemberOptions(d, "cmrelay", d.Source)...)
	harness.EventuallyTrue(t, "the member has joined", func() bool { _, generation := member.GroupMetadata(); return generation > 0 })
	_, before := member.GroupMetadata()
	steps.CommandSays(t, d, 1, "doctor --session-timeout 40m", "fault session timeout the brokers refuse 40m", "group.max.session.timeout.ms")
	steps.CommandSays(t, d, 0, "doctor --session-timeout 20s", "ok session timeout")
	if _, after := member.GroupMetadata(); after != before {
		t.Errorf("the group went from generation %d to %d", before, after)
	}
	groups, err := d.Cluster.Admin.ListGroups(harness.Context(t))
	harness.Check(t, err)
	if _, made := groups[d.Group+"-doctor"]; made {
		t.Error("doctor left a group behind")
	}
}
