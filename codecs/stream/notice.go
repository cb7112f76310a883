// Package stream holds what a client's topic has beside the copies: snapshots and notices, and what is asked and done of them.
package stream

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// NoticeType is the ce_type of a notice.
const NoticeType = "org.cmrelay.notice"

// PartitionsHeader is on a notice that goes to every partition, and says how many there were.
const PartitionsHeader = "cmrelay-partitions"

// Kind is what a notice tells.
type Kind string

// The kinds of notice.
const (
	Synced        Kind = "synced"
	Current       Kind = "current"
	Gap           Kind = "gap"
	Repaired      Kind = "repaired"
	DeviceRemoved Kind = "device-removed"
	Ended         Kind = "ended"
)

// Reason is why there is a gap, or why a subscription has ended.
type Reason string

// The reasons for a gap.
const (
	Expired          Reason = "expired"
	Unreadable       Reason = "unreadable"
	TooLarge         Reason = "too-large"
	Rejected         Reason = "rejected"
	IncompleteUpdate Reason = "incomplete-update"
	TopicRecreated   Reason = "topic-recreated"
	NotSynced        Reason = "not-synced"
	OffsetsReset     Reason = "offsets-reset"
	LateInventory    Reason = "late-inventory"
)

// The reasons for which a tree turns stale though no event was lost. A synced client gets a gap for these too.
const (
	ModulesUpgraded   Reason = "modules-upgraded"
	GuessedKeys       Reason = "guessed-keys"
	ChangedDuringLoad Reason = "changed-during-load"
	PartialUpdate     Reason = "partial-update"
)

// The reasons for an end.
const (
	Deleted  Reason = "deleted"
	StopTime Reason = "stop-time"
	Revoked  Reason = "revoked"
)

// Notice tells a client about its subscription.
type Notice struct {
	Notice       Kind   `json:"notice"`
	Subscription string `json:"subscriptionId"`
	// Handle is set if the notice is about one device.
	Handle string `json:"cmHandle,omitempty"`
	// AlternateID is that device's. It is in a header.
	AlternateID string `json:"-"`
	Reason      Reason `json:"reason,omitempty"`
	// StaleGap is set for a gap that the cache shares. A resync won't help, and "repaired" tells when a load has.
	StaleGap bool `json:"-"`
	// Missing lists the devices without a snapshot, and Stale those whose trees are stale. If they don't fit a record, it
	// has only some, and the counts have all. A "current" has only the counts.
	Missing      []string `json:"missing,omitzero"`
	Stale        []string `json:"-"`
	MissingCount int      `json:"-"`
	StaleCount   int      `json:"-"`
	// AsOf is the time before which every change has been written.
	AsOf time.Time `json:"asOf,omitzero"`
	// RequestID is the ce_id of the last request that a "synced" answers.
	RequestID string `json:"requestId,omitempty"`
	// Partitions is the number in PartitionsHeader, or 0.
	Partitions int `json:"-"`
}

// wireNotice has the members whose form depends on the kind of notice.
type wireNotice struct {
	Notice
	// Stale is true in a gap, and a list in a "synced".
	Stale        json.RawMessage `json:"stale,omitempty"`
	MissingCount *int            `json:"missingCount,omitempty"`
	StaleCount   *int            `json:"staleCount,omitempty"`
}

func (n Notice) wire() wireNotice {
	// A count is left out where the list says it all.
	count := func(all int, listed []string) *int {
		if n.Notice != Current && all <= len(listed) {
			return nil
		}
		return &all
	}
	wire := wireNotice{Notice: n, MissingCount: count(n.MissingCount, n.Missing), StaleCount: count(n.StaleCount, n.Stale)}
	if n.StaleGap {
		wire.Stale = json.RawMessage("true")
	} else if n.Stale != nil {
		wire.Stale, _ = json.Marshal(n.Stale) // Strings always encode.
	}
	return wire
}

// Record makes the notice's key, headers and value. One about no device is keyed by its subscription.
func (n Notice) Record() *kafka.Record {
	value, _ := json.Marshal(map[string]wireNotice{"data": n.wire()}) // Strings always encode.
	key := n.Handle
	if key == "" {
		key = n.Subscription
	}
	headers := withAlternateID(Headers("cmrelay", NoticeType), n.AlternateID)
	if n.Partitions > 0 {
		headers = append(headers, kafka.Header{Key: PartitionsHeader, Value: []byte(strconv.Itoa(n.Partitions))})
	}
	return &kafka.Record{Key: []byte(key), Headers: headers, Value: value}
}

// Records makes the notice's record for each of some subscriptions.
func (n Notice) Records(subscriptions []string) (records []*kafka.Record) {
	for _, n.Subscription = range subscriptions {
		records = append(records, n.Record())
	}
	return records
}

// ReadNotice reports whether a record is a notice, and reads it if so.
func ReadNotice(record *kafka.Record) (notice Notice, is bool, err error) {
	// A copy keeps its event's headers. Without this, whoever writes to the source could speak for cmrelay.
	if Header(record, "ce_type") != NoticeType || Header(record, OriginHeader) != "" {
		return notice, false, nil
	}
	body := struct{ Data wireNotice }{wireNotice{MissingCount: &notice.MissingCount, StaleCount: &notice.StaleCount}}
	if err := json.Unmarshal(record.Value, &body); err != nil {
		return notice, true, fmt.Errorf("read a notice: %w", err)
	}
	read := body.Data.Notice
	read.MissingCount, read.StaleCount, read.StaleGap = notice.MissingCount, notice.StaleCount, string(body.Data.Stale) == "true"
	_ = json.Unmarshal(body.Data.Stale, &read.Stale)                    // Only a "synced" has the list.
	read.Partitions, _ = strconv.Atoi(Header(record, PartitionsHeader)) // Only a notice about no one device has it.
	return read, true, nil
}

// Headers are those of a new binary CloudEvent. More are given as names and values in turn.
func Headers(source, ceType string, more ...string) []kafka.Header {
	var headers []kafka.Header
	for pair := range slices.Chunk(append([]string{
		"ce_specversion", "1.0", "ce_id", uuid.NewString(), "ce_source", source, "ce_type", ceType,
		"ce_time", time.Now().UTC().Format(time.RFC3339Nano), "content-type", "application/json",
	}, more...), 2) {
		headers = append(headers, kafka.Header{Key: pair[0], Value: []byte(pair[1])})
	}
	return headers
}

// Header is the value of a record's last header of that name, or "".
func Header(record *kafka.Record, name string) string {
	for _, h := range slices.Backward(record.Headers) {
		if h.Key == name {
			return string(h.Value)
		}
	}
	return ""
}
