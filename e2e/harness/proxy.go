package harness

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Verdict is what a Proxy does with a request.
type Verdict int

// The verdicts.
const (
	Pass         Verdict = iota
	Hold                 // keep it, and all behind it on its connection, until a later rule says otherwise
	Cut                  // close the connection before the broker sees it
	LoseResponse         // let the broker act, then close the connection
	Slow                 // deliver the response a tenth of a second late
	NoRecords            // take the records out of the response to a fetch
)

// Call is a request on its way to the broker.
type Call struct {
	Key    kmsg.Key
	Topics []string      // of a Produce, Fetch, ListOffsets or Metadata request
	Group  string        // of a commit of offsets
	Wait   time.Duration // of a Fetch
}

// Is says whether the call is of this kind and names the topic.
func (c Call) Is(key kmsg.Key, topic string) bool {
	return c.Key == key && slices.Contains(c.Topics, topic)
}

// Rule judges each request once. Calls to a rule never overlap.
type Rule func(Call) Verdict

// Proxy stands between replicas and a single plain-text broker. It puts its own address in the broker's answers,
// so the broker needs no setting and can be shared with other tests.
type Proxy struct {
	d        *Deployment
	listener net.Listener
	topics   sync.Map // names by id, from the metadata that passes
	faults   atomic.Int64
	policy   atomic.Pointer[func(setting, value string) bool]
	refusal  atomic.Pointer[refusal]

	mu      sync.Mutex
	rule    Rule
	changed chan struct{} // closed when the rule is replaced
	links   []*link
}

// Proxy starts a proxy that passes everything.
func (d *Deployment) Proxy() *Proxy {
	d.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(d.t, err)
	p := &Proxy{d: d, listener: listener, changed: make(chan struct{})}
	d.t.Cleanup(p.Close)
	go p.accept()
	return p
}

// Address is where the proxy listens.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

// Launch starts a replica that reaches the broker through the proxy.
func (p *Proxy) Launch(flags ...string) *Replica {
	p.d.t.Helper()
	return p.d.launch([]string{p.Address()}, flags)
}

// Start is Launch, and waits until the replica is ready.
func (p *Proxy) Start(flags ...string) *Replica {
	p.d.t.Helper()
	r := p.Launch(flags...)
	Check(p.d.t, r.AwaitReady(Context(p.d.t)))
	return r
}

// Intercept replaces the rule, and has the held requests judged again. A nil rule passes everything.
func (p *Proxy) Intercept(rule Rule) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rule = rule
	close(p.changed)
	p.changed = make(chan struct{})
}

// Faults counts the requests that have been held or cut, and the responses that have been lost.
func (p *Proxy) Faults() int { return int(p.faults.Load()) }

// AwaitFaults waits until Faults has reached n.
func (p *Proxy) AwaitFaults(n int) {
	p.d.t.Helper()
	EventuallyTrue(p.d.t, "the proxy has met the requests that it waits for", func() bool { return p.Faults() >= n })
}

// CutReaders closes the connections that have fetched a topic.
func (p *Proxy) CutReaders(topic string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		if slices.Contains(l.fetched, topic) {
			l.close()
		}
	}
}

// Close closes every connection, and drops the held requests.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.mu.Lock()
	for _, l := range p.links {
		l.close()
	}
	p.mu.Unlock()
	p.Intercept(func(Call) Verdict { return Cut })
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		broker, err := net.DialTimeout("tcp", p.d.Cluster.Brokers[0], 10*time.Second)
		if err != nil {
			_ = client.Close()
			continue
		}
		l := &link{proxy: p, client: client, broker: broker}
		p.mu.Lock()
		p.links = append(p.links, l)
		p.mu.Unlock()
		go l.requests()
		go l.responses()
	}
}

// judge blocks while the request is held.
func (p *Proxy) judge(l *link, call Call) Verdict {
	for {
		p.mu.Lock()
		if call.Key == kmsg.Fetch {
			// Within a fetch session, a request names only what has changed.
			l.fetched = slices.Compact(slices.Sorted(slices.Values(slices.Concat(l.fetched, call.Topics))))
			call.Topics = l.fetched
		}
		verdict, changed := Pass, p.changed
		if p.rule != nil {
			verdict = p.rule(call)
		}
		p.mu.Unlock()
		if verdict == Hold || verdict == Cut {
			p.faults.Add(1)
		}
		if verdict != Hold {
			return verdict
		}
		<-changed
	}
}
