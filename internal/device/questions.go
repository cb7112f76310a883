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
}

type answer struct {
	question
	Partition int32 `json:"partition"`
	// Missing has, by subscription, the devices without a snapshot of a load.
	Missing map[string]missing `json:"missing,omitempty"`
}

type missing struct {
	// Handles has as many of them as a record has room for.
	Handles []string `json:"handles,omitempty"`
	Count   int      `json:"count"`
}

// openQuestion is one that is yet to be answered.
type openQuestion struct {
	question
	barrier uint64
	heard   time.Time
	// Once the barrier is passed, all that the question waits for has been queued, by this round.
	passed bool
	round  uint64
}

// takeQuestion replaces the client's last question, unless this one only repeats it.
func (p *partition) takeQuestion(q question) {
	work := p.work(q.Client)
	if work.question == nil || work.question.ID != q.ID {
		work.question = &openQuestion{question: q, barrier: p.barriers.next()}
	}
	work.question.heard = time.Now()
}

func (p *partition) answerQuestions() {
	for client, work := range p.clients {
		q := work.question
		if q == nil || time.Since(q.heard) > 10*askAgain { // Nobody waits for one that isn't repeated.
			work.question = nil
			continue
		}
		subscriptions := p.streams.Of(client)
		if !q.passed {
			q.passed, q.round = p.passedFor(client, replaysOf(subscriptions)...) >= q.barrier, p.round
		}
		if q.passed && !p.everything.hasFrom(q.round) && !p.changed.hasFrom(q.round) && !work.owesFrom(q.round) {
			reply := &answer{question: q.question, Partition: p.number, Missing: p.missingOf(work, subscriptions)}
			p.outgoing, work.answered = append(p.outgoing, p.message(Input{Answer: reply}, 0)), true
		}
	}
}

// missingOf lists the devices that each subscription's requests cover, and that have no snapshot of a load.
func (p *partition) missingOf(work *clientWork, subscriptions []stream.Subscription) map[string]missing {
	all, room := map[string]missing{}, kafka.SafeBatchBytes/2
	for handle := range work.missing {
		d := p.streams.Device(handle)
		r := d.Recipient(work.name)
		for _, s := range subscriptions {
			// New terms concern all the subscription's devices, and a resync only its own.
			whole := s.Options.SyncOnStart && (s.Sync.Snapshots == nil || s.Sync.Snapshots.Targets == nil)
			if r == nil || d.Requests[s.ID] == 0 && (!whole || !slices.Contains(r.Notified, s.ID)) {
				continue
			}
			one := all[s.ID]
			if room -= len(handle) + len(`"",`); room > 0 {
				one.Handles = append(one.Handles, handle)
			}
			one.Count++
			all[s.ID] = one
		}
	}
	return all
}

// message makes a record for a partition of the cache's input.
func (o *Owner) message(input Input, partition int32) *kafka.Record {
	return &kafka.Record{Topic: o.Names.CacheInput(), Partition: partition, Headers: []kafka.Header{input.Header()}}
}
