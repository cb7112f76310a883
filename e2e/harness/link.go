package harness

import (
	wire "encoding/binary"
	"io"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// link is one connection through a Proxy. It speaks Kafka's wire format.
type link struct {
	proxy          *Proxy
	client, broker net.Conn
	pending        sync.Map // exchanges by correlation id
	fetched        []string // guarded by proxy.mu
}

type exchange struct {
	response kmsg.Response // empty, of the right kind and version
	verdict  Verdict
	instead  kmsg.Response // replaces the broker's, if it is set
	spoiled  *refusal      // set if its request had a batch that is to be refused
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.broker.Close()
}

func (l *link) requests() {
	defer l.close()
	for {
		frame, err := readFrame(l.client)
		if err != nil {
			return
		}
		reader := kbin.Reader{Src: frame}
		key, version, correlation := reader.Int16(), reader.Int16(), reader.Int32()
		reader.NullableString() // the client's id
		request := kmsg.RequestForKey(key)
		request.SetVersion(version)
		if request.IsFlexible() {
			kmsg.SkipTags(&reader)
		}
		if request.ReadFrom(reader.Src) != nil {
			return
		}
		call := l.describe(request)
		verdict := l.proxy.judge(l, call)
		instead := l.proxy.violation(request)
		if instead != nil {
			// The broker still answers, so that responses keep their order, but it creates nothing.
			request.(*kmsg.CreateTopicsRequest).ValidateOnly = true
			header := len(frame) - len(reader.Src)
			frame = request.AppendTo(frame[:header:header])
		}
		l.pending.Store(correlation, exchange{request.ResponseKind(), verdict, instead, l.proxy.spoil(request, call)})
		if verdict == Cut || writeFrame(l.broker, frame) != nil {
			return
		}
	}
}

func (l *link) responses() {
	defer l.close()
	for {
		frame, err := readFrame(l.broker)
		if err != nil {
			return
		}
		stored, _ := l.pending.LoadAndDelete(int32(wire.BigEndian.Uint32(frame)))
		asked := stored.(exchange)
		if asked.verdict == LoseResponse {
			l.proxy.faults.Add(1)
			return
		}
		if asked.verdict == Slow {
			time.Sleep(100 * time.Millisecond)
		}
		if asked.instead != nil {
			if frame = frame[:4:4]; asked.instead.IsFlexible() {
				frame = append(frame, 0) // The header has no tagged fields.
			}
			frame = asked.instead.AppendTo(frame)
		}
		if key := kmsg.Key(asked.response.Key()); key == kmsg.Metadata || key == kmsg.FindCoordinator || asked.spoiled != nil || asked.verdict == NoRecords {
			reader := kbin.Reader{Src: frame[4:]}
			if asked.response.IsFlexible() {
				kmsg.SkipTags(&reader)
			}
			if asked.response.ReadFrom(reader.Src) != nil {
				return
			}
			if l.rewrite(asked.response); asked.spoiled != nil {
				asked.spoiled.blame(asked.response.(*kmsg.ProduceResponse))
			}
			header := len(frame) - len(reader.Src)
			frame = asked.response.AppendTo(frame[:header:header])
		}
		if writeFrame(l.client, frame) != nil {
			return
		}
	}
}

// rewrite puts the proxy in the broker's place, and empties a fetch.
func (l *link) rewrite(response kmsg.Response) {
	port := int32(l.proxy.listener.Addr().(*net.TCPAddr).Port)
	switch r := response.(type) {
	case *kmsg.MetadataResponse:
		for i := range r.Brokers {
			r.Brokers[i].Port = port
		}
		for _, topic := range r.Topics {
			if topic.Topic != nil {
				l.proxy.topics.Store(topic.TopicID, *topic.Topic)
			}
		}
	case *kmsg.FetchResponse:
		for _, topic := range r.Topics {
			for i := range topic.Partitions {
				topic.Partitions[i].RecordBatches = []byte{}
			}
		}
	case *kmsg.FindCoordinatorResponse:
		r.Port = port
		for i := range r.Coordinators {
			r.Coordinators[i].Port = port
		}
	}
}

func (l *link) describe(request kmsg.Request) Call {
	call := Call{Key: kmsg.Key(request.Key())}
	add := func(name string, id [16]byte) {
		if known, ok := l.proxy.topics.Load(id); ok && name == "" {
			name = known.(string)
		}
		call.Topics = append(call.Topics, name)
	}
	switch r := request.(type) {
	case *kmsg.ProduceRequest:
		for _, topic := range r.Topics {
			add(topic.Topic, topic.TopicID)
		}
	case *kmsg.FetchRequest:
		call.Wait = time.Duration(r.MaxWaitMillis) * time.Millisecond
		for _, topic := range r.Topics {
			add(topic.Topic, topic.TopicID)
		}
	case *kmsg.ListOffsetsRequest:
		for _, topic := range r.Topics {
			call.Topics = append(call.Topics, topic.Topic)
		}
	case *kmsg.MetadataRequest:
		for _, topic := range r.Topics {
			if topic.Topic != nil {
				call.Topics = append(call.Topics, *topic.Topic)
			}
		}
	case *kmsg.OffsetCommitRequest:
		call.Group = r.Group
	case *kmsg.TxnOffsetCommitRequest:
		call.Group = r.Group
	}
	return call
}

func readFrame(conn net.Conn) ([]byte, error) {
	var size uint32
	if err := wire.Read(conn, wire.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(conn, frame)
	return frame, err
}

func writeFrame(conn net.Conn, frame []byte) error {
	buffers := net.Buffers{wire.BigEndian.AppendUint32(nil, uint32(len(frame))), frame}
	_, err := buffers.WriteTo(conn)
	return err
}
