package plugins

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/cmrelay/cmrelay/internal/onap/inventory"
)

const (
	// A request is repeated after firstWait, and then after twice the last wait, up to longestWait.
	firstWait   = 2 * time.Second
	longestWait = 30 * time.Second
	// The limits of a request. With JSON's escapes it stays under Kafka's default limit for a record.
	requestDevices = 1000
	requestBytes   = 128 << 10
	// rememberedTries bounds the event ids by which a late answer is still known.
	rememberedTries = 32
	// clockSkew is how far a plugin's clock may be behind before its first answers are taken for old ones.
	clockSkew = time.Minute
)

// Request asks a plugin to start or to stop some flows.
type Request struct {
	ID                   string
	Subscription, Plugin string
	Stop                 bool
	// Repeat is set if the plugin has left the last request unanswered.
	Repeat bool
	// Rows has each device's rows next to each other. All have one dataSelector.
	Rows    []Row
	Private map[string]inventory.Properties // by cm-handle
}

// Correlation is the request's correlation id, in NCMP's form.
func (r Request) Correlation() string { return correlation(r.Subscription, r.Plugin) }

func correlation(subscription, plugin string) string { return subscription + "#" + plugin }

// queueKey is all that an answer is sure to say of its request. So each queue has only one request open.
type queueKey struct {
	correlation string
	stop        bool
}

func queueOf(row Row) queueKey {
	return queueKey{correlation(row.Subscription, row.Plugin), row.State == Stopping}
}

// requestQueue has the requests of one kind that go to one plugin under one subscription's id.
type requestQueue struct {
	queueKey
	devices queue // that may have rows to send
	waiters queue // the subscriptions that want them

	// open has the rows of the open request, each with the first try that had it. A repeat may add rows.
	open   map[Row]int
	tries  map[string]int // by event id
	try    int
	opened time.Time
	due    time.Time
}

// newEventID gives a random UUID that starts with the correlation id's checksum. So IsEventID needs no memory.
func newEventID(correlation string) string {
	id := uuid.New()
	binary.BigEndian.PutUint32(id[:], crc32.ChecksumIEEE([]byte(correlation)))
	return id.String()
}

// IsEventID reports whether a text is the event id of some request with this correlation id.
func IsEventID(text, correlation string) bool {
	id, err := uuid.Parse(text)
	return err == nil && binary.BigEndian.Uint32(id[:]) == crc32.ChecksumIEEE([]byte(correlation))
}

// applyAnswers gives the rows as the answers leave them.
func (r *Reconciler) applyAnswers(answers []Answer) (rows []Row) {
	for _, answer := range answers {
		q := r.queues[queueKey{answer.Correlation, answer.Stop}]
		if q == nil || q.open == nil {
			continue
		}
		try, known := q.tries[answer.Request]
		if answer.Request == "" {
			try, known = q.try, time.UnixMilli(answer.Written).After(q.opened.Add(-clockSkew))
		}
		if !known {
			continue
		}
		for _, row := range q.current(r.table) {
			if q.open[row] > try {
				continue
			}
			switch {
			case answer.Stop: // A plugin that refuses to stop has nothing to stop, or never will.
				row.State = ""
			case answer.Accepted:
				row.State = Accepted
			default:
				row.State = Rejected
			}
			rows = append(rows, row)
		}
		q.open = nil
	}
	return rows
}

// current lists the rows of the open request that have not changed since.
func (q *requestQueue) current(table *Table) (rows []Row) {
	handles := map[string]struct{}{}
	for row := range q.open {
		handles[row.Handle] = struct{}{}
	}
	for _, handle := range slices.Sorted(maps.Keys(handles)) {
		rows = append(rows, slices.DeleteFunc(table.rows(handle), func(row Row) bool { return q.open[row] == 0 })...)
	}
	return rows
}

// obsolete reports whether no answer to the open request would change anything.
func (q *requestQueue) obsolete(table *Table) bool {
	for row := range q.open {
		if table.has(row) {
			return false
		}
	}
	return true
}

// requests gives those that are due.
func (r *Reconciler) requests(now time.Time) (requests []Request) {
	// The queue that has waited longest goes first.
	for _, q := range slices.SortedFunc(maps.Values(r.queues), func(a, b *requestQueue) int {
		return cmp.Or(a.due.Compare(b.due), strings.Compare(a.correlation, b.correlation))
	}) {
		if q.obsolete(r.table) {
			q.open, q.tries, q.try, q.opened = nil, map[string]int{}, 0, now
		} else if now.Before(q.due) {
			r.dueAt(q.due)
			continue
		}
		if len(requests) == stepRequests {
			r.dueAt(now)
			break
		}
		switch request := q.fill(r.table, r.world); {
		case len(request.Rows) == 0:
			delete(r.queues, q.queueKey)
		case request.Plugin != "":
			requests = append(requests, q.send(request, now))
			r.dueAt(q.due)
		}
	}
	return requests
}

// fill takes as many rows as one request can hold.
func (q *requestQueue) fill(table *Table, world World) Request {
	request := Request{Stop: q.stop, Private: map[string]inventory.Properties{}}
	var relative []string
	size, seen := 0, 0
	more := func() bool {
		return seen < requestDevices && size < requestBytes && (seen == 0 || request.Plugin != "")
	}
	q.devices.filter(more, func(handle string) bool {
		rows := slices.DeleteFunc(table.rows(handle), func(row Row) bool { return !row.State.unanswered() || queueOf(row) != q.queueKey })
		if len(rows) == 0 {
			return false
		}
		first, private := rows[0], world.Private(handle)
		if seen++; seen > 1 {
			first = request.Rows[0]
		}
		bytes := 3*len(handle) + len(private)
		rows = slices.DeleteFunc(rows, func(row Row) bool {
			if !q.stop && row.DataSelector != first.DataSelector || bytes > requestBytes {
				return true
			}
			bytes += len(row.Filter) + len(row.Datastore)
			return false
		})
		if seen == 1 {
			request.Subscription, request.Plugin, relative = first.Subscription, first.Plugin, relativeFilters(rows)
		} else if len(rows) == 0 || size+bytes > requestBytes || !slices.Equal(relative, relativeFilters(rows)) {
			return true
		}
		request.Rows, request.Private[handle], size = append(request.Rows, rows...), private, size+bytes
		return true
	})
	return request
}

func relativeFilters(rows []Row) (filters []string) {
	for _, row := range rows {
		if row.Relative {
			filters = append(filters, row.Filter)
		}
	}
	return filters
}

func (q *requestQueue) send(request Request, now time.Time) Request {
	request.ID, request.Repeat = newEventID(q.correlation), q.try > 0
	q.due = now.Add(min(firstWait<<min(q.try, 10), longestWait))
	q.try++
	q.tries[request.ID] = q.try
	maps.DeleteFunc(q.tries, func(_ string, try int) bool { return try <= q.try-rememberedTries })
	open := make(map[Row]int, len(request.Rows))
	for _, row := range request.Rows {
		open[row] = cmp.Or(q.open[row], q.try)
	}
	q.open = open
	return request
}
