package delivery

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// The reasons for a suspension that a topic's metadata doesn't show.
const (
	reasonRefusing   = "topic-refusing" // it refuses copy after copy
	reasonCatchingUp = "catching-up"    // it works, and is getting what was held
)

// probeTimeout is how long a topic that took no writes has to answer a probe.
const probeTimeout = time.Second

type fault struct {
	reason string
	since  time.Time
}

// deferred is the fault of a healthy topic whose copies would make a batch too large or too slow.
func deferred() fault { return fault{reasonCatchingUp, time.Now()} }

// topicBackoff keeps a topic suspended whose metadata looks well and whose writes fail. Each new try delays the other topics, so they get rarer.
type topicBackoff struct {
	reason string
	until  time.Time
	waits  *backoff.ExponentialBackOff
	// unproven is set until a probe has shown that the topic takes writes again.
	unproven bool
}

// faults knows which of the topics that may be suspended are broken. It is shared by a replica's workers.
type faults struct {
	cluster *kafka.Cluster
	topics  func() []string
	log     *slog.Logger
	// probation is how long a topic must work for its next backoff to be the shortest again.
	probation time.Duration

	known     atomic.Pointer[map[string]fault]       // replaced, never changed
	described atomic.Pointer[map[string]kafka.Topic] // likewise
	mu        sync.Mutex
	backoffs  map[string]*topicBackoff
}

func newFaults(cluster *kafka.Cluster, topics func() []string, log *slog.Logger, probation time.Duration) *faults {
	f := &faults{cluster: cluster, topics: topics, log: log, probation: probation, backoffs: map[string]*topicBackoff{}}
	f.known.Store(&map[string]fault{})
	f.described.Store(&map[string]kafka.Topic{})
	return f
}

func (f *faults) current() map[string]fault {
	if f == nil {
		return nil
	}
	return *f.known.Load()
}

func (f *faults) descriptions() map[string]kafka.Topic { return *f.described.Load() }

// probe asks about all topics at once, so a hundred broken ones cost no more than one.
func (f *faults) probe(ctx context.Context) error {
	f.probeUnavailable(ctx)
	_, err := f.update(ctx, nil, func(map[string]kafka.Topic) {})
	return err
}

func (f *faults) update(ctx context.Context, extra []string, judge func(map[string]kafka.Topic)) (map[string]fault, error) {
	names := slices.Concat(f.topics(), extra)
	slices.Sort(names)
	found, err := f.cluster.Describe(ctx, slices.Compact(names)...)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	judge(found)
	now, before, after := time.Now(), f.current(), map[string]fault{}
	maps.DeleteFunc(f.backoffs, func(name string, p *topicBackoff) bool {
		_, wanted := found[name]
		return now.Sub(p.until) > f.probation && (!p.unproven || !wanted)
	})
	for name, topic := range found {
		reason := topic.Fault()
		old, was := before[name]
		if p := f.backoffs[name]; reason == "" && p != nil && (p.unproven || now.Before(p.until)) {
			reason = p.reason
		} else if reason == "" && was && topic.Leaderless() {
			reason = kafka.ReasonUnavailable
		}
		switch {
		case reason != "" && was:
			after[name] = fault{reason, old.since}
		case reason != "":
			after[name] = fault{reason, now}
			f.log.Warn("suspended: events for this topic are held", "topic", name, "reason", reason)
		case was:
			f.log.Info("resumed: this topic works again", "topic", name)
		}
	}
	f.known.Store(&after)
	f.described.Store(&found)
	return after, nil
}

// blame picks the broken topics among those whose writes failed. One topic's fault can fail its
// neighbours in a transaction, so the brokers' word on a topic counts before a write's error.
func (f *faults) blame(ctx context.Context, suspects map[string]error, singledOut bool) map[string]fault {
	names := slices.Collect(maps.Keys(suspects))
	known, _ := f.update(ctx, names, func(found map[string]kafka.Topic) {
		if slices.ContainsFunc(names, func(name string) bool { return found[name].Fault() != "" }) {
			return
		}
		for name, err := range suspects {
			reason := kafka.ReasonFor(err)
			if reason == "" && singledOut && !ownFault(err) {
				reason = kafka.ReasonUnavailable
			}
			if reason != "" {
				f.backOff(name, reason)
			}
		}
	})
	blamed := maps.Clone(known)
	maps.DeleteFunc(blamed, func(name string, _ fault) bool { return suspects[name] == nil })
	return blamed
}

// backOff keeps a topic suspended for a while, longer each time. The caller holds f.mu.
func (f *faults) backOff(topic, reason string) {
	if f.backoffs[topic] == nil {
		f.backoffs[topic] = &topicBackoff{waits: kafka.NewBackoff(kafka.LongestWait)}
	}
	if p := f.backoffs[topic]; time.Now().After(p.until) { // Otherwise another worker has just reported the same fault.
		p.reason, p.until, p.unproven = reason, time.Now().Add(p.waits.NextBackOff()), reason == kafka.ReasonUnavailable
	}
}

// refusing suspends a topic that refuses copy after copy.
func (f *faults) refusing(topic string) fault {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.backOff(topic, reasonRefusing)
	known := maps.Clone(f.current())
	if _, was := known[topic]; !was {
		known[topic] = fault{reasonRefusing, time.Now()}
		f.known.Store(&known)
		f.log.Warn("suspended: events for this topic are held", "topic", topic, "reason", reasonRefusing)
	}
	return known[topic]
}

// probeUnavailable tries the topics that took no writes. It does so apart from any batch, which a real write would hold up.
func (f *faults) probeUnavailable(ctx context.Context) {
	var due []string
	f.mu.Lock()
	for topic, p := range f.backoffs {
		if p.unproven && time.Now().After(p.until) {
			due = append(due, topic)
		}
	}
	f.mu.Unlock()
	if len(due) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	failures, err := f.cluster.ProbeWrites(ctx, due...)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, topic := range due {
		switch p := f.backoffs[topic]; {
		case p == nil || err != nil:
		case failures[topic] == nil:
			p.unproven = false
		default:
			f.log.Debug("this topic still takes no writes", "topic", topic, "error", failures[topic])
			f.backOff(topic, kafka.ReasonUnavailable)
		}
	}
}

// ownFault tells errors of the producer from those of a topic.
func ownFault(err error) bool {
	return slices.ContainsFunc([]error{
		kerr.InvalidProducerEpoch, kerr.ProducerFenced, kerr.InvalidTxnState, kerr.TransactionAbortable,
		kerr.InvalidProducerIDMapping, kerr.TransactionalIDAuthorizationFailed, kerr.SaslAuthenticationFailed,
	}, func(own error) bool { return errors.Is(err, own) })
}
