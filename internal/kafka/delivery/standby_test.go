package delivery

import (
	"slices"
	"testing"
)

// rebalanced gives the members as they join the next time.
func rebalanced(t *testing.T, before []*member, partitions, standbys int) (members []*member) {
	t.Helper()
	for _, m := range before {
		members = append(members, &member{owned: m.gets, had: m.ranks})
	}
	chooseOwners(members, partitions)
	chooseStandbys(members, partitions, standbys)
	for partition := range partitions {
		owners, followers := 0, 0
		for _, m := range members {
			if slices.Contains(m.gets, int32(partition)) {
				owners++
			} else if m.ranks[partition] > 0 {
				followers++
			}
		}
		if owners != 1 || followers != min(standbys, len(members)-1) {
			t.Fatalf("partition %d of %d has %d owners and %d standbys among %d members", partition, partitions, owners, followers, len(members))
		}
	}
	for _, m := range members {
		if extra := len(m.gets) - partitions/len(members); extra != 0 && extra != 1 {
			t.Fatalf("one of %d members has %d of %d partitions", len(members), len(m.gets), partitions)
		}
	}
	return members
}

func TestALostMembersPartitionsGoToTheirStandbys(t *testing.T) {
	for _, partitions := range []int{1, 3, 16, 17, 128} {
		for standbys := 1; standbys <= 3; standbys++ {
			group := rebalanced(t, []*member{{}}, partitions, standbys)
			for range 7 {
				group = rebalanced(t, append(group, new(member)), partitions, standbys)
				for lost := range group {
					for _, m := range rebalanced(t, slices.Delete(slices.Clone(group), lost, lost+1), partitions, standbys) {
						for _, partition := range m.gets {
							if !slices.Contains(m.owned, partition) && m.had[partition] != 1 {
								t.Fatalf("of %d members with %d standbys, one gets partition %d of %d cold", len(group), standbys, partition, partitions)
							}
						}
					}
				}
			}
		}
	}
}
