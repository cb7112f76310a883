package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	relay "github.com/cmrelay/cmrelay/client"
)

// sampleEvery says after which of a device's events a mirror's tree is compared, counting from its snapshot.
const sampleEvery = 10

// changed looks, after every change, for what the mirror must not hold.
func (m *mirrorClient) changed(change relay.Change) {
	handle := handleOf(change.CmHandle)
	m.mu.Lock()
	_, possible := share(m.recent, handle)
	// Changes may be missing until a later snapshot if the device moves, a subscription is deleted, or the topic is.
	unbroken := !m.losesRecords && !m.deleting &&
		(handle < fixedDevices || !slices.ContainsFunc(m.recent, func(t terms) bool { return t.regions|t.sites != 0 }))
	m.mu.Unlock()
	m.followed.Add(1)
	if m.applied[handle]++; change.Edits == nil {
		m.followed.Store(0)
		m.applied[handle] = 0
		m.log.Info("tree", "cm_handle", change.CmHandle, "removed", change.Removed)
	} else if unbroken && m.applied[handle]%sampleEvery == 1 {
		m.sample(change)
	}
	for branch := range (allBranches &^ possible).members() {
		if node, err := m.mirror.Get(change.CmHandle, fmt.Sprint("/p/c", branch)); !errors.Is(err, relay.ErrNotFound) {
			m.recorder.locked(func() {
				m.recorder.outside = append(m.recorder.outside,
					fmt.Sprintf("%s at %s, %s has %.60s, and may have the branches %s", m.name, clock(time.Now()), change.CmHandle, node, possible))
			})
		}
	}
}

func handleOf(id string) int { return slices.Index(allHandles.names("CH-%d"), id) }

// awaitSynced records what the mirror holds once it has all that was asked for. From then on only the present terms count.
func (m *mirrorClient) awaitSynced(ctx context.Context) error {
	if err := m.mirror.Synced(ctx); err != nil {
		return fmt.Errorf("%s is not synced: %w", m.name, err)
	}
	m.log.Info("synced")
	m.mu.Lock()
	m.recent = slices.Clone(m.terms)
	m.mu.Unlock()
	v, err := m.view()
	m.recorder.locked(func() { m.recorder.views = append(m.recorder.views, v) })
	return err
}

func (m *mirrorClient) view() (view, error) {
	v := view{mirror: m.name, topic: m.topic, terms: slices.Clone(m.terms), asked: m.asked, trees: map[int]tree{}}
	for _, id := range m.mirror.Devices() {
		text, err := m.mirror.Get(id, "/")
		if errors.Is(err, relay.ErrNotFound) { // It has just left.
			continue
		} else if err == nil {
			v.trees[handleOf(id)], err = parseTree(text)
		}
		if err != nil || handleOf(id) < 0 {
			return v, errors.Join(fmt.Errorf("%s holds %.200s for %q", m.name, text, id), err)
		}
	}
	v.taken = time.Now()
	return v, nil
}

// sample records a device's tree just after an event. It must then have all earlier changes too, which shows at once
// whether the stream joins up with the snapshot. A change of terms brings a snapshot before any event, so the tree's
// branches are those to compare.
func (m *mirrorClient) sample(change relay.Change) {
	handle := handleOf(change.CmHandle)
	v := view{mirror: m.name, topic: m.topic, trees: map[int]tree{}, applied: -1}
	if id := regexp.MustCompile(`"b\d":(\d+)`).FindSubmatch(change.Edits[len(change.Edits)-1].Value); id != nil {
		v.applied, _ = strconv.Atoi(string(id[1]))
	}
	text, err := m.mirror.Get(change.CmHandle, "/")
	if err == nil {
		v.trees[handle], err = parseTree(text)
	}
	held := terms{targets: targets{handles: setOf(handle)}}
	for branch := range branchCount {
		if _, has := v.trees[handle][fmt.Sprint("c", branch)]; has {
			held.branches |= setOf(branch)
		}
	}
	v.terms, v.taken = []terms{held}, time.Now()
	m.recorder.locked(func() {
		if _, known := m.recorder.event(v.applied); err != nil || !known {
			m.recorder.outside = append(m.recorder.outside, fmt.Sprintf("%s holds %.200s for %s after the edits %s", m.name, text, change.CmHandle, change.Edits))
		} else {
			m.recorder.views = append(m.recorder.views, v)
		}
	})
}
