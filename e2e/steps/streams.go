package steps

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/yang/difference/differencetest"
)

// LoadDevice switches a device's data sync on, and loads its tree.
func LoadDevice(t *testing.T, d *harness.Deployment, handle, data string) {
	t.Helper()
	MustRun(t, d, "cache", "enable", handle)
	harness.Check(t, ResultSays(d.Run(data, "cache", "load", handle, "-f", "-"), 0))
}

// describe sums up a record of a client's topic, and gives the device that it is about, if any.
func describe(record *kgo.Record) (handle, text string) {
	if part := harness.Header(record, "cmrelay-snapshot"); part != "" {
		_, value, _ := strings.Cut(string(record.Value), `"value":`)
		stale := strings.TrimPrefix(harness.Header(record, "cmrelay-stale"), "unloaded")
		return string(record.Key), strings.TrimSpace("snapshot " + part + " " + strings.TrimSuffix(value, "}]}}}}}") + " " + stale)
	}
	if harness.Header(record, "cmrelay-repair") != "" {
		return string(record.Key), "repair " + string(EditsOf(record))
	}
	if harness.Header(record, "ce_type") != "org.cmrelay.notice" {
		return string(record.Key), fmt.Sprint("event ", harness.ID(record))
	}
	var body struct {
		Data struct {
			Notice, SubscriptionID, CMHandle, Reason string
			Missing                                  []string
			Stale                                    any
		}
	}
	_ = json.Unmarshal(record.Value, &body)
	n := body.Data
	words := []string{n.Notice, n.SubscriptionID, n.Reason, strings.Join(n.Missing, ",")}
	if stale := strings.Trim(fmt.Sprint(n.Stale), "[]"); n.Stale != nil && stale != "" {
		words = append(words, "stale", strings.TrimPrefix(stale, "true"))
	}
	return n.CMHandle, strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

// DeviceStream lists a device's records, among the notices about no device that its partition has.
// It leaves out heartbeats.
func DeviceStream(records []*kgo.Record, handle string) (lines []string) {
	partition := int32(0)
	for _, record := range records {
		if string(record.Key) == handle {
			partition = record.Partition
		}
	}
	for _, record := range records {
		if about, text := describe(record); strings.HasPrefix(text, "current") {
			continue
		} else if about == handle && handle != "" || about == "" && record.Partition == partition {
			lines = append(lines, text)
		}
	}
	return lines
}

// Streams follows what one client is told of each device, and remembers how far the test has got.
type Streams struct {
	t    *testing.T
	tail *harness.Tail
	seen map[string]int
}

// FollowStreams starts at the beginning of a client's topic.
func FollowStreams(t *testing.T, d *harness.Deployment, client string) *Streams {
	return &Streams{t, d.Tail(d.Topic(client)), map[string]int{}}
}

// Next waits for a device's next records, and checks them. The device "" has only the notices about none.
func (s *Streams) Next(handle string, want ...string) {
	s.t.Helper()
	var got []string
	harness.Eventually(s.t, func() error {
		got = DeviceStream(s.tail.Records(), handle)
		if got = got[min(s.seen[handle], len(got)):]; len(got) < len(want) && slices.Equal(got, want[:len(got)]) {
			return fmt.Errorf("%s has only got %q, want %q", handle, got, want)
		}
		return nil
	})
	if len(got) < len(want) || !slices.Equal(got[:len(want)], want) {
		s.t.Fatalf("%s has got %.300q, want %.300q", handle, got, want)
	}
	s.seen[handle] += len(want)
}

// SubscribeSynced creates a subscription with syncOnStart.
func SubscribeSynced(t *testing.T, d *harness.Deployment, id string, targets []string, filters ...string) {
	t.Helper()
	Accept(t, d, id, harness.CreateType, WithMembers(harness.CreateBody(id, targets, filters...), `"syncOnStart":true`))
}

// EditsOf gives the list of a record's edits, as JSON.
func EditsOf(record *kgo.Record) []byte {
	_, edits, _ := strings.Cut(string(record.Value), `"edit":`)
	return []byte(strings.TrimSuffix(edits, "}}}}}"))
}

// CopyOf applies a device's records as a client that only follows path does.
func CopyOf(t *testing.T, records []*kgo.Record, handle string) []byte {
	t.Helper()
	client := differencetest.Client{Ordered: func(names []string) bool { return slices.Contains([]string{"rule", "log"}, names[len(names)-1]) }}
	for _, record := range records {
		if string(record.Key) == handle && harness.Header(record, "ce_type") != "org.cmrelay.notice" {
			if err := client.ApplyAll(EditsOf(record)); err != nil {
				t.Fatalf("%s at offset %d: %v", handle, record.Offset, err)
			}
		}
	}
	return client.JSON()
}

// AwaitSynced waits until a client has been told "synced" for a subscription so many times.
func AwaitSynced(t *testing.T, d *harness.Deployment, client, id string, times int) {
	t.Helper()
	harness.EventuallyTrue(t, id+" is synced", func() bool {
		lines := DeviceStream(d.Read(d.Topic(client)), "")
		return len(slices.DeleteFunc(lines, func(line string) bool { return line != "synced "+id })) >= times
	})
}

// AwaitAnswer waits for the "synced" that answers a request, by its ce_id.
func AwaitAnswer(t *testing.T, d *harness.Deployment, client, request string) {
	t.Helper()
	harness.EventuallyTrue(t, client+"'s request is answered", func() bool {
		return slices.ContainsFunc(d.Read(d.Topic(client)), func(r *kgo.Record) bool { return strings.Contains(string(r.Value), `"requestId":"`+request+`"`) })
	})
}
