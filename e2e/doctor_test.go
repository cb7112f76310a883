package e2e

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

func TestDoctorFindsEachFault(t *testing.T) {
	d := deploy(t, "A", "B")
	before := len(d.Topics())
	commandSays(t, d, 0, "doctor --exactly-once", "cmrelay will create it", "ok transactions")
	if len(d.Topics()) != before {
		t.Errorf("doctor made a topic: %v", d.Topics())
	}
	r := d.Start()
	subscribeExample(d)
	commandSays(t, d, 0, "doctor", "2 topics can be written to")
	harness.Check(t, r.Stop(harness.Context(t)))

	ctx, table := harness.Context(t), d.Group+"-routes-table"
	harness.Check(t, d.Cluster.DeleteTopics(ctx, d.Topic("A"), d.Source))
	harness.Check(t, d.Cluster.Forbid(ctx, d.Topic("B"), d.Responses))
	awaitCommand(t, d, 1, "doctor", "4 faults",
		"fault topic "+d.Source+" it does not exist To mend: create it, or correct --source-topic",
		"fault topic "+d.Responses+" this user lacks Write",
		"fault topic "+d.Topic("A")+" it does not exist",
		"fault topic "+d.Topic("B")+" this user lacks Write")
	_, err := d.Cluster.Admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("delete")}}, table)
	harness.Check(t, err)
	awaitCommand(t, d, 1, "doctor -o json", "set its cleanup.policy to compact")
	commandSays(t, d, 1, "doctor --brokers "+harness.FreeAddress(), "fault connection", "check --brokers")
}

func TestDoctorGoesOnPastAForbiddenTableToEveryGroup(t *testing.T) {
	d := deploy(t)
	harness.Check(t, d.Start().Stop(harness.Context(t)))
	deny := func() *kadm.ACLBuilder {
		return kadm.NewACLs().Deny("User:*").DenyHosts("*").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpAll)
	}
	doctor := "doctor --tell-plugins predicates --client-request-topic " + requestTopic(d, "{client}")
	groups := []string{d.Group + "-plugins", d.Group + "-answers", d.Group + "-client-requests"}
	awaitCommand(t, d, 1, doctor, "ok group "+groups[0], "ok group "+groups[1], "ok group "+groups[2]) // The plugins' topics are missing.
	harness.Check(t, d.Cluster.AddACLs(harness.Context(t), deny().Groups(groups...)))
	for _, table := range []string{"-schemas-table", "-clients-table", "-devices-table"} {
		forbidden := deny().Topics(d.Group + table)
		harness.Check(t, d.Cluster.AddACLs(harness.Context(t), forbidden))
		awaitCommand(t, d, 1, doctor, "fault topic "+d.Group+table+" this user lacks Read", "ok transactions",
			"fault group "+groups[0], "fault group "+groups[1], "fault group "+groups[2])
		harness.Check(t, d.Cluster.RemoveACLs(harness.Context(t), forbidden))
	}
}

func TestDoctorAgreesWithTheDocumentedACLs(t *testing.T) {
	t.Parallel()
	cluster, security := securedCluster(t, harness.Options{Real: harness.Real()}, withSCRAM)
	rights := documentedRights(t)
	d := deploySecured(t, cluster, security, rights)
	commandSays(t, d, 0, "doctor --exactly-once", "cmrelay will create it")
	commandSays(t, d, 1, "doctor --sasl-username nobody", "fault connection", "--sasl-username")
	d.Start()
	subscribeExample(d)
	commandSays(t, d, 0, "doctor --exactly-once", "cleanup.policy compact", "2 topics can be written to")
	commandSays(t, d, 0, "status", "SUBSCRIPTIONS 2")
	commandSays(t, d, 0, "dead-letters replay --execute")

	split := deploySecured(t, cluster, security, rights)
	commandSays(t, split, 1, "doctor --split-partitions 2", "lacks DescribeConfigs on "+split.Source, "1 fault")
	grant(t, split, forSplitting)
	commandSays(t, split, 0, "doctor --split-partitions 2")
	split.Start("--split-partitions=2")

	told := deploySecured(t, cluster, security, rights)
	plugin := tellPlugins(t, told, "predicates", "dmi")
	commandSays(t, told, 1, "doctor", told.PluginRequests()+" this user lacks Write", told.PluginAnswers()+" this user lacks Read", "2 faults")
	told.Start() // It is ready without those rights, and takes them up when they come.
	told.Publish(told.Create("A-1", []string{"CH-1"}))
	plugin.awaitState("A-1", "[] [CH-1] []")
	grant(t, told, forPlugins)
	plugin.answer(plugin.next(), true)
	awaitCommand(t, told, 0, "doctor", "ok plugins dmi has accepted 1 filter")

	none := deploySecured(t, cluster, security, nil)
	commandSays(t, none, 1, "doctor --exactly-once", "lacks Read", "lacks Write", "may not join", "allow Write on transactional ids")
	noCreate := deploySecured(t, cluster, security, slices.DeleteFunc(rights, func(r right) bool { return r.operation == "Create" }))
	commandSays(t, noCreate, 1, "doctor", "allow Create on topics")
}

func TestDoctorTriesTheSessionTimeoutWithoutJoining(t *testing.T) {
	d := deploy(t)
	member := d.Client(memberOptions(d, "cmrelay", d.Source)...)
	harness.EventuallyTrue(t, "the member has joined", func() bool { _, generation := member.GroupMetadata(); return generation > 0 })
	_, before := member.GroupMetadata()
	commandSays(t, d, 1, "doctor --session-timeout 40m", "fault session timeout the brokers refuse 40m", "group.max.session.timeout.ms")
	commandSays(t, d, 0, "doctor --session-timeout 20s", "ok session timeout")
	if _, after := member.GroupMetadata(); after != before {
		t.Errorf("the group went from generation %d to %d", before, after)
	}
	groups, err := d.Cluster.Admin.ListGroups(harness.Context(t))
	harness.Check(t, err)
	if _, made := groups[d.Group+"-doctor"]; made {
		t.Error("doctor left a group behind")
	}
}
