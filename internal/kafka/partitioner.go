package kafka

import (
	"math"

	"github.com/twmb/franz-go/pkg/kgo"
)

var javaPartitioner = kgo.StickyKeyPartitioner(nil).ForTopic("") // stateless for a record with a key

// Hash is the number from which Java's default partitioner takes a key's partition, modulo their count.
func Hash(key []byte) int32 {
	if key == nil {
		key = []byte{}
	}
	return int32(javaPartitioner.Partition(&Record{Key: key}, math.MaxInt32+1))
}
