package delivery

import (
	"cmp"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// MaxStandbys is the most that a partition can have.
const MaxStandbys = 8

// ranks has a member's place in each partition's line of standbys, from 1, or else 0. The group's leader sends it with
// the assignment, and the member sends it back when it joins again.
type ranks []byte

func (r ranks) of(partition int) int {
	if partition >= len(r) {
		return 0
	}
	return int(r[partition])
}

// standbyBalancer is a cooperative assignment that also names each partition's standbys, and gives a partition without
// an owner to one of them.
type standbyBalancer struct {
	kgo.GroupBalancer
	topic    string
	standbys int
	state    State

	mu  sync.Mutex
	own ranks
}

// balancers has the usual one last, so that a group still forms if only some of its replicas want standbys.
func balancers(topic string, cfg GroupConfig) []kgo.GroupBalancer {
	usual := kgo.CooperativeStickyBalancer()
	if cfg.Standbys == 0 {
		return []kgo.GroupBalancer{usual}
	}
	return []kgo.GroupBalancer{&standbyBalancer{GroupBalancer: usual, topic: topic, standbys: cfg.Standbys, state: cfg.State}, usual}
}

// ProtocolName has the version of the ranks' format.
func (*standbyBalancer) ProtocolName() string { return "cmrelay-standby-1" }

func (b *standbyBalancer) JoinGroupMetadata(topics []string, owned map[string][]int32, generation int32) []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	var meta kmsg.ConsumerMemberMetadata
	_ = meta.ReadFrom(b.GroupBalancer.JoinGroupMetadata(topics, owned, generation)) // It has just been encoded.
	meta.UserData = b.own
	return meta.AppendTo(nil)
}

func (b *standbyBalancer) ParseSyncAssignment(encoded []byte) (map[string][]int32, error) {
	var assignment kmsg.ConsumerMemberAssignment
	if err := assignment.ReadFrom(encoded); err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.own = slices.Clone(assignment.UserData)
	var partitions []int32
	for partition, rank := range b.own {
		if rank > 0 {
			partitions = append(partitions, int32(partition))
		}
	}
	b.state.StandBy(partitions)
	return b.GroupBalancer.ParseSyncAssignment(encoded)
}

func (b *standbyBalancer) MemberBalancer(members []kmsg.JoinGroupResponseMember) (kgo.GroupMemberBalancer, map[string]struct{}, error) {
	group, err := kgo.NewConsumerBalancer(b, members)
	return group, group.MemberTopics(), err
}

func (b *standbyBalancer) Balance(group *kgo.ConsumerBalancer, topics map[string]int32) kgo.IntoSyncAssignment {
	var members []*member
	group.EachMember(func(_ *kmsg.JoinGroupResponseMember, meta *kmsg.ConsumerMemberMetadata) {
		m := &member{generation: meta.Generation, had: meta.UserData}
		for _, owned := range meta.OwnedPartitions {
			if owned.Topic == b.topic {
				m.owned = owned.Partitions
			}
		}
		members = append(members, m)
	})
	chooseOwners(members, int(topics[b.topic]))
	chooseStandbys(members, int(topics[b.topic]), b.standbys)

	plan := rankedPlan{group.NewPlan(), map[string]ranks{}}
	for i, m := range members {
		joined, _ := group.MemberAt(i)
		plan.AddPartitions(joined, b.topic, m.gets)
		plan.ranks[joined.MemberID] = m.ranks
	}
	plan.AdjustCooperative(group)
	return plan
}

// rankedPlan is an assignment with each member's ranks.
type rankedPlan struct {
	*kgo.BalancePlan
	ranks map[string]ranks
}

func (p rankedPlan) IntoSyncAssignment() []kmsg.SyncGroupRequestGroupAssignment {
	all := p.BalancePlan.IntoSyncAssignment()
	for i, one := range all {
		var assignment kmsg.ConsumerMemberAssignment
		_ = assignment.ReadFrom(one.MemberAssignment) // It has just been encoded.
		assignment.UserData = p.ranks[one.MemberID]
		all[i].MemberAssignment = assignment.AppendTo(nil)
	}
	return all
}

// member has what a member of the group had so far, and what it gets.
type member struct {
	generation  int32
	owned, gets []int32
	had, ranks  ranks
}

// chooseOwners shares the partitions evenly. Within that, each stays with its owner, or else goes to its first standby.
func chooseOwners(members []*member, partitions int) {
	share, spare := partitions/len(members), partitions%len(members)
	given := make([]bool, partitions)
	offer := func(partition int, to *member) {
		if given[partition] || len(to.gets) > share || len(to.gets) == share && spare == 0 {
			return
		}
		if len(to.gets) == share {
			spare--
		}
		given[partition], to.gets = true, append(to.gets, int32(partition))
	}
	// A member that has missed a rebalance may claim what has since gone to another.
	for _, m := range slices.SortedStableFunc(slices.Values(members), func(a, b *member) int { return cmp.Compare(b.generation, a.generation) }) {
		for _, partition := range m.owned {
			if int(partition) < partitions {
				offer(int(partition), m)
			}
		}
	}
	for rank := 1; rank <= MaxStandbys; rank++ {
		for _, m := range members {
			for partition := range partitions {
				if m.had.of(partition) == rank {
					offer(partition, m)
				}
			}
		}
	}
	for partition := range partitions {
		offer(partition, slices.MinFunc(members, func(a, b *member) int { return len(a.gets) - len(b.gets) }))
	}
}

// chooseStandbys plays through the loss of each owner, so that its first standbys can take over and still have even shares.
func chooseStandbys(members []*member, partitions, standbys int) {
	for _, m := range members {
		m.ranks = make(ranks, partitions)
	}
	follows := map[*member]int{}
	for _, owner := range members {
		inherits := map[*member]int{}
		for _, partition := range slices.Sorted(slices.Values(owner.gets)) {
			others := slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return m == owner })
			for rank := 1; rank <= standbys && len(others) > 0; rank++ {
				next := slices.MinFunc(others, func(a, b *member) int {
					return cmp.Or(
						len(a.gets)+inherits[a]-len(b.gets)-inherits[b],
						min(b.had.of(int(partition)), 1)-min(a.had.of(int(partition)), 1), // It has the rows already.
						follows[a]-follows[b],
					)
				})
				if next.ranks[partition] = byte(rank); rank == 1 {
					inherits[next]++
				}
				follows[next]++
				others = slices.DeleteFunc(others, func(m *member) bool { return m == next })
			}
		}
	}
}
