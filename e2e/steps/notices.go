package steps

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/e2e/harness"
)

// AwaitNotice waits for a notice that passes a test, among a client's records from now on.
func AwaitNotice(t *testing.T, tail *harness.Tail, what string, test func(stream.Notice) bool) (found stream.Notice) {
	t.Helper()
	seen := len(tail.Records())
	harness.EventuallyTrue(t, what, func() bool {
		for _, found = range Notices(t, tail.Records()[seen:]) {
			if test(found) {
				return true
			}
		}
		return false
	})
	return found
}

// Notices reads those among some records.
func Notices(t *testing.T, records []*kgo.Record) (notices []stream.Notice) {
	t.Helper()
	for _, record := range records {
		notice, is, err := stream.ReadNotice(record)
		if harness.Check(t, err); is {
			notices = append(notices, notice)
		}
	}
	return notices
}
