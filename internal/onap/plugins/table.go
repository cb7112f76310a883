package plugins

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unique"
)

// maxTouched bounds the changes that are remembered, as on a replica that is not the one to work them off.
const maxTouched = 200_000

// Table is a replica's copy of the plugins table. Any goroutine may use it.
type Table struct {
	mu      sync.Mutex
	devices map[string][]stored // sorted by digest
	// unsettled counts the rows that are asked for or rejected, by cm-handle.
	unsettled map[string]int
	owed      bool
	summary   []Summary // nil after a change

	touched    queue
	touchedAll bool
}

type stored struct {
	digest [digestLength]byte
	Row
}

// NewTable makes an empty table.
func NewTable() *Table { return &Table{devices: map[string][]stored{}, unsettled: map[string]int{}} }

// Set applies a row, or with nil deletes it.
func (t *Table) Set(key string, row *Row) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(key) <= digestLength {
		if key == repliesKey {
			t.owed = row != nil
		}
		return
	}
	handle, digest := key[:len(key)-digestLength], key[len(key)-digestLength:]
	rows := t.devices[handle]
	i, found := slices.BinarySearchFunc(rows, digest, func(s stored, digest string) int { return strings.Compare(string(s.digest[:]), digest) })
	if found {
		t.count(rows[i].Row, -1)
		rows = slices.Delete(rows, i, i+1)
	}
	// A row under another's key could never be deleted.
	if row != nil && row.key() == key {
		for _, text := range [...]*string{&row.Plugin, &row.Datastore, &row.Filter, &row.Subscription, &row.DataSelector, (*string)(&row.State)} {
			*text = unique.Make(*text).Value()
		}
		t.count(*row, +1)
		handle, rows = row.Handle, slices.Insert(rows, i, stored{[digestLength]byte([]byte(digest)), *row})
	}
	if t.devices[handle] = rows; len(rows) == 0 {
		delete(t.devices, handle)
	}
	t.summary = nil
	t.touch(handle)
}

func (t *Table) count(row Row, by int) {
	if row.State != Asked && row.State != Rejected {
		return
	}
	if t.unsettled[row.Handle] += by; t.unsettled[row.Handle] == 0 {
		delete(t.unsettled, row.Handle)
	}
}

// Unsettled lists the cm-handles with a flow that a plugin has rejected or has yet to accept, in no order.
func (t *Table) Unsettled() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.unsettled))
}

// UnsettledCount is the length of Unsettled.
func (t *Table) UnsettledCount() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.unsettled)
}

// Touch says that what is wanted of a cm-handle may have changed.
func (t *Table) Touch(handle string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.touch(handle)
}

func (t *Table) touch(handle string) {
	if !t.touchedAll {
		t.touched.add(handle)
	}
	if len(t.touched.items) > maxTouched {
		t.touched, t.touchedAll = queue{}, true
	}
}

func (t *Table) anyTouched() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.touchedAll || len(t.touched.items) > 0
}

// takeTouched lists the cm-handles that changed since the last call or, if that is asked for or they were too many,
// all that have rows.
func (t *Table) takeTouched(all bool) (handles []string, isAll bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if handles, isAll = t.touched.items, all || t.touchedAll; isAll {
		handles = slices.Sorted(maps.Keys(t.devices))
	}
	t.touched, t.touchedAll = queue{}, false
	return handles, isAll
}

// rows gives a cm-handle's rows, sorted by filter.
func (t *Table) rows(handle string) (rows []Row) {
	t.mu.Lock()
	for _, s := range t.devices[handle] {
		rows = append(rows, s.Row)
	}
	t.mu.Unlock()
	slices.SortStableFunc(rows, func(a, b Row) int { return strings.Compare(a.Filter, b.Filter) })
	return rows
}

func (t *Table) byFlow(handle string) map[Flow]Row {
	t.mu.Lock()
	defer t.mu.Unlock()
	rows := map[Flow]Row{}
	for _, s := range t.devices[handle] {
		rows[s.Flow] = s.Row
	}
	return rows
}

func (t *Table) has(row Row) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.devices[row.Handle], func(s stored) bool { return s.Row == row })
}

func (t *Table) repliesOwed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.owed
}

// Progress says, for each of one cm-handle's wants, whether its plugin has accepted it, has rejected it, or has yet to.
func (t *Table) Progress(wants []Want, visit func(Want, State)) {
	if len(wants) == 0 {
		return
	}
	rows := t.byFlow(wants[0].Handle)
	for _, want := range wants {
		row := rows[want.Flow]
		if row.State == Accepted && covers(row.DataSelector, want.DataSelector) || row.State == Rejected && row.Since >= want.Requested {
			visit(want, row.State)
		} else {
			visit(want, Asked)
		}
	}
}

// Summary counts one plugin's flows by their states.
type Summary struct {
	// Plugin is empty for the devices whose plugin is not known.
	Plugin   string `json:"plugin"`
	Asked    int    `json:"asked"`
	Accepted int    `json:"accepted"`
	Rejected int    `json:"rejected"`
	Stopping int    `json:"stopping"`
	// WaitingSince is when the oldest of the unanswered ones became due.
	WaitingSince time.Time `json:"waitingSince,omitzero"`
}

// Summaries gives one for each plugin, sorted by name. They must not be changed.
func (t *Table) Summaries() []Summary {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.summary != nil {
		return t.summary
	}
	byPlugin := map[string]Summary{}
	for _, rows := range t.devices {
		for _, row := range rows {
			s := byPlugin[row.Plugin]
			s.count(row.Row)
			byPlugin[row.Plugin] = s
		}
	}
	t.summary = slices.AppendSeq([]Summary{}, maps.Values(byPlugin))
	slices.SortFunc(t.summary, func(a, b Summary) int { return cmp.Compare(a.Plugin, b.Plugin) })
	return t.summary
}

func (s *Summary) count(row Row) {
	switch s.Plugin = row.Plugin; row.State {
	case Asked:
		s.Asked++
	case Accepted:
		s.Accepted++
	case Rejected:
		s.Rejected++
	case Stopping:
		s.Stopping++
	}
	if since := time.UnixMilli(row.Since).UTC(); row.State.unanswered() && (s.WaitingSince.IsZero() || since.Before(s.WaitingSince)) {
		s.WaitingSince = since
	}
}

// Waited is how long the oldest unanswered flow has waited.
func (s Summary) Waited(now time.Time) time.Duration {
	if s.WaitingSince.IsZero() {
		return 0
	}
	return max(0, now.Sub(s.WaitingSince))
}
