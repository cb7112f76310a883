package main

import (
	"io"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/terminal"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/subscription/requester"
)

// ask sends requests in turn, each within --timeout, and prints each reply.
func ask(c *cli.Context, requests []subscription.Request) error {
	s, err := connect(c)
	if err != nil {
		return err
	}
	requester, err := requester.New(s.Connection, s.Names)
	if err != nil {
		return err
	}
	defer requester.Close()
	refusals := 0
	for _, request := range requests {
		ctx, cancel := bounded(c)
		reply, err := requester.Ask(ctx, request)
		cancel()
		if err == nil {
			err = printReply(c, request, reply, s.Names.ClientTopic)
		}
		if err != nil {
			return err
		}
		if reply.Refusal != nil {
			refusals++
		}
	}
	if refusals > 0 {
		return refused("%s refused", terminal.Count(refusals, "request"))
	}
	return nil
}

func printReply(c *cli.Context, request subscription.Request, reply subscription.Reply, topicOf func(client string) string) error {
	view := struct {
		ID       string   `json:"subscriptionId"`
		Accepted bool     `json:"accepted"`
		Targets  []string `json:"targets"`
		Pending  []string `json:"pendingTargets,omitempty"`
		Rejected []string `json:"rejectedTargets,omitempty"`
		Warning  string   `json:"warning,omitempty"`
		*subscription.Refusal
	}{reply.ID, reply.Refusal == nil, append([]string{}, reply.Targets...), reply.Pending, reply.Rejected, reply.Warning, reply.Refusal}
	return output(c, view, func(w io.Writer) error {
		switch {
		case reply.Refusal != nil:
			return line(w, "%s refused (%s): %s", reply.ID, reply.Refusal.Reason, reply.Refusal.Detail)
		case reply.Kind == subscription.Delete:
			return line(w, "%s deleted", reply.ID)
		}
		name, _ := subscription.ClientOf(reply.ID) // an accepted id has one
		err := line(w, "%s accepted: %s go to %s", reply.ID, delivered(request, terminal.Count(len(reply.Targets), "target")), topicOf(name))
		if err == nil && len(reply.Pending) > 0 {
			err = line(w, "%s has %s pending: a plugin has yet to accept, and `cmrelay status` shows which", reply.ID, terminal.Count(len(reply.Pending), "target"))
		}
		if err == nil && len(reply.Rejected) > 0 {
			err = line(w, "%s has %s that a plugin rejected: send the request again to have it asked again", reply.ID, terminal.Count(len(reply.Rejected), "target"))
		}
		if err != nil || reply.Warning == "" {
			return err
		}
		return line(w, "%s has a warning: %s", reply.ID, reply.Warning)
	})
}

// delivered says what an accepted request brings to the client's topic.
func delivered(request subscription.Request, targets string) string {
	switch {
	case !request.From.IsZero():
		return "the client's changes since " + timestamp(request.From)
	case request.Partitions != nil:
		return "snapshots of the devices on " + terminal.Count(len(request.Partitions), "partition")
	case request.Kind == subscription.Resync:
		return "snapshots of " + targets
	case request.Options.SyncOnStart:
		return "snapshots and changes of " + targets
	}
	return "changes on " + targets
}
