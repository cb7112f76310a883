package kafka

import "encoding/binary"

// Hash is the number from which Java's default partitioner takes a key's partition, modulo their count. It is murmur2
// without its sign. franz-go has that only for a whole record, which would be garbage for each event.
func Hash(key []byte) int32 {
	const seed, m = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		k := binary.LittleEndian.Uint32(key) * m
		h = h*m ^ (k^k>>24)*m
	}
	if len(key) > 0 {
		for i, b := range key {
			h ^= uint32(b) << (8 * i)
		}
		h *= m
	}
	h = (h ^ h>>13) * m
	return int32((h ^ h>>15) & 0x7fffffff)
}
