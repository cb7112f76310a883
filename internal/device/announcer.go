package device

import (
	"crypto/rand"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
	"github.com/cmrelay/cmrelay/tables"
)

// askAgain is how long a partition may be silent before it gets its question again. It may have a new owner.
const askAgain = 2 * time.Second

// clientRow is what a client has been told in notices about no one device. It is in partition 0.
type clientRow struct {
	Subscriptions map[string]subscriptionRow `json:"subscriptions"`
	// TopicID and SourceID are those of the client's topic and of the source, to tell when one is made again.
	TopicID  string `json:"topicId"`
	SourceID string `json:"sourceId"`
	// Losses is how far the client has been told of the losses topic, which has the id LossesID.
	Losses   int64  `json:"losses,omitempty"`
	LossesID string `json:"lossesId,omitempty"`
}

// Format gives the versions in which it is stored. Version 1 was in a table of its own.
func (clientRow) Format() versioned.Format { return versioned.Format{Version: 2, Latest: 2} }

// clientKey has the shape of a tree's key, with the cm-handle id that no device has.
func clientKey(client string) string { return handlePrefix("") + client + "/" }

// subscriptionRow is a subscription with notices, or with a request.
type subscriptionRow struct {
	Serial string `json:"serial"`
	// Synced is the number of the last request that is served.
	Synced int64 `json:"synced,omitempty"`
	Ended  bool  `json:"ended,omitempty"`
	// Silent is set if it gets no notices.
	Silent bool `json:"silent,omitempty"`
	// LastGap is the last one that it was told of all devices.
	LastGap mark `json:"lastGap,omitzero"`
}

// announcer writes the notices about no one device. It compares what the tables say with each client's row.
type announcer struct {
	*partition
	rows       map[string]clientRow // nil until they are read
	questions  map[questionKey]*asked
	heartbeats heartbeats
	// due is set if a question has got its last answer, or its notices.
	due bool
}

// asked is a question, and the subscriptions as they were when it was asked.
type asked struct {
	question
	subscriptions []stream.Subscription
	// serials has those of the client's row that were live.
	serials map[string]string
	answers map[int32]answer
	sent    time.Time
	// told is set if the batch at hand has its notices.
	told bool
}

func newAnnouncer(first *partition) *announcer {
	return &announcer{partition: first, questions: map[questionKey]*asked{}}
}

// commit forgets the questions whose notices are written.
func (a *announcer) commit() {
	maps.DeleteFunc(a.questions, func(_ questionKey, q *asked) bool { return q.told })
}

// abort keeps the questions, since their answers stay true.
func (a *announcer) abort() {
	a.rows = nil
	for _, q := range a.questions {
		q.told = false
	}
}

func (a *announcer) takeAnswer(reply answer) {
	if q := a.questions[questionKey{reply.Client, reply.Heartbeat}]; q != nil && q.ID == reply.ID {
		q.answers[reply.Partition] = reply
		a.due = a.due || len(q.answers) == int(a.Partitions)
	}
}

func (a *announcer) announce(changed bool) {
	if !changed && !a.due && a.rows != nil {
		return
	}
	if a.due = false; a.rows == nil {
		a.rows = map[string]clientRow{}
		for key, value := range tree.Children(a.partition.rows(), handlePrefix("")) {
			if row, err := versioned.Unmarshal[clientRow](value); err == nil && len(row.Subscriptions) > 0 {
				a.rows[strings.Trim(key, "/")] = row
			}
		}
	}
	clients := slices.AppendSeq(a.streams.Names(), maps.Keys(a.rows))
	slices.Sort(clients)
	maps.DeleteFunc(a.questions, func(key questionKey, _ *asked) bool { return key.heartbeat && !slices.Contains(clients, key.client) })
	wasDue := a.heartbeats.due
	a.heartbeats = heartbeats{due: map[string]time.Time{}}
	for _, client := range slices.Compact(clients) {
		a.announceTo(client, wasDue)
	}
}

func (a *announcer) announceTo(client string, wasDue map[string]time.Time) {
	subscriptions, old := a.streams.Of(client), a.rows[client]
	next := old
	if next.Subscriptions = maps.Clone(old.Subscriptions); next.Subscriptions == nil {
		next.Subscriptions = map[string]subscriptionRow{}
	}
	if out, works := a.output(client); works {
		a.tellGaps(out, client, subscriptions, &next)
		a.tellProgress(out, client, subscriptions, &next)
		a.tellCurrent(out, client, subscriptions, wasDue)
	} else if len(subscriptions) == 0 && out.topic.Fault() != "" { // It has neither a subscription nor a topic to be told on.
		clear(next.Subscriptions)
		delete(a.questions, questionKey{client, false})
	}
	switch {
	case len(next.Subscriptions) == 0 && len(old.Subscriptions) > 0:
		a.partition.rows().Set(clientKey(client), nil)
		delete(a.rows, client)
	case len(next.Subscriptions) > 0 && !reflect.DeepEqual(next, old):
		row, _ := versioned.Marshal(next) // Strings and numbers always encode.
		a.partition.rows().Set(clientKey(client), row)
		a.rows[client] = next
	}
	for _, s := range subscriptions {
		// The registry forgets what is served, which ends a replay and keeps the next request from repeating it.
		served := next.Subscriptions[s.ID]
		if served.Serial == s.Serial && !reflect.DeepEqual(s.Sync, s.Sync.Without(stream.Served{Snapshots: served.Synced, Replay: served.Synced})) {
			value, _ := versioned.Marshal(tables.RegistryInput{Served: served.Synced}) // It is one number.
			a.outgoing = append(a.outgoing, &kafka.Record{Topic: a.Names.RegistryInput(), Key: []byte(s.ID), Value: value})
		}
	}
}

// tellProgress writes the "ended" and "synced" that all partitions have answered for, and asks about the next ones.
func (a *announcer) tellProgress(out output, client string, subscriptions []stream.Subscription, row *clientRow) {
	q := a.questions[questionKey{client, false}]
	if q != nil && a.answered(q) {
		notices, next := q.progress(*row)
		for _, notice := range slices.Concat(a.expiredReplays(q, *row), notices) {
			out.broadcast(fitted(notice, out.limit))
		}
		// The next batch asks about whatever has happened since.
		row.Subscriptions, q.told, a.due, a.busy = next, true, true, true
		return
	}
	if q == nil {
		q = &asked{question: question{client, rand.Text(), false}, subscriptions: subscriptions, serials: map[string]string{}, answers: map[int32]answer{}}
		for id := range row.Subscriptions {
			q.serials[id] = a.streams.Serial(id)
		}
		notices, next := q.progress(*row)
		if len(notices) == 0 && !slices.ContainsFunc(subscriptions, func(s stream.Subscription) bool { return next[s.ID].Synced != row.Subscriptions[s.ID].Synced }) {
			row.Subscriptions = next
			return
		}
		a.questions[questionKey{client, false}] = q
		a.answered(q)
	}
}

// answered reports whether all partitions have answered, and asks those that haven't if it is time.
func (a *announcer) answered(q *asked) bool {
	if time.Since(q.sent) >= askAgain {
		q.sent = time.Now()
		for number := range a.Partitions {
			if _, answered := q.answers[number]; !answered {
				a.outgoing = append(a.outgoing, a.message(Input{Question: &q.question}, number))
			}
		}
	}
	return len(q.answers) == int(a.Partitions)
}

// progress lists the "ended" and "synced" that the question was for, and gives the client's subscriptions after them.
func (q *asked) progress(row clientRow) (notices []stream.Notice, next map[string]subscriptionRow) {
	next = maps.Clone(row.Subscriptions)
	for _, id := range slices.Sorted(maps.Keys(q.serials)) {
		last, known := next[id]
		if !known {
			continue
		}
		i := slices.IndexFunc(q.subscriptions, func(s stream.Subscription) bool { return s.ID == id })
		var s stream.Subscription
		if i >= 0 {
			s = q.subscriptions[i]
		}
		reason := s.Ended
		if s.Serial != last.Serial && q.serials[id] != last.Serial { // Otherwise it may only go on without notices.
			reason = stream.Deleted
		}
		if reason != "" && !last.Ended && !last.Silent {
			notices = append(notices, stream.Notice{Notice: stream.Ended, Subscription: id, Reason: reason})
		}
		if i < 0 {
			delete(next, id)
			continue
		}
		if s.Serial != last.Serial { // The id has a new subscription, which may be over too.
			if last = (subscriptionRow{Serial: s.Serial}); s.Ended != "" {
				notices = append(notices, stream.Notice{Notice: stream.Ended, Subscription: id, Reason: s.Ended})
			}
		}
		if s.Ended == "" && s.Sync.Number > last.Synced {
			if last.Synced = s.Sync.Number; s.Notified() {
				notice := q.notice(stream.Synced, s)
				notice.RequestID = s.Sync.RequestID
				notices = append(notices, notice)
			}
		}
		last.Ended, last.Silent = s.Ended != "", !s.Options.Notified()
		next[id] = last
	}
	return notices, next
}

// notice adds up the answers for one subscription.
func (q *asked) notice(kind stream.Kind, s stream.Subscription) stream.Notice {
	notice := stream.Notice{Notice: kind, Subscription: s.ID, Missing: []string{}, Stale: []string{}}
	for _, reply := range q.answers {
		missing, stale := reply.Missing[s.ID], reply.Stale[s.ID]
		notice.Missing, notice.MissingCount = append(notice.Missing, missing.Handles...), notice.MissingCount+missing.Count
		notice.Stale, notice.StaleCount = append(notice.Stale, stale.Handles...), notice.StaleCount+stale.Count
		if asOf := timeOf(reply.AsOf); notice.AsOf.IsZero() || asOf.Before(notice.AsOf) {
			notice.AsOf = asOf
		}
	}
	slices.Sort(notice.Missing)
	slices.Sort(notice.Stale)
	return notice
}

// fitted leaves out as many missing and stale devices as a record needs.
func fitted(notice stream.Notice, limit int) stream.Notice {
	for len(notice.Missing)+len(notice.Stale) > 0 && kafka.SizeOf(notice.Record()) > limit {
		notice.Missing, notice.Stale = notice.Missing[:len(notice.Missing)/2], notice.Stale[:len(notice.Stale)/2]
	}
	return notice
}
