package processor

import (
	"time"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
	"github.com/cmrelay/cmrelay/internal/kafka/loss"
)

// These are the forwarder's answers to the delivery loop about replays and gaps. See delivery.Holding.

func (f *forwarder) replays() (replays []delivery.Replay) {
	f.subscriptions.Streams().EachReplay(func(client, id string, r stream.Replay) {
		replays = append(replays, delivery.Replay{Name: id, Number: r.Number, Topic: f.names.ClientTopic(client), From: r.From})
	})
	return replays
}

func (f *forwarder) heldLoss(topic string, lost delivery.Gap) *kafka.Record {
	return loss.Loss{
		Kind: loss.HeldExpired, At: time.Now(), HeldFor: topic, Topic: lost.Topic, Partition: lost.Partition, From: lost.From, To: lost.To,
	}.Record(f.names)
}

func (f *forwarder) refusalNotices(r delivery.Rejection) []*kafka.Record {
	_, handle, notified := stream.ReadOrigin(&r.Refused)
	if !notified {
		return nil
	}
	reason := stream.Rejected
	if r.TooLarge {
		reason = stream.TooLarge
	}
	device := f.subscriptions.Streams().Device(handle)
	recipient := device.Recipient(f.names.ClientIn(r.Refused.Topic))
	if recipient == nil {
		return nil
	}
	return stream.Device{Handle: handle, AlternateID: device.AlternateID}.Notice(stream.Gap, reason, recipient.Notified)
}
