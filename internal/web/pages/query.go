package pages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// A query of a large network takes far longer than a page may. So it runs beside the page, which shows what it has found
// so far.

const (
	// shownNodes is how many nodes the pages of one query have together.
	shownNodes = 1000
	// queriesAtOnce bounds the queries of a replica's pages and downloads, and keptQueries the answers that it holds.
	queriesAtOnce = 4
	keptQueries   = 16
	// queryPatience is how long a query goes on, and its answer is kept, while nobody looks.
	queryPatience = time.Minute
)

var (
	errBusy     = fmt.Errorf("this replica is running %d queries already: try again in a moment", queriesAtOnce)
	errNoTarget = errors.New("the target takes no device with data sync on")
)

// question is all that a query's address has.
type question struct{ Filter, Target string }

func questionOf(r *http.Request) (q question, err error) {
	v := visit{request: r}
	if q = (question{v.field("filter"), v.field("target")}); q.Filter == "" {
		return q, errors.New("the filter is empty: write / for whole trees")
	} else if err := path.CheckFilter(q.Filter); err != nil {
		return q, fmt.Errorf("the filter is not valid: %w", err)
	}
	return q, nil
}

// ask tells chosen how many devices it will ask.
func (s *Site) ask(ctx context.Context, q question, chosen func(int), to device.Findings) error {
	select {
	case s.queries.turns <- struct{}{}:
		defer func() { <-s.queries.turns }()
	default:
		return errBusy
	}
	d, err := s.replica.Deployment(ctx)
	if err != nil {
		return err
	}
	handles := d.CachedOf(cmp.Or(q.Target, subscription.AnyTarget))
	if len(handles) == 0 {
		return errNoTarget
	}
	chosen(len(handles))
	return d.Query(ctx, q.Filter, handles, to)
}

// run is a query that is under way or done.
type run struct {
	finder
	began   time.Time
	devices atomic.Int64
	done    chan struct{}
	err     error // set before done is closed
	// shown is set once a page has shown the whole answer.
	shown atomic.Bool
	// abandon ends it.
	abandon *time.Timer
}

type queries struct {
	turns chan struct{}
	mu    sync.Mutex
	runs  map[question]*run
}

// runOf starts a query, unless that is under way. An answer that has been shown serves only for its other pages.
func (s *Site) runOf(q question, otherPage bool) *run {
	all := &s.queries
	all.mu.Lock()
	defer all.mu.Unlock()
	if r := all.runs[q]; r != nil && (otherPage || !r.shown.Load()) {
		r.abandon.Reset(queryPatience)
		return r
	}
	ctx, cancel := context.WithCancel(context.Background())
	r := &run{finder: finder{most: shownNodes}, began: time.Now(), done: make(chan struct{})}
	r.abandon = time.AfterFunc(queryPatience, func() {
		cancel()
		all.mu.Lock()
		defer all.mu.Unlock()
		maps.DeleteFunc(all.runs, func(_ question, other *run) bool { return other == r })
	})
	for _, old := range all.runs {
		if old == all.runs[q] || len(all.runs) >= keptQueries && old.shown.Load() {
			old.abandon.Reset(0)
		}
	}
	all.runs[q] = r
	go func() {
		defer close(r.done)
		if r.err = s.ask(ctx, q, func(n int) { r.devices.Store(int64(n)) }, r); errors.Is(r.err, errEnough) {
			r.err = nil
		}
	}()
	return r
}

type queryPage struct {
	question
	Problem error

	Began   time.Time // zero until something is asked
	Running bool
	Devices int64
	findings
	Paging paging
}

func (s *Site) query(v *visit) {
	p := &queryPage{}
	v.Still = true
	v.show("query", "Query", "query", p)
	var err error
	if p.question, err = questionOf(v.request); !v.request.URL.Query().Has("filter") {
		return
	} else if err != nil {
		v.status, p.Problem = http.StatusBadRequest, err
		return
	}
	r := s.runOf(p.question, v.field("page") != "")
	select {
	case <-r.done:
		r.shown.Store(true)
		p.Problem = r.err
	case <-time.After(answerWait):
		p.Running, v.Still = true, false
	}
	p.Began, p.Devices, p.findings = r.began, r.devices.Load(), r.soFar()
	p.Nodes, p.Paging = pageOf(v, p.Nodes, 2*pageSize)
}
