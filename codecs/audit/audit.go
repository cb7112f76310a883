// Package audit holds the entries of the audit trail, which says who changed what and when.
package audit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

// Entry is one request or change.
type Entry struct {
	At time.Time `json:"at"`
	// Source is where a request was read, as topic/partition/offset, or who ran a command.
	Source string `json:"source"`
	// Sender is a request's ce_source. Its sender chose it, so it proves nothing.
	Sender string `json:"sender,omitempty"`
	// Action has the words of the command that does the same, such as "subscription create".
	Action  string `json:"action"`
	Subject string `json:"subject,omitempty"`
	Client  string `json:"client,omitempty"`
	// Verdict is a request's: "accepted", or the reason for its refusal.
	Verdict string `json:"verdict,omitempty"`
	Detail  string `json:"detail,omitempty"`
}

// Format gives the versions in which it is stored.
func (Entry) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }

// maxText keeps an entry small, whatever a client sends.
const maxText = 1000

// Record makes the entry's record in the audit topic.
func (e Entry) Record(names topics.Names) *kafka.Record {
	for _, text := range []*string{&e.Sender, &e.Subject, &e.Client, &e.Detail} {
		if len(*text) > maxText {
			*text = strings.ToValidUTF8((*text)[:maxText], "") + "..."
		}
	}
	value, _ := versioned.Marshal(e) // Strings always encode.
	return &kafka.Record{Topic: names.Audit(), Value: value}
}

// Terms sums up what a request or a grant names.
func Terms(terms subscription.Terms) string {
	var parts []string
	if targets := terms.Targets(); len(targets) > 0 {
		parts = append(parts, "targets "+Some(targets))
	}
	scopes, _ := terms.Scopes()
	if filters := slices.Concat(scopes...); len(filters) > 0 {
		parts = append(parts, "filters "+Some(filters))
	}
	return strings.Join(parts, "; ")
}

// Some lists the first few of any number of names.
func Some(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], " "), len(names)-most)
	}
	return strings.Join(names, " ")
}
