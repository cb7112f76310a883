package gokaclient

import (
	"testing"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// The values are those of Java's Utils.murmur2, as Kafka's own test lists them.
func TestHashIsJavas(t *testing.T) {
	for key, murmur := range map[string]int32{"21": -973932308, "foobar": -790332482, "abc": 479470107} {
		hasher := newJavaHasher()
		_, _ = hasher.Write([]byte(key))
		if want := murmur & 0x7fffffff; kafka.Hash([]byte(key)) != want || int32(hasher.Sum32()) != want {
			t.Errorf("%q hashes to %d, want %d", key, kafka.Hash([]byte(key)), want)
		}
	}
}
