package pages

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"
)

const (
	askInterval = 3 * time.Second
	askTimeout  = 5 * time.Second
	// answerWait is how long a page waits for the brokers, which may be the very trouble that it must show.
	answerWait = 100 * time.Millisecond
)

var errNoAnswer = errors.New("the brokers have not answered yet")

// asked is something that only the brokers know. They are asked only while somebody looks, and once for all who do.
type asked[T any] struct {
	// ask gets the last answer, so that it can read only what is new.
	ask func(context.Context, T) (T, error)

	mu        sync.Mutex
	last      T
	err       error
	at, began time.Time
	asking    chan struct{} // closed when the answer is there; nil while none is awaited
}

// refresh asks again if that is due, and gives the time until which a page should wait for the answer.
func (a *asked[T]) refresh() (answered <-chan struct{}, deadline time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.asking == nil && time.Since(a.at) > askInterval {
		a.asking, a.began = make(chan struct{}), time.Now()
		go a.update(a.last)
	}
	if a.recent() {
		return nil, time.Time{}
	}
	return a.asking, a.began.Add(answerWait)
}

func (a *asked[T]) recent() bool { return time.Since(a.at) <= 3*askInterval }

func (a *asked[T]) update(last T) {
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	answer, err := a.ask(ctx, last)
	a.mu.Lock()
	defer a.mu.Unlock()
	close(a.asking)
	a.last, a.err, a.at, a.asking = answer, err, time.Now(), nil
}

// latest gives nothing that is more than a few seconds old. With an error, it may give a part.
func (a *asked[T]) latest() (answer T, err error) {
	answered, deadline := a.refresh()
	select {
	case <-answered:
	case <-time.After(time.Until(deadline)):
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.recent() {
		return answer, errNoAnswer
	}
	return a.last, a.err
}

// askedEach is asked for things of one kind. It forgets those that nobody looks at.
type askedEach[K comparable, T any] struct {
	ask func(context.Context, K) (T, error)

	mu  sync.Mutex
	all map[K]*asked[T]
}

func (e *askedEach[K, T]) of(key K) *asked[T] {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.all == nil {
		e.all = map[K]*asked[T]{}
	}
	maps.DeleteFunc(e.all, func(_ K, a *asked[T]) bool { return a.idle() })
	if e.all[key] == nil {
		e.all[key] = &asked[T]{ask: func(ctx context.Context, _ T) (T, error) { return e.ask(ctx, key) }}
	}
	return e.all[key]
}

func (a *asked[T]) idle() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.asking == nil && !a.at.IsZero() && !a.recent()
}
