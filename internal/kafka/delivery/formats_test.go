package delivery

import (
	"bytes"
	"fmt"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

func TestCursorsFormat(t *testing.T) {
	stored, err := os.ReadFile("testdata/cursors.v1.json")
	if err != nil {
		t.Fatal(err)
	}
	want := cursors{"cm-events-A": {Offset: 1200, Events: 31, Reason: kafka.ReasonMissing, Since: time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC)}}
	if got, err := decodeCursors(stored); err != nil || !reflect.DeepEqual(got.Cursors, want) {
		t.Errorf("read as %+v, %v", got, err)
	}
	if written, err := encodeCursors(state{cursors: want}); err != nil || !bytes.Equal(written, bytes.TrimSpace(stored)) {
		t.Errorf("written as %s, %v", written, err)
	}
	replaying := state{cursors: want, replays: replays{"A-10": 1767603600000017}}
	if stored, err = os.ReadFile("testdata/cursors.v2.json"); err != nil {
		t.Fatal(err)
	}
	if got, err := decodeCursors(stored); err != nil || !reflect.DeepEqual(got.Replays, replaying.replays) {
		t.Errorf("read as %+v, %v", got, err)
	}
	if written, err := encodeCursors(replaying); err != nil || !bytes.Equal(written, bytes.TrimSpace(stored)) {
		t.Errorf("written as %s, %v", written, err)
	}
	if _, err := decodeCursors([]byte(`{"format":3}`)); err == nil {
		t.Error("a later format was read as holding nothing")
	}
	if got := fmt.Sprintf(pointerFormat, 12, 0xbeef); got != "cmrelay-held/1/12/0000beef" {
		t.Errorf("the commit's metadata is now %q", got)
	}
	if got := position([16]byte{1, 2}, 7); string(got.Value) != "0102000000000000/7" {
		t.Errorf("a row's position is now %q", got.Value)
	}
}
