package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

const (
	sourcePartitions = 6
	clientPartitions = 2
	commonClient     = "common"
)

// role is how a client behaves.
type role struct {
	name      string
	permanent []terms // the subscriptions that it keeps
	temporary int     // how many more subscriptions it keeps creating and deleting
	refuses   bool    // its topic is one of those that refuse every copy for a while
	faultName string
	inject    func(*clientTopic, context.Context, random) error

	// These are for synced clients.
	noOldValues bool
	tenant      bool // it has a grant, and a topic that takes only small records
	switches    bool // it changes between plain and synced
	heartbeat   bool // it has one, and keeps its permanent terms
}

func roles() []role {
	inRegion := func(region int) terms {
		return terms{targets: targets{regions: setOf(region)}, branches: setOf(regionBranch)}
	}
	atSite := func(site int) terms { return terms{targets: targets{sites: setOf(site)}, branches: setOf(siteBranch)} }
	return []role{
		{name: "steady", permanent: []terms{everywhere(0, 1), inRegion(0)}},
		{name: "busy", permanent: []terms{everywhere(2), atSite(0)}, temporary: 2},
		{name: "transient", temporary: 2, faultName: "topic forbidden", inject: (*clientTopic).forbid},
		{name: "forbidden", permanent: []terms{everywhere(3), inRegion(1)}, temporary: 1, faultName: "source expired while held", inject: (*clientTopic).forbidAndExpire},
		{name: "recreated", permanent: []terms{everywhere(4), atSite(0)}, temporary: 1, faultName: "topic read, then deleted", inject: (*clientTopic).readAndDelete},
		{name: "deleted", permanent: []terms{everywhere(5)}, faultName: "topic deleted unread", inject: (*clientTopic).deleteUnread},
		{name: "small", permanent: []terms{everywhere(6)}, refuses: true},
		{name: "tiny", permanent: []terms{everywhere(6)}, refuses: true},
		{name: commonClient, faultName: "common topic forbidden", inject: (*clientTopic).forbid},
	}
}

// deployment holds the replicas, topics, load and faults of one mode and one seed.
type deployment struct {
	settings
	name    string
	seed    uint64
	brokers *brokers

	recorder recorder
	faultLog faultLog
	replicas replicas
	topics   []*clientTopic // in the order of roles
	synced   []*syncedClient
	producer *kgo.Client
	ncmp     *httptest.Server
	deleting sync.Mutex  // held while source records are deleted
	repaired atomic.Bool // set once the faults are over

	sourceReader, inputReader, replies, losses, deadLetters, plugin *consumer
	readErr                                                         error // guarded by the recorder

	result *result // nil if the run did not get that far
	err    error
}

func newDeployment(s settings, b *brokers, mode string, seed uint64) *deployment {
	d := &deployment{settings: s, name: fmt.Sprintf("%s-%d", mode, seed), seed: seed, brokers: b}
	d.faultLog.only = s.faults
	d.recorder.exactlyOnce = mode == exactlyOnce
	d.recorder.source, d.recorder.cacheInput, d.recorder.split = d.source(), d.group()+"-cache-input", s.split > 0
	d.recorder.requests, d.recorder.received = map[string]*request{}, map[receipt]bool{}
	d.recorder.plugin, d.recorder.pending = true, map[string]bool{}
	for _, r := range roles() {
		c := d.newTopic(r.name)
		if r.name == commonClient {
			c.topic = d.common()
			c.subscriptions = []*subscription{{terms: terms{targets: targets{handles: allHandles}, branches: allBranches}, create: request{replies: []reply{{}}}}}
		}
		d.topics, d.recorder.clients = append(d.topics, c), append(d.recorder.clients, c.client)
	}
	for _, r := range syncedRoles() {
		d.synced = append(d.synced, d.newSyncedClient(r))
	}
	d.ncmp = d.startNCMP()
	d.replicas = replicas{name: d.name, logs: b.logs, faultLog: &d.faultLog, flags: []string{
		"--brokers=" + strings.Join(b.Brokers, ","),
		"--group=" + d.group(),
		"--source-topic=" + d.source(),
		"--common-topic=" + d.common(),
		"--subscription-topic=" + d.requests(),
		"--response-topic=" + d.responses(),
		"--lifecycle-topic=" + d.lifecycle(),
		"--tell-plugins=predicates",
		"--plugin=" + pluginName,
		"--plugin-request-topic=" + d.pluginRequests(),
		"--plugin-response-topic=" + d.pluginAnswers(),
		"--client-topic=" + d.name + "-to-{client}",
		"--ncmp-url=" + d.ncmp.URL,
		"--verify-interval=" + verifyInterval.String(),
		"--session-timeout=" + sessionTimeout.String(),
		fmt.Sprint("--exactly-once=", d.recorder.exactlyOnce),
		fmt.Sprint("--split-partitions=", s.split),
	}}
	return d
}

func (d *deployment) newTopic(name string) *clientTopic {
	return &clientTopic{
		client: &client{name: name, topic: d.name + "-to-" + name}, brokers: d.brokers, recorder: &d.recorder, deleteSourceRecords: d.deleteRecords,
	}
}

func (d *deployment) group() string     { return d.name + "-relay" }
func (d *deployment) source() string    { return d.name + "-source" }
func (d *deployment) lifecycle() string { return d.name + "-lifecycle" }
func (d *deployment) common() string    { return d.name + "-common" }
func (d *deployment) requests() string  { return d.name + "-subscription" }
func (d *deployment) responses() string { return d.name + "-response" }

func (d *deployment) pluginRequests() string { return d.name + "-plugin-requests" }
func (d *deployment) pluginAnswers() string  { return d.name + "-plugin-answers" }

// prepare makes the topics, starts the replicas, loads the devices' data, and creates the permanent subscriptions.
func (d *deployment) prepare(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*harness.Patience) // for the replicas' start, and then for the first syncs
	defer cancel()
	var making errgroup.Group
	for topic, partitions := range map[string]int{
		d.source(): sourcePartitions, d.requests(): 2, d.responses(): 1, d.lifecycle(): 2, d.pluginRequests(): 2, d.pluginAnswers(): 1,
	} {
		making.Go(func() error { return d.brokers.create(ctx, partitions, nil, topic) })
	}
	for _, c := range d.topics {
		making.Go(func() error { return c.open(ctx) })
	}
	for _, c := range d.synced {
		making.Go(func() error { return c.connect(ctx) })
	}
	if err := making.Wait(); err != nil {
		return err
	}
	if d.producer, err = d.brokers.Client(kgo.ProducerLinger(2*time.Millisecond), kgo.MetadataMinAge(250*time.Millisecond)); err != nil {
		return err
	}
	if d.replies, err = d.brokers.consume(d.responses(), d.takeReply); err != nil {
		return err
	}
	if d.sourceReader, err = d.brokers.consume(d.source(), d.takeSourceRecord, largeFetches()...); err != nil {
		return err
	}
	if err := d.startPlugin(); err != nil {
		return err
	}
	for handle := range firstDevices {
		making.Go(func() error { return d.place(ctx, "create", handle, firstPlacement(handle)) })
	}
	for n := range replicaCount {
		if err := d.replicas.start(ctx, n); err != nil {
			return err
		}
	}
	if err := d.awaitReady(ctx); err != nil {
		return err
	}
	if err := d.followNotices(); err != nil {
		return err
	}
	if err := errors.Join(making.Wait(), d.fillCache(ctx)); err != nil {
		return err
	}
	for _, c := range d.synced {
		making.Go(func() error { return c.begin(ctx, newRandom(d.seed, c.name+"'s first terms")) })
	}
	for i, r := range roles() {
		for n, t := range r.permanent {
			making.Go(func() error { return d.subscribePermanently(ctx, d.topics[i].client, fmt.Sprint("kept", n), t) })
		}
	}
	return making.Wait()
}

// command runs one of cmrelay's commands on the deployment.
func (d *deployment) command(ctx context.Context, args ...string) error {
	_, err := d.output(ctx, args...)
	return err
}

// output runs a command, and gives its standard output.
func (d *deployment) output(ctx context.Context, args ...string) ([]byte, error) {
	cmd, err := harness.Command(ctx, append(args, "--brokers="+strings.Join(d.brokers.Brokers, ","), "--group="+d.group())...)
	if err != nil {
		return nil, err
	}
	var problems strings.Builder
	cmd.Stderr = &problems
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("cmrelay %s: %w: %.1000s%s", strings.Join(args, " "), err, out, &problems)
	}
	return out, nil
}

func (d *deployment) awaitReady(ctx context.Context) error {
	for n, replica := range d.replicas.running {
		if replica == nil {
			continue // its failure to start was already reported
		}
		if err := replica.AwaitReady(ctx); err != nil {
			return fmt.Errorf("replica %d: %w", n, err)
		}
	}
	return nil
}

// flowing reports whether the steady client's newest copy is of an event that was sent a moment ago.
func (d *deployment) flowing() (fresh bool) {
	d.recorder.locked(func() {
		if arrivals := d.topics[0].arrivals; len(arrivals) > 0 {
			e, _ := d.recorder.event(arrivals[len(arrivals)-1].event)
			fresh = time.Since(e.sent) < 3*time.Second
		}
	})
	return fresh
}

// runLoad runs the load and the faults until load ends, and then repairs what is broken.
// A client waits for an outstanding reply until the deadline.
func (d *deployment) runLoad(load, deadline context.Context) error {
	var workers errgroup.Group
	act := func(name string, f func(random) error) {
		workers.Go(func() error { return f(newRandom(d.seed, name)) })
	}
	act("load", func(rng random) error { d.load(load, rng); return nil })
	act("transactions", func(rng random) error { return d.loadInTransactions(load, rng) })
	act("devices", func(rng random) error { return d.changeDevices(load, deadline, rng) })
	act("reports", func(rng random) error {
		return d.faultLog.injectFaults(load, rng, time.Second, func() bool { return true }, d.reportFaults(deadline)...)
	})
	act("replicas", func(rng random) error {
		return d.faultLog.injectFaults(load, rng, 8*time.Second, d.flowing, d.replicas.faults()...)
	})
	act("retention", func(rng random) error {
		return d.faultLog.injectFaults(load, rng, 40*time.Second, d.flowing, d.retentionFaults()...)
	})
	act("refusal", func(rng random) error {
		return d.faultLog.injectFaults(load, rng, 30*time.Second, d.flowing, fault{"topics refusing", d.refuseCopies})
	})
	act("cache", func(rng random) error {
		return d.faultLog.injectFaults(load, rng, 25*time.Second, d.flowing, fault{"cache's input forbidden", d.holdCacheBack})
	})
	for i, r := range roles() {
		c := d.topics[i]
		for n := range r.temporary {
			act(fmt.Sprint(r.name, n), func(rng random) error { d.churn(load, deadline, rng, c.client, fmt.Sprint(n)); return nil })
		}
		act(r.name, func(rng random) error { return d.breakTopic(load, rng, r, c) })
	}
	for _, c := range d.synced {
		act(c.name, func(rng random) error { return d.breakTopic(load, rng, c.role, c.clientTopic) })
		act(c.name+"'s requests", func(rng random) error { return c.run(load, deadline, rng) })
	}
	return workers.Wait()
}

// breakTopic injects a role's fault, if it has one, until ctx ends.
func (d *deployment) breakTopic(ctx context.Context, rng random, r role, c *clientTopic) error {
	if r.inject == nil {
		return nil
	}
	return d.faultLog.injectFaults(ctx, rng, 30*time.Second, d.flowing, fault{r.faultName, func(ctx context.Context, rng random) error {
		d.faultLog.note("%s: %s", r.faultName, r.name)
		return r.inject(c, ctx, rng)
	}})
}

// drain sends a last event for each cm-handle, and waits until every client has them all, the synced clients are equal to
// the devices, and the plugin is set right.
func (d *deployment) drain(ctx context.Context) error {
	d.repaired.Store(true)
	var subscribing errgroup.Group
	for _, c := range d.topics {
		if c.name != commonClient {
			subscribing.Go(func() error { return d.subscribePermanently(ctx, c.client, "end", everywhere(endBranch)) })
		}
	}
	if err := subscribing.Wait(); err != nil {
		return err
	}
	var last []int
	for handle := range handleCount {
		last = append(last, d.publish(d.producer, event{handle: handle, branches: setOf(endBranch)}))
	}
	err := harness.Until(ctx, func() error {
		for _, c := range d.topics {
			for handle, id := range last {
				if !d.recorder.hasReceived(c.client, id) {
					return fmt.Errorf("%s has not got the last event of CH-%d", c.name, handle)
				}
			}
		}
		return nil
	})
	err = errors.Join(err, d.awaitReady(ctx), d.sourceReader.catchUp(ctx), d.losses.catchUp(ctx), d.finishSynced(ctx, last))
	d.awaitPlugin(ctx)
	return err
}

// finishSynced takes the synced clients' final views, and ends their subscriptions, so that the plugin is left with the others'.
func (d *deployment) finishSynced(ctx context.Context, last []int) error {
	catchingUp, cancel := context.WithTimeout(ctx, recovery/2+d.backOff())
	defer cancel()
	final, err := d.awaitTruth(catchingUp, last)
	if err != nil {
		return err
	}
	var finishing, leaving errgroup.Group
	for _, c := range d.synced {
		finishing.Go(func() error { return c.finish(catchingUp, final) })
	}
	if err = finishing.Wait(); err == nil {
		err = d.checkQueries(ctx, final)
	}
	for _, c := range d.synced {
		leaving.Go(func() error { return c.unsubscribe(ctx) })
	}
	return errors.Join(err, leaving.Wait())
}

// verify stops the replicas, reads every topic to its end, and checks the history.
func (d *deployment) verify(ctx context.Context) error {
	stopped := d.replicas.endAll(ctx, syscall.SIGTERM)
	err := retry(ctx, d.producer.Flush)
	for _, c := range d.consumers() {
		err = errors.Join(err, c.catchUp(ctx))
	}
	d.recorder.locked(func() {
		if err = errors.Join(err, d.readErr); err == nil {
			d.recorder.late = d.replicas.late
			d.result = check(&d.recorder.history)
			if d.result.claims["current"] == 0 || d.result.steps[repairStep] == 0 {
				err = errors.New("no heartbeat or no repair was checked, so the run proves too little")
			}
		}
	})
	return errors.Join(stopped, err)
}

func (d *deployment) consumers() []*consumer {
	all := []*consumer{d.sourceReader, d.inputReader, d.replies, d.losses, d.deadLetters, d.plugin}
	for _, c := range d.topics {
		all = append(all, c.consumer)
	}
	for _, c := range d.synced {
		all = append(all, c.consumer)
	}
	return all
}

func (d *deployment) close(ctx context.Context) {
	d.err = errors.Join(d.err, d.replicas.endAll(ctx, syscall.SIGKILL))
	d.ncmp.Close()
	for _, c := range d.consumers() {
		c.close()
	}
	for _, c := range d.synced {
		c.close()
	}
	if d.producer != nil {
		d.producer.Close()
	}
	d.saveLogs()
}
