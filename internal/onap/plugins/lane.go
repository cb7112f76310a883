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

// laneKey is all that an answer is sure to say of its request. So each lane has only one request open.
type laneKey struct {
	correlation string
	stop        bool
}

func laneOf(row Row) laneKey {
	return laneKey{correlation(row.Subscription, row.Plugin), row.State == Stopping}
}

// lane is the requests of one kind that go to one plugin under one subscription's id.
type lane struct {
	laneKey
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

// settle gives the rows as the answers leave them.
func (r *Reconciler) settle(answers []Answer) (rows []Row) {
	for _, answer := range answers {
		l := r.lanes[laneKey{answer.Correlation, answer.Stop}]
		if l == nil || l.open == nil {
			continue
		}
		try, known := l.tries[answer.Request]
		if answer.Request == "" {
			try, known = l.try, time.UnixMilli(answer.Written).After(l.opened.Add(-clockSkew))
		}
		if !known {
			continue
		}
		for _, row := range l.current(r.table) {
			if l.open[row] > try {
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
		l.open = nil
	}
	return rows
}

// current lists the rows of the open request that have not changed since.
func (l *lane) current(table *Table) (rows []Row) {
	handles := map[string]struct{}{}
	for row := range l.open {
		handles[row.Handle] = struct{}{}
	}
	for _, handle := range slices.Sorted(maps.Keys(handles)) {
		rows = append(rows, slices.DeleteFunc(table.rows(handle), func(row Row) bool { return l.open[row] == 0 })...)
	}
	return rows
}

// obsolete reports whether no answer to the open request would change anything.
func (l *lane) obsolete(table *Table) bool {
	for row := range l.open {
		if table.has(row) {
			return false
		}
	}
	return true
}

// requests gives those that are due.
func (r *Reconciler) requests(now time.Time) (requests []Request) {
	// The lane that has waited longest goes first.
	for _, l := range slices.SortedFunc(maps.Values(r.lanes), func(a, b *lane) int {
		return cmp.Or(a.due.Compare(b.due), strings.Compare(a.correlation, b.correlation))
	}) {
		if l.obsolete(r.table) {
			l.open, l.tries, l.try, l.opened = nil, map[string]int{}, 0, now
		} else if now.Before(l.due) {
			r.dueAt(l.due)
			continue
		}
		if len(requests) == stepRequests {
			r.dueAt(now)
			break
		}
		switch request := l.fill(r.table, r.world); {
		case len(request.Rows) == 0:
			delete(r.lanes, l.laneKey)
		case request.Plugin != "":
			requests = append(requests, l.send(request, now))
			r.dueAt(l.due)
		}
	}
	return requests
}

// fill takes as many rows as one request can hold.
func (l *lane) fill(table *Table, world World) Request {
	request := Request{Stop: l.stop, Private: map[string]inventory.Properties{}}
	var relative []string
	size, seen := 0, 0
	more := func() bool {
		return seen < requestDevices && size < requestBytes && (seen == 0 || request.Plugin != "")
	}
	l.devices.sift(more, func(handle string) bool {
		rows := slices.DeleteFunc(table.rows(handle), func(row Row) bool { return !row.State.unanswered() || laneOf(row) != l.laneKey })
		if len(rows) == 0 {
			return false
		}
		first, private := rows[0], world.Private(handle)
		if seen++; seen > 1 {
			first = request.Rows[0]
		}
		bytes := 3*len(handle) + len(private)
		rows = slices.DeleteFunc(rows, func(row Row) bool {
			if !l.stop && row.DataSelector != first.DataSelector || bytes > requestBytes {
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

func (l *lane) send(request Request, now time.Time) Request {
	request.ID, request.Repeat = newEventID(l.correlation), l.try > 0
	l.due = now.Add(min(firstWait<<min(l.try, 10), longestWait))
	l.try++
	l.tries[request.ID] = l.try
	maps.DeleteFunc(l.tries, func(_ string, try int) bool { return try <= l.try-rememberedTries })
	open := make(map[Row]int, len(request.Rows))
	for _, row := range request.Rows {
		open[row] = cmp.Or(l.open[row], l.try)
	}
	l.open = open
	return request
}
