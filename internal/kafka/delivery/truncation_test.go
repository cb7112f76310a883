package delivery

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAConsumerThatFallsBackToTheStartRepeatsNothing(t *testing.T) {
	inBothModes(t, func(_ *testing.T, f *fixture) {
		f.create("b", nil)
		stop := f.start()
		f.send(1, 1, 1)
		f.drain()
		stop()

		// A new leader that lacks the last records answers so, and the consumer has read none that it could go by.
		var refused atomic.Bool
		f.broker.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			asked := request.(*kmsg.FetchRequest)
			if len(asked.Topics) != 1 || asked.Topics[0].Partitions[0].FetchOffset != 3 {
				return nil, nil, false
			}
			partition := kmsg.NewFetchResponseTopicPartition()
			partition.ErrorCode = kerr.OffsetOutOfRange.Code
			answer := asked.ResponseKind().(*kmsg.FetchResponse)
			answer.Topics = []kmsg.FetchResponseTopic{{
				Topic: asked.Topics[0].Topic, TopicID: asked.Topics[0].TopicID, Partitions: []kmsg.FetchResponseTopicPartition{partition},
			}}
			refused.Store(true)
			return answer, nil, true
		})
		f.start()
		f.until(func() error {
			if !refused.Load() {
				return errors.New("nothing was fetched from the commit")
			}
			return nil
		})
		f.send(1)
		f.drain()
		f.await("a", 0, 4)
	})
}
