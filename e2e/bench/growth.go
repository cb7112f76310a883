package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/loadtest/workload"
)

const (
	syncedClients      = 20
	smallRegionDevices = 10
	tinyTree           = `{"lab:site":{"name":"a"}}`
	// repeats is how often a round does each action.
	repeats = 20
	// afterAction keeps two actions out of one batch, where they would share their cost.
	afterAction = 100 * time.Millisecond
	// afterRound lets the work that the last action left be counted too.
	afterRound = time.Second
	idleTime   = 2 * time.Second
)

// growthCost is what a network of some size makes a replica pay. Its figures have one measure from each round.
type growthCost struct {
	actions []actionCost
	idle    figures // in cores
}

// actionCost is in milliseconds. time is the median, and allCPU the mean. cpu leaves out what the idle replica uses in the same time.
type actionCost struct {
	name              string
	cpu, allCPU, time figures
}

// action is something whose cost must not grow with the network. do returns once its effect can be seen.
type action struct {
	name string
	do   func(ctx context.Context, n int) error
	// undo, if set, follows each round, and is not measured.
	undo func(context.Context) error
}

// syncedNetwork is a network whose devices are all cached. Each synced client has a large region, and the small regions have no client.
type syncedNetwork struct {
	*trialRun
	// lifecycle writes the lifecycle events, and reads the devices table.
	lifecycle *kgo.Client
	// resident has the first large region. visitor subscribes to small ones, and so does the client named plain.
	resident, visitor *subscriber
	plain             string
	// residents has the devices of the first large region. joiners are cached, and not yet in the inventory.
	residents []workload.Device
	joiners   []string
	changes   int
}

func largeRegion(n int) string { return fmt.Sprint("/SubNetwork=Large", n) }
func smallRegion(n int) string { return fmt.Sprint("/SubNetwork=Small", n) }

func deviceIn(region, handle string) workload.Device {
	return workload.Device{Handle: handle, AlternateID: region + "/ManagedElement=" + handle, Properties: []string{"vendor", "lab"}}
}

// growth measures each action in a network of so many devices. The rounds share the network, as it is slow to fill.
func growth(devices int) func(context.Context, *trialRun) error {
	return func(ctx context.Context, s *trialRun) (err error) {
		net := &syncedNetwork{trialRun: s}
		if net.resident, err = s.newSubscriber(ctx); err != nil {
			return err
		}
		defer net.resident.Close()
		if net.visitor, err = s.newSubscriber(ctx); err != nil {
			return err
		}
		defer net.visitor.Close()
		if net.plain, err = s.newClient(ctx); err != nil {
			return err
		}
		if err := net.fill(ctx, s.handles("ne-", devices)); err != nil {
			return err
		}
		if net.lifecycle, err = s.cluster.Client(kgo.ProducerLinger(0), kgo.ConsumeTopics(s.fixture.Names.DevicesTable()),
			kgo.ConsumeResetOffset(kgo.NewOffset().AfterMilli(time.Now().UnixMilli())), kgo.FetchIsolationLevel(kgo.ReadCommitted())); err != nil {
			return err
		}
		defer net.lifecycle.Close()
		return net.measureAll(ctx)
	}
}

// fill announces and loads the devices, and syncs the large regions.
func (net *syncedNetwork) fill(ctx context.Context, handles []string) error {
	var all []workload.Device
	sizes, start := make([]int, syncedClients), time.Now()
	for i, handle := range handles {
		region := i % syncedClients
		all = append(all, deviceIn(largeRegion(region), handle))
		if sizes[region]++; region == 0 {
			net.residents = append(net.residents, all[i])
		}
	}
	for i := range repeats * smallRegionDevices {
		handles = append(handles, fmt.Sprint("small-", i))
		all = append(all, deviceIn(smallRegion(i%repeats), handles[len(handles)-1]))
	}
	for i := range 1 + repeats*net.rounds {
		net.joiners = append(net.joiners, fmt.Sprint("joiner-", i))
	}
	if _, err := net.announce(ctx, net.fixture, net.running[0], slices.Values(all)); err != nil {
		return err
	}
	announced := time.Now()
	if err := net.load(ctx, slices.Concat(handles, net.joiners), tinyTree); err != nil {
		return err
	}
	loaded := time.Now()
	group, syncing := errgroup.WithContext(ctx)
	for region, size := range sizes {
		group.Go(func() (err error) {
			c := net.resident
			if region > 0 {
				if c, err = net.newSubscriber(syncing); err != nil {
					return err
				}
				defer c.Close()
			}
			return c.sync(syncing, "region", []string{largeRegion(region)}, size, len(tinyTree))
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	net.note("%d devices were announced in %.0f s, loaded in %.0f s, and synced to %d clients in %.0f s.",
		len(all), announced.Sub(start).Seconds(), loaded.Sub(announced).Seconds(), syncedClients, time.Since(loaded).Seconds())
	syscall.Sync()
	return net.running[0].awaitRest(ctx)
}

func (net *syncedNetwork) measureAll(ctx context.Context) error {
	// A join follows the property changes, and fails if they have sent the resident anything.
	actions := []action{
		{"a plain subscription", net.subscribePlain, net.unsubscribePlain},
		{"a synced subscription to a small region", net.subscribeSynced, net.unsubscribeSynced},
		{"a property change", net.changeProperty, nil},
		{"a joining device", net.join, nil},
	}
	// The first of each opens the connections that it needs.
	if err := errors.Join(net.changeProperty(ctx, 0), net.join(ctx, 0)); err != nil {
		return err
	}
	cost := &net.growth
	for _, a := range actions {
		cost.actions = append(cost.actions, actionCost{name: a.name})
	}
	for range net.rounds {
		var idle figures
		for i, a := range actions {
			cores, err := net.measure(ctx, a, &cost.actions[i])
			if err != nil {
				return fmt.Errorf("%s: %w", a.name, err)
			}
			idle = append(idle, cores)
		}
		cost.idle = append(cost.idle, sum(idle)/float64(len(idle)))
	}
	for _, a := range cost.actions {
		net.note("%s took %s, and %s of CPU, of which %s beyond idle.", a.name, a.time.text(0, " ms"), a.allCPU.text(1, " ms"), a.cpu.text(1, " ms"))
	}
	net.note("the idle replica used %s.", cost.idle.text(3, " cores"))
	return nil
}

// measure adds a round to an action's cost, and gives the idle CPU that it has taken off.
func (net *syncedNetwork) measure(ctx context.Context, a action, cost *actionCost) (idleCores float64, err error) {
	replica := net.running[0]
	idleCores = replica.coresOver(ctx, idleTime)
	stopProfile := replica.record(ctx, net.profile, net.trial.name+" "+a.name)
	defer stopProfile()
	var times figures
	start, before := time.Now(), replica.cpu()
	for n := range repeats {
		began := time.Now()
		if err := a.do(ctx, n); err != nil {
			return 0, err
		}
		times = append(times, millis(time.Since(began)))
		kafka.Sleep(ctx, afterAction)
	}
	kafka.Sleep(ctx, afterRound)
	used, idle := millis(replica.cpu()-before), idleCores*millis(time.Since(start))
	cost.allCPU = append(cost.allCPU, used/repeats)
	cost.cpu, cost.time = append(cost.cpu, (used-idle)/repeats), append(cost.time, times.median())
	if stopProfile(); a.undo == nil {
		return idleCores, nil
	}
	return idleCores, errors.Join(a.undo(ctx), replica.awaitRest(ctx))
}

func (net *syncedNetwork) plainID(n int) string { return fmt.Sprint(net.plain, ":", n) }

func (net *syncedNetwork) subscribePlain(ctx context.Context, n int) error {
	_, err := net.relay.Create(ctx, subscriptionTo(net.plainID(n), false, smallRegion(n)))
	return err
}

func (net *syncedNetwork) unsubscribePlain(ctx context.Context) error {
	for n := range repeats {
		if _, err := net.relay.Delete(ctx, net.plainID(n)); err != nil {
			return err
		}
	}
	return nil
}

func (net *syncedNetwork) subscribeSynced(ctx context.Context, n int) error {
	return net.visitor.sync(ctx, strconv.Itoa(n), []string{smallRegion(n)}, smallRegionDevices, len(tinyTree))
}

func (net *syncedNetwork) unsubscribeSynced(ctx context.Context) error {
	var ids []string
	for n := range repeats {
		ids = append(ids, strconv.Itoa(n))
	}
	return net.visitor.unsubscribe(ctx, ids...)
}

// changeProperty waits for the device's row in the devices table, since its client is due no record.
func (net *syncedNetwork) changeProperty(ctx context.Context, _ int) error {
	net.changes++
	d := net.residents[net.changes%len(net.residents)]
	event := harness.LifecycleEvent(net.fixture.Names.Lifecycle, "update", d.Handle, d.AlternateID, "vendor", fmt.Sprint("lab", net.changes))
	if err := net.lifecycle.ProduceSync(ctx, event).FirstErr(); err != nil {
		return err
	}
	for {
		fetches := net.lifecycle.PollFetches(ctx)
		if err := fetches.Err(); err != nil || slices.ContainsFunc(fetches.Records(), func(r *kgo.Record) bool { return string(r.Key) == d.Handle }) {
			return err
		}
	}
}

// join registers a cached device in the resident's region, and waits for its snapshot.
func (net *syncedNetwork) join(ctx context.Context, _ int) error {
	d := deviceIn(largeRegion(0), net.joiners[0])
	net.joiners = net.joiners[1:]
	event := harness.LifecycleEvent(net.fixture.Names.Lifecycle, "create", d.Handle, d.AlternateID, d.Properties...)
	if err := net.lifecycle.ProduceSync(ctx, event).FirstErr(); err != nil {
		return err
	}
	m, err := net.resident.Next(ctx)
	if err == nil && (m.CmHandle != d.Handle || !isSnapshot(m, len(tinyTree))) {
		return net.resident.unexpected(m)
	}
	return err
}
