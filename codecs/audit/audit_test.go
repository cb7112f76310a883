package audit

import (
	"strings"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned/golden"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
)

func TestStoredFormat(t *testing.T) {
	golden.Check(t, "entry.v1.json", Entry{
		At: time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC), Source: "subscription/0/4", Sender: "app", Action: "subscription create",
		Subject: "A-1", Client: "A", Verdict: "accepted", Detail: "targets CH-1",
	})
}

func TestAnEntryStaysSmall(t *testing.T) {
	long := strings.Repeat("é", 1<<20)
	if size := len(Entry{Sender: long, Subject: long, Client: long, Detail: long}.Record(topics.Names{}).Value); size > 5*maxText {
		t.Errorf("the entry has %d bytes", size)
	}
}
