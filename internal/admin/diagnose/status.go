package diagnose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/loss"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/onap/ncmp"
	"github.com/cmrelay/cmrelay/internal/onap/plugins"
	"github.com/cmrelay/cmrelay/internal/settings"
)

// Status is how a deployment is doing, on all replicas together.
type Status struct {
	Stages        []Stage           `json:"stages"`
	Subscriptions int               `json:"subscriptions"`
	Clients       int               `json:"clients"`
	Devices       int               `json:"devices"`
	Suspended     []Client          `json:"suspended"`
	DeadLetters   int               `json:"deadLettersLastHour"`
	Losses        []loss.Loss       `json:"losses"`
	Plugins       []plugins.Summary `json:"plugins,omitempty"`
	NCMP          *ncmp.Report      `json:"ncmp,omitempty"`
	// Cache is nil if no device has data sync on.
	Cache *Cache `json:"cache,omitempty"`
}

// Stage is a consumer group at work on a topic.
type Stage struct {
	Name       string      `json:"name"`
	Group      string      `json:"group"`
	Topic      string      `json:"topic"`
	State      string      `json:"state"`
	Members    int         `json:"members"`
	Lag        int64       `json:"lag"`
	Partitions []Partition `json:"partitions"`
	// Foreign names the members that read the topic and are not cmrelay.
	Foreign []string `json:"foreignMembers,omitempty"`
}

// Partition is how far a group has read one partition.
type Partition struct {
	Partition int32  `json:"partition"`
	Committed *int64 `json:"committed"` // nil before the first commit
	End       int64  `json:"end"`
	Lag       int64  `json:"lag"`
	Owner     string `json:"owner,omitempty"`
}

// ReadStatus asks the cluster.
func ReadStatus(ctx context.Context, cfg settings.Config) (Status, error) {
	status := Status{Suspended: []Client{}}
	losses, err := admin.ReadLosses(ctx, cfg)
	status.Losses = append([]loss.Loss{}, losses...)
	var clients []Client
	var cached int
	if err == nil && !tableMissing(losses, cfg.Names) {
		err = admin.WithTables(ctx, cfg, func(d admin.Deployment) (err error) {
			status.Subscriptions, status.Devices, cached = d.Subscriptions.Count(), d.Subscriptions.DeviceCount(), d.Subscriptions.Synced()
			clients, err = readClients(ctx, cfg, d.Subscriptions)
			return err
		})
	}
	if err != nil {
		return status, err
	}
	for _, c := range clients {
		if c.Subscriptions > 0 {
			status.Clients++
		}
		if c.State == Suspended {
			status.Suspended = append(status.Suspended, c)
		}
	}
	lastHour := records.Range{Since: time.Now().Add(-time.Hour)}
	err = records.Each(ctx, cfg.Connection, cfg.Names.DeadLetters(), lastHour, func(*kafka.Record) bool {
		status.DeadLetters++
		return true
	})
	if err == nil {
		status.Plugins, err = admin.ReadPlugins(ctx, cfg)
	}
	if err == nil {
		status.Stages, err = Stages(ctx, cfg)
	}
	if err == nil {
		status.NCMP, err = admin.ReadNCMPReport(ctx, cfg)
	}
	if err == nil && cached > 0 {
		status.Cache = new(ReadCache(ctx, cfg))
	}
	return status, err
}

// StagesOf lists a deployment's stages, in the order of the data's path.
func StagesOf(names topics.Names, split bool) (stages []Stage) {
	if split {
		stages = append(stages, Stage{Name: "split", Group: names.Group, Topic: names.Source})
	}
	group, input := names.Forwarder(split)
	stages = append(stages,
		Stage{Name: "forward", Group: group, Topic: input},
		Stage{Name: "cache", Group: names.CacheGroup(), Topic: names.CacheInput()},
		Stage{Name: "requests", Group: names.RequestsGroup(), Topic: names.Subscription},
		Stage{Name: "registry", Group: names.RegistryGroup(), Topic: names.RegistryInput()},
		Stage{Name: "routes", Group: names.RoutesGroup(), Topic: names.RoutesInput()},
	)
	if names.ClientRequest != "" {
		stages = append(stages, Stage{Name: "replies", Group: names.RepliesGroup(), Topic: names.RepliesInput()})
	}
	if names.Lifecycle != "" {
		stages = append(stages, Stage{Name: "lifecycle", Group: names.LifecycleGroup(), Topic: names.Lifecycle})
	}
	return append(stages, Stage{Name: "devices", Group: names.DevicesGroup(), Topic: names.DevicesInput()})
}

// Stages asks the brokers how far each stage has got.
func Stages(ctx context.Context, cfg settings.Config) ([]Stage, error) {
	found, err := describe(ctx, cfg.Connection, cfg.Names.Split(), cfg.Names.CacheInput(), cfg.Names.PluginsInput(),
		cfg.Names.DevicesInput(), cmp.Or(cfg.Names.Lifecycle, cfg.Names.Source))
	if err != nil {
		return nil, err
	}
	client, err := cfg.Connection.Client()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	stages := StagesOf(cfg.Names, found[cfg.Names.Split()].Partitions() > 0)
	if found[cfg.Names.PluginsInput()].Err == nil {
		stages = append(stages, Stage{Name: "plugins", Group: cfg.Names.PluginsGroup(), Topic: cfg.Names.PluginsInput()})
	}
	// The cache's topics come with the first replica that has its role, and the lifecycle topic is optional.
	stages = slices.DeleteFunc(stages, func(s Stage) bool {
		topic := found[s.Topic]
		return s.Topic != cfg.Names.Source && topic.Fault() == kafka.ReasonMissing || s.Topic == cfg.Names.Lifecycle && topic.Err != nil
	})
	for i := range stages {
		if err := stages[i].read(ctx, kadm.NewClient(client)); err != nil {
			return nil, err
		}
	}
	return stages, nil
}

func (s *Stage) read(ctx context.Context, admin *kadm.Client) error {
	group, err := kafka.DescribeGroup(ctx, admin, s.Group)
	if err != nil {
		return err
	}
	s.State, s.Members, s.Foreign = group.State, len(group.Readers(s.Topic)), group.Foreign(s.Topic)
	owners := group.Owners(s.Topic)
	s.Partitions, err = progress(ctx, admin, s.Group, s.Topic)
	for i, p := range s.Partitions {
		s.Partitions[i].Owner, s.Lag = owners[p.Partition], s.Lag+p.Lag
	}
	return err
}

// Lag counts the offsets of a topic that a group has not committed.
func Lag(ctx context.Context, conn kafka.Connection, group, topic string) (lag int64, err error) {
	client, err := conn.Client()
	if err != nil {
		return 0, err
	}
	defer client.Close()
	partitions, err := progress(ctx, kadm.NewClient(client), group, topic)
	for _, p := range partitions {
		lag += p.Lag
	}
	return lag, err
}

// progress goes by the topic and not by the group, which NCMP's consumers of other topics may share.
func progress(ctx context.Context, admin *kadm.Client, group, topic string) ([]Partition, error) {
	committed, err := admin.FetchOffsets(ctx, group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("read the offsets of the group %s: %w", group, err)
	}
	span, err := records.SpanOf(ctx, admin, topic)
	return progressIn(span, committed[topic]), err
}

func progressIn(span records.Span, committed map[int32]kadm.OffsetResponse) (partitions []Partition) {
	for _, number := range slices.Sorted(maps.Keys(span.Ends)) {
		p, next := Partition{Partition: number, End: span.Ends[number].Offset}, span.Starts[number].Offset
		if offset, found := committed[number]; found && offset.At >= 0 {
			p.Committed, next = &offset.At, max(next, offset.At)
		}
		p.Lag = max(0, p.End-next)
		partitions = append(partitions, p)
	}
	return partitions
}
