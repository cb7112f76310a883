package requester

import (
	"context"
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cmrelay/cmrelay/codecs/request"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

var errClosed = errors.New("the client is closed")

// Watcher is told of replies, each subscription's in the order in which cmrelay took the requests. The request is
// nil unless this client sent it. Ask returns only after the watcher has, so a watcher must not use the client.
type Watcher func(reply subscription.Reply, asked *subscription.Request)

// replies reads the response topic in the background, and gives each reply to whoever waits for it.
type replies struct {
	conn  kafka.Connection
	topic string
	// life ends when the client is closed.
	life    context.Context
	end     context.CancelFunc
	reading sync.WaitGroup

	mu       sync.Mutex
	started  bool
	waiting  map[string]waiter // by the request's ce_id
	watchers map[*Watcher]bool
}

type waiter struct {
	asked    *subscription.Request
	answered chan<- answer
}

type answer struct {
	reply subscription.Reply
	err   error
}

func newReplies(conn kafka.Connection, topic string) *replies {
	r := &replies{conn: conn, topic: topic, waiting: map[string]waiter{}, watchers: map[*Watcher]bool{}}
	r.life, r.end = context.WithCancel(context.Background())
	return r
}

// start makes sure that no later reply is missed. A client that only publishes never reads the topic.
func (r *replies) start(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.life.Err() != nil {
		return errClosed
	} else if r.started {
		return nil
	}
	follower, err := records.Follow(ctx, r.conn, r.topic, records.Range{OnlyNew: true})
	if r.started = err == nil; r.started {
		r.reading.Go(func() { r.read(follower) })
	}
	return err
}

func (r *replies) close() {
	r.mu.Lock()
	r.end()
	r.mu.Unlock()
	r.reading.Wait()
}

func (r *replies) read(follower *records.Follower) {
	defer follower.Close()
	defer r.fail(errClosed)
	for r.life.Err() == nil {
		polled, err := follower.Poll(r.life)
		if errors.Is(err, kerr.TopicAuthorizationFailed) { // Any other fault may pass before the request's time is up.
			r.fail(err)
		}
		for _, record := range polled {
			if reply, err := request.DecodeReply(record.Headers, record.Value); err == nil {
				r.give(reply)
			}
		}
	}
}

func (r *replies) give(reply subscription.Reply) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w, own := r.waiting[reply.EventID]
	for watcher := range r.watchers {
		(*watcher)(reply, w.asked)
	}
	if own {
		delete(r.waiting, reply.EventID)
		w.answered <- answer{reply: reply}
	}
}

func (r *replies) fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range r.waiting {
		w.answered <- answer{err: err}
	}
	clear(r.waiting)
}

func (r *replies) expect(asked *subscription.Request) (_ <-chan answer, forget func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	answered := make(chan answer, 1)
	r.waiting[asked.EventID] = waiter{asked, answered}
	return answered, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.waiting, asked.EventID)
	}
}

func (r *replies) watch(watcher Watcher) (stop func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watchers[&watcher] = true
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.watchers, &watcher)
	}
}
