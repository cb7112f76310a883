package delivery

import (
	"testing"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

func TestFenceDropsRowsThatGoBack(t *testing.T) {
	var f Fence
	key := []byte("a")
	admit := func(at int64, topic byte, offset int64, want bool) {
		t.Helper()
		if got := f.Admit(&kafka.Record{Offset: at, Key: key, Headers: []kafka.Header{position([16]byte{topic}, offset)}}); got != want {
			t.Errorf("the row at %d, of input %d: admitted is %t", at, offset, got)
		}
	}
	admit(0, 1, 10, true)
	admit(1, 1, 10, false) // a second verdict on one request
	key = []byte("b")
	admit(1, 1, 10, true) // one input may write many rows
	admit(2, 1, 9, false)
	admit(3, 1, 30, true)
	f.Rewind(2) // goka stopped there, and reads on
	admit(2, 1, 9, false)
	admit(3, 1, 20, true)
	admit(4, 2, 0, true) // the input topic was made again
	if !f.Admit(&kafka.Record{Offset: 5}) {
		t.Error("a row without a position was dropped")
	}
}
