package harness

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// CreateTopicPolicy has the proxy refuse a new topic with a setting that isn't allowed, as a managed cluster does.
func (p *Proxy) CreateTopicPolicy(allows func(setting, value string) bool) { p.policy.Store(&allows) }

// violation is the policy's answer to a request that breaks it, or nil.
func (p *Proxy) violation(request kmsg.Request) kmsg.Response {
	create, creates := request.(*kmsg.CreateTopicsRequest)
	allows := p.policy.Load()
	if !creates || allows == nil {
		return nil
	}
	response := create.ResponseKind().(*kmsg.CreateTopicsResponse)
	for _, topic := range create.Topics {
		for _, config := range topic.Configs {
			if !(*allows)(config.Name, *config.Value) {
				refused := kmsg.NewCreateTopicsResponseTopic()
				refused.Topic, refused.ErrorCode = topic.Topic, kerr.PolicyViolation.Code
				refused.ErrorMessage = new(config.Name + "=" + *config.Value + " is not allowed")
				response.Topics = append(response.Topics, refused)
				return response
			}
		}
	}
	return nil
}

// refusal has some batches fail with an error that this broker can't be made to give.
type refusal struct {
	err     *kerr.Error
	applies func(topic string, batch []byte) bool
}

// TakeOnlyCodecs has the proxy refuse a batch that has another compression. Each refusal counts as a fault.
func (p *Proxy) TakeOnlyCodecs(codecs ...kgo.CompressionCodecType) {
	const codecAt = 22
	p.refusal.Store(&refusal{kerr.UnsupportedCompressionType, func(_ string, batch []byte) bool {
		codec := kgo.CompressionCodecType(batch[codecAt] & 7)
		return codec != kgo.CodecNone && !slices.Contains(codecs, codec)
	}})
}

// LackReplicas has the proxy refuse each batch for a topic, as if too few of its replicas were in sync.
func (p *Proxy) LackReplicas(topic string) {
	p.refusal.Store(&refusal{kerr.NotEnoughReplicas, func(to string, _ []byte) bool { return to == topic }})
}

// spoil breaks the checksum of each batch that is to be refused, so that the broker refuses just those.
// It gives the refusal if there was such a batch.
func (p *Proxy) spoil(request kmsg.Request, call Call) (spoiled *refusal) {
	const checksumAt = 17
	produce, produces := request.(*kmsg.ProduceRequest)
	rule := p.refusal.Load()
	if !produces || rule == nil {
		return nil
	}
	for i, topic := range produce.Topics {
		for _, partition := range topic.Partitions {
			if rule.applies(call.Topics[i], partition.Records) {
				partition.Records[checksumAt]++ // The request shares the frame's memory.
				p.faults.Add(1)
				spoiled = rule
			}
		}
	}
	return spoiled
}

// blame gives the spoiled batches the refusal's error.
func (r *refusal) blame(response *kmsg.ProduceResponse) {
	for _, topic := range response.Topics {
		for i, partition := range topic.Partitions {
			if partition.ErrorCode == kerr.CorruptMessage.Code {
				topic.Partitions[i].ErrorCode = r.err.Code
			}
		}
	}
}
