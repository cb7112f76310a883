package kafka

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestHashAgreesWithTheJavaPartitionerOfFranzGo(t *testing.T) {
	java, random := kgo.StickyKeyPartitioner(nil).ForTopic(""), rand.NewChaCha8([32]byte{})
	for n := range 1000 {
		key := make([]byte, n%50)
		_, _ = random.Read(key)
		if got, want := Hash(key), java.Partition(&Record{Key: key}, math.MaxInt32+1); int(got) != want {
			t.Fatalf("%x gives %d, want %d", key, got, want)
		}
	}
}
