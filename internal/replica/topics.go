package replica

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// prepareTopics waits for the topics of others, makes ours, and returns those whose replacement calls for a new start.
func (r *Replica) prepareTopics(ctx context.Context, cluster *kafka.Cluster) (map[string]kafka.Topic, error) {
	names := r.cfg.Names
	var read, written []string
	if r.cfg.Roles.Subscriptions {
		read, written = append(read, names.Subscription), append(written, names.Response)
	}
	if r.cfg.Forwards() {
		read = append(read, names.Source)
		if names.Common != "" && !r.started { // later it is suspended like a client's
			written = append(written, names.Common)
		}
	}
	if err := r.awaitTopics(ctx, cluster, slices.Concat(read, written)); err != nil {
		return nil, err
	}
	own := names.Own()
	if r.cfg.TellsPlugins() {
		own = append(own, names.OwnPlugins()...)
	}
	if err := r.ensureOwn(ctx, cluster, own); err != nil {
		return nil, err
	}
	for _, topic := range own {
		read = append(read, topic.Name)
	}
	if r.cfg.Forwards() {
		if err := r.prepareSplit(ctx, cluster); err != nil {
			return nil, err
		}
		read = append(read, names.Split())
	}
	found, err := cluster.Describe(ctx, read...)
	if err != nil {
		return nil, err
	}
	for name, topic := range found {
		// Without splitting, the split topic is watched for its coming.
		if absent := name == names.Split() && r.cfg.SplitPartitions == 0; absent != (topic.Err != nil) {
			return nil, errors.Join(fmt.Errorf("the topic %s changed during the start", name), topic.Err)
		}
	}
	if _, input := names.Forwarder(r.cfg.SplitPartitions > 0); r.cfg.Forwards() && r.cfg.Concurrency > found[input].Partitions() {
		r.log.Warn("there are more workers than partitions, so some will idle: lower --concurrency, add partitions, or use --split-partitions",
			"workers", r.cfg.Concurrency, "partitions", found[input].Partitions(), "topic", input)
	}
	return found, nil
}

func (r *Replica) awaitTopics(ctx context.Context, cluster *kafka.Cluster, names []string) error {
	for said := ""; ; {
		found, err := cluster.Describe(ctx, names...)
		if err != nil {
			return err
		}
		if err = faultsOf(found, names...); err == nil {
			return nil
		}
		if problem := err.Error(); problem != said {
			said = problem
			r.setProblem(errors.New(problem))
			r.log.Warn("waiting for topics", "error", problem)
		}
		if !kafka.Sleep(ctx, 500*time.Millisecond) {
			return ctx.Err()
		}
	}
}

// faultsOf says what keeps some topics from being used.
func faultsOf(found map[string]kafka.Topic, names ...string) error {
	var faults []string
	for _, name := range names {
		switch topic := found[name]; {
		case topic.Err == nil:
		case topic.Fault() == kafka.ReasonMissing:
			faults = append(faults, "the topic "+name+" is missing: create it")
		default:
			faults = append(faults, fmt.Sprintf("the topic %s can't be used: %v", name, topic.Err))
		}
	}
	if len(faults) == 0 {
		return nil
	}
	return errors.New(strings.Join(faults, "; "))
}

// watchTopics returns an error when a topic is deleted or replaced: what was read from it is then void.
func watchTopics(ctx context.Context, cluster *kafka.Cluster, watched map[string]kafka.Topic) error {
	names, missed := slices.Collect(maps.Keys(watched)), map[string]int{}
	for range every(ctx, time.Second) {
		found, _ := cluster.Describe(ctx, names...) // the processors report brokers that are away
		for name, topic := range found {
			if topic.Fault() != kafka.ReasonMissing || watched[name].Err != nil {
				missed[name] = 0
			} else if missed[name]++; missed[name] > 2 { // a broker that has just started may not know it yet
				return fmt.Errorf("the topic %s was deleted", name)
			}
			if topic.Err == nil && topic.ID != watched[name].ID {
				return fmt.Errorf("the topic %s was made anew", name)
			}
		}
	}
	return nil
}
