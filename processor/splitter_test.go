package processor

import (
	"encoding/hex"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
)

func TestSplitFormat(t *testing.T) {
	stored, err := os.ReadFile("testdata/split-header.v1.hex")
	if err != nil {
		t.Fatal(err)
	}
	names := topics.Names{Group: "g"}
	// A header of our name in the source is the source's own.
	event := &kafka.Record{
		Topic: "dmi-cm-events", Partition: 2, Offset: 40, Timestamp: time.UnixMilli(1767603600000),
		Headers: []kafka.Header{{Key: splitHeader, Value: append([]byte{splitFormat}, make([]byte, 30)...)}},
	}
	split := splitRecord(names.Split(), event)
	if got := hex.EncodeToString(split.Headers[1].Value); got != strings.TrimSpace(string(stored)) {
		t.Errorf("now written as %s", got)
	}
	if got := unsplit(names, split); !reflect.DeepEqual(got, event) || unsplit(names, event) != event {
		t.Errorf("read as %+v", got)
	}
}
