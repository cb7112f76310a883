package kafka

import (
	"bytes"
	"hash"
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

// hashPartitioner takes the hash from a record's Partition field, so that an event's key is hashed
// once for all of its copies, and so that something else can stand in for the key.
type hashPartitioner struct{}

func (p hashPartitioner) ForTopic(string) kgo.TopicPartitioner { return p }
func (hashPartitioner) RequiresConsistency(*Record) bool       { return true }
func (hashPartitioner) Partition(r *Record, n int) int         { return int(r.Partition) % n }

// javaHasher lets goka find a key where Hash put it. It is never negative, so goka's abs() changes nothing.
type javaHasher struct{ bytes.Buffer }

func newJavaHasher() hash.Hash32 { return &javaHasher{} }

func (h *javaHasher) Sum32() uint32  { return uint32(Hash(h.Bytes())) }
func (h *javaHasher) Size() int      { return 4 }
func (h *javaHasher) BlockSize() int { return 4 }

func (h *javaHasher) Sum(b []byte) []byte {
	sum := h.Sum32()
	return append(b, byte(sum>>24), byte(sum>>16), byte(sum>>8), byte(sum))
}
