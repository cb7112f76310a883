package harness

import (
	"encoding/json"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// LifecycleEvent is one of NCMP's, in the second version. kind is "create", "update" or "delete", and properties are
// names and values in turn.
func LifecycleEvent(topic, kind, handle, alternateID string, properties ...string) *kgo.Record {
	event := map[string]any{"cmHandleId": handle, "alternateId": alternateID}
	if kind != "delete" {
		values := map[string]string{}
		for _, pair := range Headers(properties...) {
			values[pair.Key] = string(pair.Value)
		}
		event["newValues"] = map[string]any{"alternateId": alternateID, "cmHandleProperties": values}
	}
	value, _ := json.Marshal(map[string]any{
		"eventId": randomName(), "eventTime": time.Now().Format("2006-01-02T15:04:05.000-0700"), "event": event,
		"eventType": "org.onap.ncmp.cmhandle-lcm-event." + kind, "eventSchema": "org.onap.ncmp:cmhandle-lcm-event.v2",
	})
	return &kgo.Record{Topic: topic, Key: []byte(handle), Value: value}
}
