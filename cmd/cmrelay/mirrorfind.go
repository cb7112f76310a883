package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/mirror"
	"github.com/cmrelay/cmrelay/internal/settings"
)

// syncedSubscriptions are those of one client that have syncOnStart.
type syncedSubscriptions struct {
	ids []string
	// latest has the ce_id of each one's latest request, if the registry was read.
	latest map[string]string
	// heartbeats is set if waiting will bring a newer time for all of them.
	heartbeats bool
}

// findSynced asks the registry or, for a user who may not read that, the client's own topics. given takes the place of both.
func findSynced(ctx context.Context, s *settings.Settings, cfg mirror.Config, name string, given []string) (found syncedSubscriptions, err error) {
	if given = slices.Compact(slices.Sorted(slices.Values(given))); given != nil && !cfg.ReadOnly {
		return syncedSubscriptions{ids: given}, nil
	}
	forbidden, err := registryForbidden(ctx, s)
	if err != nil {
		return found, err
	}
	var heartbeats map[string]bool
	hint := "create or modify one with --sync-on-start"
	if forbidden {
		heartbeats, err = inOwnTopics(ctx, s, cfg, name)
		hint += ", or name it with --subscription if its replies and notices have expired"
	} else {
		heartbeats, found.latest, err = inRegistry(ctx, s, name)
	}
	if err != nil {
		return found, err
	}
	found.heartbeats = true
	for _, id := range slices.Sorted(maps.Keys(heartbeats)) {
		if given == nil || slices.Contains(given, id) {
			found.ids, found.heartbeats = append(found.ids, id), found.heartbeats && heartbeats[id]
		}
	}
	if len(found.ids) < len(given) {
		return found, refused("not all of %s are known to exist with syncOnStart", strings.Join(given, ", "))
	} else if found.ids == nil {
		return found, refused("the client %q has no subscription with syncOnStart: %s", name, hint)
	}
	return found, nil
}

func registryForbidden(ctx context.Context, s *settings.Settings) (bool, error) {
	cluster, err := kafka.Open(s.Connection)
	if err != nil {
		return false, err
	}
	defer cluster.Close()
	described, err := cluster.Describe(ctx, s.Names.RegistryTable())
	registry := described[s.Names.RegistryTable()]
	return registry.Unreadable() || errors.Is(registry.Err, kerr.TopicAuthorizationFailed), err
}

func inRegistry(ctx context.Context, s *settings.Settings, name string) (heartbeats map[string]bool, latest map[string]string, _ error) {
	all, err := readSubscriptions(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	heartbeats, latest = map[string]bool{}, map[string]string{}
	for _, sub := range all.Streams().Of(name) {
		if sub.Options.SyncOnStart && sub.Ended == "" {
			heartbeats[sub.ID], latest[sub.ID] = sub.Options.Heartbeat != 0, sub.Sync.RequestID
		}
	}
	return heartbeats, latest, nil
}

func inOwnTopics(ctx context.Context, s *settings.Settings, cfg mirror.Config, name string) (heartbeats map[string]bool, _ error) {
	announced, err := mirror.Announced(ctx, s.Connection, cfg.Topic)
	if err != nil || cfg.ReadOnly {
		return announced, err
	}
	ids, err := mirror.Accepted(ctx, s.Connection, s.Names.Response, name)
	if err != nil {
		return nil, err
	}
	ids = slices.AppendSeq(ids, maps.Keys(announced))
	slices.Sort(ids)
	ids, err = mirror.Syncing(ctx, cfg.Requests, slices.Compact(ids))
	heartbeats = map[string]bool{}
	for _, id := range ids {
		heartbeats[id] = announced[id]
	}
	return heartbeats, err
}
