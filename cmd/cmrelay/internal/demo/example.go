package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/terminal"
	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/admin/diagnose"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/subscription/requester"
)

// Example is what was subscribed to and sent, and what the clients' topics then held.
type Example struct {
	Subscriptions []Subscription `json:"subscriptions"`
	Events        []Event        `json:"events"`
}

// Subscription is one client's wish.
type Subscription struct {
	ID      string   `json:"subscriptionId"`
	Topic   string   `json:"topic"`
	Targets []string `json:"targets"`
	Filters []string `json:"filters"`
}

// Event is one change, and the number of its copies that were read from each topic.
type Event struct {
	Handle string         `json:"cmHandle"`
	Path   string         `json:"path"`
	Copies map[string]int `json:"copies"`
}

func newExample(topicOf func(string) string) Example {
	return Example{
		Subscriptions: []Subscription{
			{"A-10", topicOf("A"), []string{"CH-1"}, []string{"/p/c1", "/p/c2"}},
			{"B-52", topicOf("B"), []string{"CH-1", "CH-4"}, []string{"/p/c2", "/p/c3"}},
		},
		Events: []Event{
			{Handle: "CH-1", Path: "/p/c1"}, {Handle: "CH-1", Path: "/p/c2"}, {Handle: "CH-1", Path: "/p/c3"},
			{Handle: "CH-4", Path: "/p/c2"}, {Handle: "CH-4", Path: "/p/c3"}, {Handle: "CH-1", Path: "/p/c4"},
		},
	}
}

// RunExample subscribes, publishes, waits until a replica has forwarded it all, and reads the clients' topics.
func RunExample(ctx context.Context, cfg settings.Config, sender *requester.Client) (Example, error) {
	example := newExample(cfg.Names.ClientTopic)
	for _, s := range example.Subscriptions {
		terms := subscription.Terms{{Targets: s.Targets, Filters: s.Filters}}
		reply, err := sender.Ask(ctx, subscription.Request{Kind: subscription.Create, ID: s.ID, Terms: terms})
		if err != nil {
			return example, err
		}
		if reply.Refusal != nil {
			return example, fmt.Errorf("%s was refused: %s", s.ID, reply.Refusal.Detail)
		}
	}
	for i, event := range example.Events {
		if err := publish(ctx, sender, event.Handle, "replace", event.Path, fmt.Sprintf(`{"serial":%d}`, i+1)); err != nil {
			return example, err
		}
	}
	err := kafka.Until(ctx, time.Minute, func() error {
		lag, err := diagnose.Lag(ctx, cfg.Connection, cfg.Names.Group, cfg.Names.Source)
		if err == nil && lag > 0 {
			err = fmt.Errorf("%s not forwarded", terminal.Count(lag, "event"))
		}
		return err
	})
	if err != nil {
		return example, err
	}
	return example, example.collect(ctx, cfg)
}

func (e Example) collect(ctx context.Context, cfg settings.Config) error {
	for i := range e.Events {
		e.Events[i].Copies = map[string]int{}
	}
	var received notification.Event
	for _, s := range e.Subscriptions {
		err := records.Each(ctx, cfg.Connection, s.Topic, records.Range{}, func(record *kgo.Record) bool {
			if received.Scan(record.Value) != nil {
				return true
			}
			for _, edit := range received.Edits() {
				for _, sent := range e.Events {
					if sent.Handle == string(record.Key) && sent.Path == edit.Target {
						sent.Copies[s.Topic]++
					}
				}
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Print writes the subscriptions, and a table of who received what.
func (e Example) Print(w io.Writer) error {
	var intro strings.Builder
	headings := []any{"EVENT", "CM-HANDLE", "PATH"}
	for _, s := range e.Subscriptions {
		fmt.Fprintf(&intro, "%s subscribed to %s on %s.\n", s.ID, strings.Join(s.Filters, " and "), strings.Join(s.Targets, " and "))
		headings = append(headings, s.Topic)
	}
	_, err := fmt.Fprintf(w, "%sSix events were published. The clients' topics received:\n\n", intro.String())
	table := terminal.NewTable(w, headings...)
	for i, event := range e.Events {
		row := []any{i + 1, event.Handle, event.Path}
		for _, s := range e.Subscriptions {
			row = append(row, received(event.Copies[s.Topic]))
		}
		table.Row(row...)
	}
	return errors.Join(err, table.Flush())
}

func received(copies int) string {
	switch copies {
	case 0:
		return "no"
	case 1:
		return "yes"
	}
	return strconv.Itoa(copies) + " times"
}
