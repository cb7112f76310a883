package request

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/cmrelay/cmrelay/internal/subscription"
)

type wireReply struct {
	ID       string   `json:"subscriptionId"`
	Accepted []string `json:"acceptedTargets"`
	Rejected []string `json:"rejectedTargets"`
	Pending  []string `json:"pendingTargets"`
}

// EncodeReply writes a reply as a binary CloudEvent in ONAP's form. The record's key must be the reply's id.
func EncodeReply(reply subscription.Reply) (headers []Header, value []byte, err error) {
	// The source is NCMP's, so that its clients need no change.
	e := newEvent(eventType(reply.Kind, "Response"), "NCMP")
	e.SetExtension("correlationid", reply.ID)
	if reply.EventID != "" {
		e.SetExtension("requestid", reply.EventID)
	}
	if reply.Warning != "" {
		e.SetExtension("warning", reply.Warning)
	}
	if reply.SyncOnStart {
		e.SetExtension("synconstart", true)
	}
	body := wireReply{ID: reply.ID, Accepted: []string{}, Rejected: []string{}, Pending: []string{}}
	if reply.Refusal == nil {
		body.Pending, body.Rejected = append(body.Pending, reply.Pending...), append(body.Rejected, reply.Rejected...)
		others := map[string]bool{}
		for _, target := range slices.Concat(reply.Pending, reply.Rejected) {
			others[target] = true
		}
		body.Accepted = slices.DeleteFunc(append(body.Accepted, reply.Targets...), func(target string) bool { return others[target] })
	} else {
		body.Rejected = append(body.Rejected, reply.Targets...)
		e.SetExtension("reason", string(reply.Refusal.Reason))
		e.SetExtension("reasondetail", reply.Refusal.Detail)
	}
	return encode(e, body)
}

// DecodeReply reads what EncodeReply wrote.
func DecodeReply(headers []Header, value []byte) (subscription.Reply, error) {
	var reply subscription.Reply
	ceType := header(headers, "ce_type")
	if reply.Kind = kindOf(ceType); ceType != eventType(reply.Kind, "Response") {
		return subscription.Reply{}, fmt.Errorf("ce_type %.80q is not a reply's", ceType)
	}
	var body struct{ Data wireReply }
	if err := json.Unmarshal(value, &body); err != nil {
		return reply, fmt.Errorf("read a reply: %w", err)
	}
	reply.ID, reply.EventID = body.Data.ID, header(headers, "ce_requestid")
	reply.Warning, reply.SyncOnStart = header(headers, "ce_warning"), header(headers, "ce_synconstart") == "true"
	reply.Targets = append(reply.Targets, body.Data.Accepted...)
	reply.Targets = append(reply.Targets, body.Data.Rejected...)
	reply.Targets = append(reply.Targets, body.Data.Pending...)
	if reason := header(headers, "ce_reason"); reason != "" {
		reply.Refusal = &subscription.Refusal{Reason: subscription.Reason(reason), Detail: header(headers, "ce_reasondetail")}
	} else {
		reply.Pending, reply.Rejected = append(reply.Pending, body.Data.Pending...), append(reply.Rejected, body.Data.Rejected...)
	}
	return reply, nil
}
