package device

import (
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/yang/difference"
	"github.com/cmrelay/cmrelay/internal/yang/match"
)

const (
	// leastLimit is the size below which a topic is of no use.
	leastLimit = 1_000
	// limitMemory is how long a refusal counts. After that, larger records are tried again.
	limitMemory = 5 * time.Minute
	// refusalRest is the least time between two tries that a client asks for. Each refusal has everybody's batch done again.
	refusalRest = 5 * time.Second
	// keptParts bounds how many compiled parts are remembered.
	keptParts = 4096
)

// output is one client's topic.
type output struct {
	run   batchRun
	name  string
	topic kafka.Topic
	limit int
	// refused is the size of the smallest record that the topic has refused, or 0.
	refused int
}

// output reports whether the client's topic takes records now.
func (p *partition) output(client string) (out output, works bool) {
	out = output{run: p.run, name: p.Names.ClientTopic(client), limit: kafka.SafeBatchBytes}
	if known, found := p.limits[out.name]; found {
		out.limit, out.refused = min(out.limit, known.size/2), known.size
	}
	out.topic, works = p.run.Topic(out.name)
	return out, works
}

// send writes records about a device.
func (o output) send(records ...*kafka.Record) {
	for _, record := range records {
		o.run.Copy(o.name, record, record.Value, stream.PartitionOf(record.Key, o.topic.Partitions()))
	}
}

// broadcast writes a notice to every partition.
func (o output) broadcast(notice stream.Notice) {
	notice.Partitions = o.topic.Partitions()
	record := notice.Record()
	for number := range int32(o.topic.Partitions()) {
		o.run.Copy(o.name, record, record.Value, number)
	}
}

// limits has, by topic, the smallest record that was too large for it. cmrelay may not read the settings of clients' topics.
type limits map[string]refusal

type refusal struct {
	size int
	at   time.Time
}

func (l limits) forgetOld() {
	for topic, known := range l {
		if time.Since(known.at) > limitMemory {
			delete(l, topic)
		}
	}
}

// reconsider forgets a refusal from before a request, since the topic may take more by now. It reports false if that is too soon.
func (l limits) reconsider(topic string, asked time.Time) bool {
	if at := l[topic].at; at.Before(asked) {
		if time.Since(at) < refusalRest {
			return false
		}
		delete(l, topic)
	}
	return true
}

// Refused is told of a record that its topic will never take, and reports whether the next try will be different.
func (o *Owner) Refused(record *kafka.Record, tooLarge bool) bool {
	size := kafka.SizeOf(record)
	if known, found := o.limits[record.Topic]; !tooLarge || size < 2*leastLimit || found && size >= known.size {
		return false
	}
	o.limits[record.Topic] = refusal{size, time.Now()}
	return true
}

// parts has the clients' parts, compiled. Clients with the same filters and grant share one.
type parts struct {
	compiler *match.Compiler
	byDigest map[uint64]*difference.Part
}

func (p *parts) init(compiler *match.Compiler) {
	p.compiler, p.byDigest = compiler, map[uint64]*difference.Part{}
}

func (p *parts) of(r *routing.Recipient) (part *difference.Part, err error) {
	if part = p.byDigest[r.Digest]; part != nil {
		return part, nil
	}
	if len(p.byDigest) >= keptParts {
		clear(p.byDigest)
	}
	if part, err = difference.NewPart(p.compiler, r.Scopes, r.Grant); err == nil {
		p.byDigest[r.Digest] = part
	}
	return part, err
}
