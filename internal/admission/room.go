package admission

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables"
)

// The limits of one cm-handle's row. They are checked against this replica's copy, so requests that are under way can
// pass them a little; a record has room for twice as much. maxSubscribers is also one client's limit on a cm-handle.
const (
	maxSubscribers = 10_000
	maxRowBytes    = 4 << 20
)

// full reports whether the row of any of some targets has no room. The subscription then gets records of its own.
func full(s *routing.Subscriptions, targets []string) bool {
	return slices.ContainsFunc(targets, func(target string) bool {
		row := s.RoutesRow(target)
		return len(row) >= maxRowBytes || entriesIn(row) >= maxSubscribers
	})
}

// entriesIn counts the strings of a stored row, less the envelope's two names. Counting one byte is the fastest way.
func entriesIn(row []byte) int {
	return (bytes.Count(row, []byte(`"`))-bytes.Count(row, []byte(`\"`)))/2 - 2
}

// largestRoutes gives the bytes of the largest change that a new subscription sends, and of the largest
// row that comes of its changes, each with its key.
func largestRoutes(s *routing.Subscriptions, request subscription.Request, ownRecords bool) (change, row []byte) {
	var before []byte
	var most int
	for handle, added := range (&tables.Registration{Live: true, Terms: request.Terms, OwnRecords: ownRecords}).Routes(request.ID) {
		stored := s.RoutesRow(handle)
		if len(handle)+len(added) > len(change) {
			change = []byte(handle + added)
		}
		if size := len(handle) + len(added) + len(stored); size > most {
			most, before, row = size, stored, []byte(handle+added)
		}
	}
	return change, append(row, before...)
}

// A record that one of our topics refuses holds up every request behind it. So the registry measures
// what a request will store, and refuses the request instead.

const (
	// laterRequests is room for what a registry row comes to remember of them.
	laterRequests = 1 << 10
	// shortDetail is what a row that would not fit keeps of a refusal's detail.
	shortDetail = 200
)

// fits reports whether a topic takes the value with so many bytes to spare, and gives the topic's limit if it doesn't.
func (c *checks) fits(topic string, value []byte, spare func(size int) int) (limit int, ok bool) {
	if len(value) <= kafka.SmallRecordBytes {
		return 0, true
	}
	var err error
	if limit = c.limits[topic]; limit == 0 {
		limit, err = c.Brokers.MaxMessageBytes(c.ctx, topic)
		c.limits[topic], c.err = limit, cmp.Or(c.err, err)
	}
	within := func(size int) bool { return size+spare(size)+kafka.FramingBytes <= limit }
	return limit, err != nil || within(len(value)) || within(c.compressedSize(value))
}

// compressedSize is what the subscription processors' codec makes of a value. It adds a hundredth,
// as the producer compresses the value together with the rest of its record.
func (c *checks) compressedSize(value []byte) int {
	size := c.Brokers.CompressedSize(value)
	return size + size/100
}

// room refuses a new subscription whose records our topics would not take.
func (c *checks) room(request subscription.Request) *subscription.Refusal {
	row, _ := versioned.Marshal(tables.Registration{Terms: request.Terms, Job: request.Job}) // Strings always encode.
	if limit, ok := c.fits(c.Names.RegistryTable(), row, func(int) int { return laterRequests }); !ok {
		return tooLargeFor(c.Names.RegistryTable(), limit)
	}
	change, routes := largestRoutes(c.Subscriptions, request, c.input.OwnRecords)
	if limit, ok := c.fits(c.Names.RoutesInput(), change, func(int) int { return 0 }); !ok {
		return tooLargeFor(c.Names.RoutesInput(), limit)
	}
	// This replica's copy lacks the requests that are under way, so they get as much room again.
	if limit, ok := c.fits(c.Names.RoutesTable(), routes, func(size int) int { return size }); !ok {
		return subscription.Refuse(subscription.TooLarge, "A cm-handle has more subscriptions than %s has room for with max.message.bytes=%d: "+
			"delete or merge some, or have that setting raised.", c.Names.RoutesTable(), limit)
	}
	return nil
}

func tooLargeFor(topic string, limit int) *subscription.Refusal {
	return subscription.Refuse(subscription.TooLarge,
		"The subscription does not fit %s with max.message.bytes=%d: split it, or have that setting raised.", topic, limit)
}

// trim leaves out of a row that would not fit what only serves to repeat a reply.
func (c *checks) trim(row tables.Registration) tables.Registration {
	if row.Live && row.Refusal == nil && row.Sync.Snapshots == nil {
		return row
	}
	stored, _ := versioned.Marshal(row)
	if _, ok := c.fits(c.Names.RegistryTable(), stored, func(int) int { return 0 }); ok {
		return row
	}
	if asked := row.Sync.Snapshots; asked != nil && (asked.Targets != nil || asked.Partitions != nil) {
		row.Sync.Snapshots = &stream.Snapshots{Number: asked.Number, All: true}
	}
	if !row.Live {
		row.Terms = nil
	}
	if row.Refusal != nil {
		row.Refusal = subscription.Refuse(row.Refusal.Reason, "%.*s", shortDetail, row.Refusal.Detail)
	}
	return row
}
