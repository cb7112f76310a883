package processor

import (
	"bytes"
	"cmp"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/admission"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables"
)

// A record that one of our topics refuses holds up every request behind it. So the registry measures
// what a request will store, and refuses the request instead.

const (
	// smallRecord fits any topic that is of use, so the brokers are not asked about it.
	smallRecord = 1 << 10
	// framing is room for a batch's header, a record's key and a row's position.
	framing = 512
	// laterRequests is room for what a registry row comes to remember of them.
	laterRequests = 1 << 10
	// shortDetail is what a row that would not fit keeps of a refusal's detail.
	shortDetail = 200
)

// fits reports whether a topic takes the value with so many bytes to spare, and gives the topic's limit if it doesn't.
func (c *checks) fits(topic string, value []byte, spare func(size int) int) (limit int, ok bool) {
	if len(value) <= smallRecord {
		return 0, true
	}
	var err error
	if limit = c.limits[topic]; limit == 0 {
		limit, err = c.maxMessageBytes(c.run.Context(), topic)
		c.limits[topic], c.err = limit, cmp.Or(c.err, err)
	}
	within := func(size int) bool { return size+spare(size)+framing <= limit }
	return limit, err != nil || within(len(value)) || within(compressedSize(value))
}

// compressedSize is what the subscription processors' codec makes of a value. It adds a hundredth,
// as the producer compresses the value together with the rest of its record.
func compressedSize(value []byte) int {
	compressor, _ := kgo.DefaultCompressor(kgo.ZstdCompression()) // Only an unknown codec fails.
	compressed, _ := compressor.Compress(new(bytes.Buffer), value)
	return len(compressed) + len(compressed)/100
}

// room refuses a new subscription whose records our topics would not take.
func (c *checks) room(request subscription.Request) *subscription.Refusal {
	row, _ := versioned.Marshal(tables.Registration{Terms: request.Terms, Job: request.Job}) // Strings always encode.
	if limit, ok := c.fits(c.names.RegistryTable(), row, func(int) int { return laterRequests }); !ok {
		return tooLargeFor(c.names.RegistryTable(), limit)
	}
	change, routes := admission.LargestRoutes(c.subscriptions, request, c.input.OwnRecords)
	if limit, ok := c.fits(c.names.RoutesInput(), change, func(int) int { return 0 }); !ok {
		return tooLargeFor(c.names.RoutesInput(), limit)
	}
	// This replica's copy lacks the requests that are under way, so they get as much room again.
	if limit, ok := c.fits(c.names.RoutesTable(), routes, func(size int) int { return size }); !ok {
		return subscription.Refuse(subscription.TooLarge, "A cm-handle has more subscriptions than %s has room for with max.message.bytes=%d: "+
			"delete or merge some, or have that setting raised.", c.names.RoutesTable(), limit)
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
	if _, ok := c.fits(c.names.RegistryTable(), stored, func(int) int { return 0 }); ok {
		return row
	}
	if asked := row.Sync.Snapshots; asked != nil && asked.Targets != nil {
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
