package kafka

import (
	"bytes"
	"fmt"
	"os"
	"reflect"
	"testing"
	"time"
)

func TestHoldsFormat(t *testing.T) {
	stored, err := os.ReadFile("testdata/holds.v1.json")
	if err != nil {
		t.Fatal(err)
	}
	want := holds{"cm-events-A": {Offset: 1200, Events: 31, Reason: ReasonMissing, Since: time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC)}}
	if got, err := decodeHolds(stored); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read as %+v, %v", got, err)
	}
	if written, err := encodeHolds(want); err != nil || !bytes.Equal(written, bytes.TrimSpace(stored)) {
		t.Errorf("written as %s, %v", written, err)
	}
	if _, err := decodeHolds([]byte(`{"format":2}`)); err == nil {
		t.Error("a later format was read as holding nothing")
	}
	if got := fmt.Sprintf(pointerFormat, 12, 0xbeef); got != "cmrelay-held/1/12/0000beef" {
		t.Errorf("the commit's metadata is now %q", got)
	}
	if got := position([16]byte{1, 2}, 7); string(got.Value) != "0102000000000000/7" {
		t.Errorf("a row's position is now %q", got.Value)
	}
}

// The values are those of Java's Utils.murmur2, as Kafka's own test lists them.
func TestHashIsJavas(t *testing.T) {
	for key, murmur := range map[string]int32{"21": -973932308, "foobar": -790332482, "abc": 479470107} {
		hasher := newJavaHasher()
		_, _ = hasher.Write([]byte(key))
		if want := murmur & 0x7fffffff; Hash([]byte(key)) != want || int32(hasher.Sum32()) != want {
			t.Errorf("%q hashes to %d, want %d", key, Hash([]byte(key)), want)
		}
	}
}
