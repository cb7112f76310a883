package inventory

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"time"
)

const lifecycleType = "org.onap.ncmp.cmhandle-lcm-event."

// ErrNoChange is for a record that is readable, and says nothing that the inventory keeps.
var ErrNoChange = errors.New("the event changes no device")

type lifecycleValues struct {
	AlternateID  string      `json:"alternateId"`
	ModuleSetTag *string     `json:"moduleSetTag"`
	State        string      `json:"cmHandleState"`
	Properties   *Properties `json:"cmHandleProperties"`
}

// lifecycleEvent has both versions. The first has the module set tag beside the ids, and the second among the values.
type lifecycleEvent struct {
	ID    string `json:"eventId"`
	Time  string `json:"eventTime"`
	Type  string `json:"eventType"`
	Event struct {
		Handle string `json:"cmHandleId"`
		lifecycleValues
		Old lifecycleValues `json:"oldValues"`
		New lifecycleValues `json:"newValues"`
	} `json:"event"`
}

// DecodeLifecycle reads one of NCMP's lifecycle events from a record's key, value and time. The headers only repeat the
// body, in Java's serialization.
func DecodeLifecycle(key, value []byte, written time.Time) (handle string, change Change, err error) {
	var e lifecycleEvent
	if err := json.Unmarshal(bytes.TrimPrefix(value, []byte("\ufeff")), &e); err != nil {
		return "", change, fmt.Errorf("the value is not a lifecycle event in JSON: %w", inJSONTerms(err))
	}
	if e.Type == "" {
		return "", change, errors.New("the lifecycle event has no eventType")
	}
	change = Change{Written: max(1, written.UnixMilli()), At: max(1, eventTime(e.Time, written).UnixMilli())}
	if change.Event = crc32.ChecksumIEEE([]byte(e.ID)); e.ID == "" {
		change.Event = crc32.ChecksumIEEE(value)
	}
	values := e.Event.New
	switch kind, _ := strings.CutPrefix(e.Type, lifecycleType); {
	case kind == "delete":
		change.Deleted = true
	// The update to DELETING may come after the delete with the same time, and would bring the device back.
	case kind != "create" && kind != "update", values.State == "DELETING":
		return "", change, ErrNoChange
	default:
		// NCMP never takes an alternate id away, so an empty one is only an older state.
		if id := cmp.Or(values.AlternateID, e.Event.AlternateID); id != "" {
			change.AlternateID = &id
		}
		change.ModuleSetTag, change.Properties = cmp.Or(values.ModuleSetTag, e.Event.ModuleSetTag), values.Properties
		change.State, change.OldState, change.Created = values.State, e.Event.Old.State, kind == "create"
		if old := e.Event.Old.Properties; change.Created {
			change.Properties = new(valueOf(change.Properties))
		} else if old != nil || change.Properties != nil {
			change.Properties, change.Replaced = new(valueOf(change.Properties)), new(valueOf(old))
		}
	}
	handle = cmp.Or(e.Event.Handle, string(key))
	return handle, change, change.Check(handle)
}

// eventTime takes NCMP's "+0000" as well as RFC 3339.
func eventTime(text string, fallback time.Time) time.Time {
	for _, layout := range [...]string{"2006-01-02T15:04:05Z0700", time.RFC3339} {
		if at, err := time.Parse(layout, text); err == nil {
			return at
		}
	}
	return fallback
}

// inJSONTerms words a type error in JSON's terms, and not in Go's.
func inJSONTerms(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s is a JSON %s", cmp.Or(wrong.Field, "it"), wrong.Value)
	}
	return err
}
