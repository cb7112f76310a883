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

// TakeOnlyCodecs has the proxy refuse a batch that has another compression. Each refusal counts as a fault.
func (p *Proxy) TakeOnlyCodecs(codecs ...kgo.CompressionCodecType) { p.codecs.Store(&codecs) }

// spoil breaks the checksum of each batch with a codec that isn't taken, so that the broker refuses just those.
// It reports whether there was one.
func (p *Proxy) spoil(request kmsg.Request) (spoiled bool) {
	const checksumAt, codecAt = 17, 22
	produce, produces := request.(*kmsg.ProduceRequest)
	taken := p.codecs.Load()
	if !produces || taken == nil {
		return false
	}
	for _, topic := range produce.Topics {
		for _, partition := range topic.Partitions {
			if codec := kgo.CompressionCodecType(partition.Records[codecAt] & 7); codec != kgo.CodecNone && !slices.Contains(*taken, codec) {
				partition.Records[checksumAt]++ // The request shares the frame's memory.
				p.faults.Add(1)
				spoiled = true
			}
		}
	}
	return spoiled
}

// blameCodec gives the refusals of spoiled batches the error of a cluster that lacks their codec.
func blameCodec(response *kmsg.ProduceResponse) {
	for _, topic := range response.Topics {
		for i, partition := range topic.Partitions {
			if partition.ErrorCode == kerr.CorruptMessage.Code {
				topic.Partitions[i].ErrorCode = kerr.UnsupportedCompressionType.Code
			}
		}
	}
}
