package device

import (
	"slices"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/kafka"
)

// question asks a partition to answer once a client has all that it is owed now.
type question struct {
	Client string `json:"client"`
	ID     string `json:"id"`
	// Heartbeat is set if it is for "current", which doesn't wait for first loads, and only counts devices.
	Heartbeat bool `json:"heartbeat,omitempty"`
}

// questionKey tells questions apart. A client has at most one for "current", and one for its other notices.
type questionKey struct {
	client    string
	heartbeat bool
}

type answer struct {
	question
	Partition int32 `json:"partition"`
	// AsOf is the time before which the partition has written every change.
	AsOf int64 `json:"asOf,omitempty"`
	// Missing has, by subscription, the devices without a snapshot of a load, and Stale those whose trees are stale.
	Missing map[string]handles `json:"missing,omitempty"`
	Stale   map[string]handles `json:"stale,omitempty"`
}

type handles struct {
	// Handles has as many of them as a record has room for.
	Handles []string `json:"handles,omitempty"`
	Count   int      `json:"count"`
}

// openQuestion is one that is yet to be answered.
type openQuestion struct {
	question
	barrier uint64
	heard   time.Time
	// Once a barrier is passed, all that the question waits for has been queued, by this round.
	passed   *barrier
	round    uint64
	answered bool // in the batch at hand
}

// takeQuestion replaces the client's last question of its kind, unless this one only repeats it.
func (p *partition) takeQuestion(q question) {
	work := p.work(q.Client)
	i := slices.IndexFunc(work.questions, func(open *openQuestion) bool { return open.question == q })
	if i < 0 {
		work.questions = slices.DeleteFunc(work.questions, func(open *openQuestion) bool { return open.Heartbeat == q.Heartbeat })
		i, work.questions = len(work.questions), append(work.questions, &openQuestion{question: q, barrier: p.barriers.next()})
	}
	work.questions[i].heard = time.Now()
}

func (p *partition) answerQuestions() {
	for client, work := range p.clients {
		// Nobody waits for one that isn't repeated.
		work.questions = slices.DeleteFunc(work.questions, func(q *openQuestion) bool { return time.Since(q.heard) > 10*askAgain })
		for _, q := range work.questions {
			subscriptions := p.streams.Of(client)
			if q.passed == nil && p.passedFor(client, replaysOf(subscriptions)...) >= q.barrier {
				q.passed, q.round = p.passed, p.round
			}
			if q.passed == nil || p.everything.hasFrom(q.round) || p.changed.hasFrom(q.round) || work.owesFrom(q.round) || !q.Heartbeat && work.loadsFrom(q.round) {
				continue
			}
			p.outgoing, q.answered = append(p.outgoing, p.message(Input{Answer: p.answerTo(q, work, subscriptions)}, 0)), true
		}
	}
}

// answerTo lists each subscription's devices of which the client has no sure copy.
func (p *partition) answerTo(q *openQuestion, work *clientWork, subscriptions []stream.Subscription) *answer {
	reply := &answer{question: q.question, Partition: p.number, AsOf: q.passed.began.UnixMilli(), Missing: map[string]handles{}, Stale: map[string]handles{}}
	room := kafka.SafeBatchBytes / 2
	for handle, state := range work.unsure {
		d, all := p.describe(handle), reply.Missing
		if state == Stale {
			all = reply.Stale
		}
		r := d.Recipient(work.name)
		for _, s := range subscriptions {
			// A synced subscription's notices vouch for all its devices, and a plain one's for those that it has asked for.
			if r == nil || d.Requests[s.ID] == 0 && (!s.Options.SyncOnStart || !slices.Contains(r.Notified, s.ID)) {
				continue
			}
			one := all[s.ID]
			if room -= len(handle) + len(`"",`); room > 0 && !q.Heartbeat {
				one.Handles = append(one.Handles, handle)
			}
			one.Count++
			all[s.ID] = one
		}
	}
	return reply
}

// message makes a record for a partition of the cache's input.
func (o *Owner) message(input Input, partition int32) *kafka.Record {
	return &kafka.Record{Topic: o.Names.CacheInput(), Partition: partition, Headers: []kafka.Header{input.Header()}}
}
