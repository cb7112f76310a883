package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// defaultSession is how long a group waits for a silent member.
const defaultSession = 20 * time.Second

// share is the partitions that a group has given to a mirror.
type share struct {
	numbers []int32
	// known is false while the mirror is no member, or a rebalance has yet to bring it its first partitions.
	known bool
	// taken is closed once the mirror has let go of all others. Only then may another instance get them.
	taken chan struct{}
}

// member is a mirror's place in a consumer group. It fetches and commits nothing: an offset is worth nothing without the
// trees that it belongs to, so the mirror keeps its own.
type member struct {
	cfg    Config
	shares chan<- share
	// life ends when the mirror stops, and then keeps its trees. franz-go calls the hooks one at a time.
	life    context.Context
	numbers []int32
}

// beMember sends each new share, until ctx ends or the group refuses the mirror. A member with the name of an instance
// doesn't leave: it gets the same partitions if it is back within its session.
func beMember(ctx context.Context, cfg Config, instance string, shares chan<- share) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m, session := &member{cfg: cfg, shares: shares, life: ctx}, cmp.Or(cfg.SessionTimeout, defaultSession)
	options := []kgo.Opt{
		kgo.ConsumerGroup(cfg.Group), kgo.ConsumeTopics(cfg.Topic), kgo.Balancers(kgo.CooperativeStickyBalancer()), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(session), kgo.HeartbeatInterval(min(time.Second, session/3)),
		kgo.OnPartitionsAssigned(m.assigned), kgo.OnPartitionsRevoked(m.revoked), kgo.OnPartitionsLost(m.lost),
		kgo.AdjustFetchOffsetsFn(func(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			return nil, nil
		}),
	}
	if instance != "" {
		options = append(options, kgo.InstanceID(instance))
	}
	client, err := cfg.Connection.Client(options...)
	if err != nil {
		return err
	}
	defer func() {
		cancel() // Closing waits for the hooks.
		client.Close()
	}()
	for ctx.Err() == nil {
		switch err := client.PollFetches(ctx).Err(); {
		case ctx.Err() != nil || err == nil:
		case errors.Is(err, kerr.GroupAuthorizationFailed):
			return fmt.Errorf("the broker's ACLs forbid joining the group %s: allow Read on it: %w", cfg.Group, err)
		case errors.Is(err, kerr.FencedInstanceID):
			return fmt.Errorf("another mirror is in the group %s with a copy of this state folder: give each an empty one: %w", cfg.Group, err)
		case errors.Is(err, kerr.InconsistentGroupProtocol), errors.Is(err, kerr.InvalidSessionTimeout), errors.Is(err, kerr.InvalidGroupID):
			return fmt.Errorf("the broker refuses the mirror in the group %s: %w", cfg.Group, err)
		default:
			cfg.Log.Warn("the mirror's group has a fault", "group", cfg.Group, "error", err)
		}
	}
	return ctx.Err()
}

func (m *member) assigned(ctx context.Context, client *kgo.Client, gained map[string][]int32) {
	m.numbers = slices.Concat(m.numbers, gained[m.cfg.Topic])
	m.send(len(m.numbers) > 0 || m.allGiven(ctx, client))
}

func (m *member) revoked(_ context.Context, _ *kgo.Client, gone map[string][]int32) {
	if len(gone[m.cfg.Topic]) > 0 {
		m.numbers = slices.DeleteFunc(m.numbers, func(number int32) bool { return slices.Contains(gone[m.cfg.Topic], number) })
		m.send(true)
	}
}

func (m *member) lost(context.Context, *kgo.Client, map[string][]int32) {
	m.numbers = nil
	m.send(false)
}

// allGiven tells a member that is one too many from one whose partitions the others are still giving up. A second
// rebalance brings those.
func (m *member) allGiven(ctx context.Context, client *kgo.Client) bool {
	ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	admin := kadm.NewClient(client)
	groups, groupErr := admin.DescribeGroups(ctx, m.cfg.Group)
	topics, topicErr := admin.ListTopics(ctx, m.cfg.Topic)
	return groupErr != nil || topicErr != nil || len(groups.AssignedPartitions()[m.cfg.Topic]) >= len(topics[m.cfg.Topic].Partitions)
}

func (m *member) send(known bool) {
	next := share{numbers: slices.Compact(slices.Sorted(slices.Values(m.numbers))), known: known, taken: make(chan struct{})}
	select {
	case m.shares <- next:
		select {
		case <-next.taken:
		case <-m.life.Done():
		}
	case <-m.life.Done():
	}
}
