package mirror

import (
	"maps"
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

// keptReplies is how many replies are remembered, so that one that a crash repeats doesn't pass for a later one.
const keptReplies = 1000

// progress knows whether one subscription's requests are answered. A "synced" names only the latest request that it
// answers, which may be somebody else's. So requests are numbered in the order of their replies.
type progress struct {
	replies int
	numbers map[string]int // by ce_id
	awaited int            // 0 if none is
}

// await makes the next request that is accepted the one to wait for.
func (p *progress) await() { p.awaited = p.replies + 1 }

// replied takes a reply, and its request if that is the client's own.
func (p *progress) replied(reply subscription.Reply, own *subscription.Request) {
	if refusal := reply.Refusal; refusal != nil {
		// A create follows. If another's gets there first, ours changes nothing, and only theirs is answered.
		if own != nil && refusal.Reason == subscription.UnknownID {
			p.await()
		}
		return
	}
	if own != nil && (own.Kind == subscription.Resync || own.Kind == subscription.Modify && own.Options.SyncOnStart) {
		p.await()
	}
	if _, repeat := p.numbers[reply.EventID]; !repeat && reply.EventID != "" {
		p.number(reply.EventID)
	}
}

// number makes a request the latest.
func (p *progress) number(requestID string) {
	p.replies++
	p.numbers[requestID] = p.replies
	if len(p.numbers) > 2*keptReplies {
		maps.DeleteFunc(p.numbers, func(_ string, number int) bool { return number <= p.replies-keptReplies })
	}
}

// heard is what one partition has been told of one subscription.
type heard struct {
	// synced is the last "synced", and requestID the ce_id in it. served is the latest number that one has had.
	synced    report
	requestID string
	served    int
	// live is set if that isn't from the partition's history. unknownSince is when it was found to name an unknown request.
	live         bool
	unknownSince time.Time
	// last is the last "synced" or, if heartbeat is set, "current".
	last      report
	heartbeat bool
}

// answers reports whether a "synced" has come for the awaited request, or for a later one. It may have overtaken its reply.
func (h *heard) answers(p *progress) bool {
	h.served = max(h.served, p.numbers[h.requestID])
	return h.served >= p.awaited
}

// broadcasts collects the notices that come once on every partition.
type broadcasts map[broadcast]map[int32]bool

type broadcast struct {
	kind                    stream.Kind
	reason                  stream.Reason
	subscription, requestID string
	stale                   bool
	asOf                    int64
}

func (b broadcast) reloads() bool { return b.kind == stream.Ended || b.kind == stream.Gap && !b.stale }

// reloadUnderWay reports whether some partitions have yet to get a notice that has them reloaded.
func (b broadcasts) reloadUnderWay() bool {
	for notice := range b {
		if notice.reloads() {
			return true
		}
	}
	return false
}

// whole notes a notice, and reports whether the last of so many partitions has now had it.
func (b broadcasts) whole(notice stream.Notice, partition int32, partitions int) bool {
	key := broadcast{notice.Notice, notice.Reason, notice.Subscription, notice.RequestID, notice.StaleGap, notice.AsOf.UnixMilli()}
	if b[key] == nil {
		b[key] = map[int32]bool{}
	}
	if b[key][partition] = true; len(b[key]) < partitions {
		return false
	}
	delete(b, key)
	return true
}
