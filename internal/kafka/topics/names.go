// Package topics names the topics and consumer groups of one deployment.
package topics

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const placeholder = "{client}"

var legalName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// Names holds the names that an operator sets. All others follow from Group.
type Names struct {
	Group        string
	Source       string
	Common       string // empty when the common topic is off
	Subscription string
	Response     string
	Client       string // a template that holds {client}
	Lifecycle    string // empty when it is off

	PluginRequest, PluginResponse string
	// ClientRequest and ClientResponse are templates too. ClientRequest is empty when clients have no such topics.
	ClientRequest, ClientResponse string
}

// RequestsGroup is the consumer group that reads the subscription topic.
func (n Names) RequestsGroup() string { return n.Group + "-requests" }

// NCMPGroup is where NCMP goes on reading the source after a takeover, for its own cache. cmrelay only looks at it.
func (n Names) NCMPGroup() string { return n.Group + "-ncmp" }

// RegistryGroup is the consumer group of the registry.
func (n Names) RegistryGroup() string { return n.Group + "-registry" }

// RegistryInput holds requests, keyed by subscription id.
func (n Names) RegistryInput() string { return n.RegistryGroup() + "-input" }

// RegistryTable holds one row for each subscription id.
func (n Names) RegistryTable() string { return n.RegistryGroup() + "-table" }

// RoutesGroup is the consumer group that writes the routes table.
func (n Names) RoutesGroup() string { return n.Group + "-routes" }

// RoutesInput holds changes to routes, keyed by cm-handle.
func (n Names) RoutesInput() string { return n.RoutesGroup() + "-input" }

// RoutesTable holds one row for each cm-handle that has subscribers.
func (n Names) RoutesTable() string { return n.RoutesGroup() + "-table" }

// CacheGroup is the consumer group that writes the cache table.
func (n Names) CacheGroup() string { return n.Group + "-cache" }

// CacheInput holds the events of cm-handles with data sync on, partitioned by cm-handle id.
func (n Names) CacheInput() string { return n.CacheGroup() + "-input" }

// CacheTable holds one row for each cached node.
func (n Names) CacheTable() string { return n.CacheGroup() + "-table" }

// CacheReads holds requests to read a cached tree, for its owner.
func (n Names) CacheReads() string { return n.CacheGroup() + "-reads" }

// CacheAnswers holds the answers to those.
func (n Names) CacheAnswers() string { return n.CacheGroup() + "-answers" }

// SchemasTable holds one row for each tag that has a schema.
func (n Names) SchemasTable() string { return n.Group + "-schemas-table" }

// LifecycleGroup is the consumer group that reads NCMP's lifecycle events.
func (n Names) LifecycleGroup() string { return n.Group + "-lifecycle" }

// DevicesGroup is the consumer group that writes the devices table.
func (n Names) DevicesGroup() string { return n.Group + "-devices" }

// DevicesInput holds changes to the inventory, keyed by cm-handle.
func (n Names) DevicesInput() string { return n.DevicesGroup() + "-input" }

// DevicesTable is the inventory. It holds one row for each cm-handle.
func (n Names) DevicesTable() string { return n.DevicesGroup() + "-table" }

// StreamsTable is where an earlier release noted the snapshots and replays that it had served.
func (n Names) StreamsTable() string { return n.Group + "-streams-table" }

// SnapshotsTable is where an earlier release noted what it had told each client.
func (n Names) SnapshotsTable() string { return n.Group + "-snapshots-table" }

// ClientsTable holds one row for each registered client.
func (n Names) ClientsTable() string { return n.Group + "-clients-table" }

// ClientRequestsGroup has the offsets of the clients' own request topics.
func (n Names) ClientRequestsGroup() string { return n.Group + "-client-requests" }

// RepliesGroup is the consumer group that writes to the clients' own response topics.
func (n Names) RepliesGroup() string { return n.Group + "-replies" }

// RepliesInput holds the replies for the clients' own response topics.
func (n Names) RepliesInput() string { return n.RepliesGroup() + "-input" }

// Audit holds the audit trail.
func (n Names) Audit() string { return n.Group + "-audit" }

// DeadLetters holds records that could not be read or delivered.
func (n Names) DeadLetters() string { return n.Group + "-dead-letters" }

// Held holds the cursors of suspended clients.
func (n Names) Held() string { return n.Group + "-held" }

// Replayed holds a ledger of the dead letters that were replayed.
func (n Names) Replayed() string { return n.Group + "-replayed" }

// NCMPReads holds a report of each read of NCMP's inventory.
func (n Names) NCMPReads() string { return n.Group + "-ncmp-reads" }

// Losses holds lasting notes of what was lost.
func (n Names) Losses() string { return n.Group + "-losses" }

// Split holds the source's records, partitioned by cm-handle id, while --split-partitions is on.
func (n Names) Split() string { return n.Group + "-split" }

// Forwarder is the forwarder's consumer group and input. With splitting, Group is the splitter's.
func (n Names) Forwarder(split bool) (group, input string) {
	if split {
		return n.Group + "-forward", n.Split()
	}
	return n.Group, n.Source
}

// Given lists the topics that others create and cmrelay needs.
func (n Names) Given() []string {
	given := []string{n.Source, n.Subscription, n.Response}
	if n.Common != "" {
		given = append(given, n.Common)
	}
	return given
}

// OwnNames lists all topics that cmrelay may make, or that an earlier release did.
func (n Names) OwnNames() []string {
	return []string{
		n.RegistryInput(), n.RegistryTable(), n.RoutesInput(), n.RoutesTable(), n.CacheInput(), n.CacheTable(), n.NCMPReads(),
		n.StreamsTable(), n.SnapshotsTable(), n.ClientsTable(), n.RepliesInput(), n.Audit(),
		n.DeadLetters(), n.Held(), n.Split(), n.Replayed(), n.Losses(), n.SchemasTable(), n.DevicesInput(), n.DevicesTable(),
		n.PluginsInput(), n.PluginsTable(), n.CacheReads(), n.CacheAnswers(),
	}
}

// ClientTopic is the topic of a client.
func (n Names) ClientTopic(client string) string { return fill(n.Client, client) }

// ClientRequestTopic is a registered client's own topic for requests.
func (n Names) ClientRequestTopic(client string) string { return fill(n.ClientRequest, client) }

// ClientResponseTopic is where the replies to those go.
func (n Names) ClientResponseTopic(client string) string { return fill(n.ClientResponse, client) }

func fill(template, client string) string { return strings.Replace(template, placeholder, client, 1) }

// templates lists those that are in use.
func (n Names) templates() []string {
	if n.ClientRequest == "" {
		return []string{n.Client}
	}
	return []string{n.Client, n.ClientRequest, n.ClientResponse}
}

// ClientOf is the client whose topic this is, if it is a client's topic.
func (n Names) ClientOf(topic string) (string, bool) {
	if client := n.ClientIn(topic); client != "" && n.CheckClient(client) == nil {
		return client, true
	}
	return "", false
}

// ClientIn is the part of a topic's name where a client's would be, or "". It is quicker than ClientOf, and checks nothing.
func (n Names) ClientIn(topic string) string { return clientIn(n.Client, topic) }

// ClientInRequestTopic is ClientIn for a client's own request topic.
func (n Names) ClientInRequestTopic(topic string) string { return clientIn(n.ClientRequest, topic) }

func clientIn(template, topic string) string {
	prefix, suffix, _ := strings.Cut(template, placeholder)
	rest, hasPrefix := strings.CutPrefix(topic, prefix)
	if client, hasSuffix := strings.CutSuffix(rest, suffix); hasPrefix && hasSuffix {
		return client
	}
	return ""
}

// Label stands for a topic in a list of clients. No client's name has brackets.
func (n Names) Label(topic string) string {
	client, isClients := n.ClientOf(topic)
	switch {
	case isClients:
		return client
	case topic == n.Common:
		return "(common)"
	case topic == n.CacheInput():
		return "(cache)"
	}
	return "(" + topic + ")"
}

// CheckClient says why a client can't have its topics, or returns nil.
func (n Names) CheckClient(client string) error {
	for _, template := range n.templates() {
		if err := n.checkClientTopic(template, fill(template, client)); err != nil {
			return err
		}
	}
	return nil
}

func (n Names) checkClientTopic(template, topic string) error {
	// All of "<group>-" is kept for later releases, unless the operator put the clients there.
	ours := strings.HasPrefix(topic, n.Group+"-") && !strings.HasPrefix(template, n.Group+"-")
	// Where two templates give one name, the longer has it.
	anothers := slices.ContainsFunc(n.templates(), func(other string) bool {
		return other != template && len(other) >= len(template) && clientIn(other, topic) != ""
	})
	switch {
	case !legal(topic):
		return fmt.Errorf("%q is not a legal topic name: use at most 249 letters, digits, '.', '_' and '-'", topic)
	case ours, anothers, strings.HasPrefix(topic, "__"), slices.Contains(n.OwnNames(), topic), slices.Contains(n.Given(), topic), topic == n.Lifecycle,
		topic == n.PluginRequest, topic == n.PluginResponse:
		return fmt.Errorf("the topic %q is reserved: choose another client name", topic)
	}
	return nil
}

// Check refuses names that are illegal, or that would make cmrelay read its own output.
func (n Names) Check() error {
	if n.Group == "" {
		return fmt.Errorf("--group is empty")
	}
	templates := n.templates()
	for i, template := range templates {
		flag := [...]string{"--client-topic", "--client-request-topic", "--client-response-topic"}[i]
		if strings.Count(template, placeholder) != 1 || !legal(fill(template, "a")) {
			return fmt.Errorf("%s %q must be a topic name with %s in it once", flag, template, placeholder)
		}
		if slices.Contains(templates[:i], template) {
			return fmt.Errorf("%s %q is set for another purpose too: give each its own", flag, template)
		}
	}
	all := append(n.Given(), n.OwnNames()...)
	// None of our records is a lifecycle event, and reading the dead letters as such would make new ones without end.
	if slices.Contains(n.OwnNames(), n.Lifecycle) {
		all = append(all, n.Lifecycle)
	}
	for i, topic := range all {
		if !legal(topic) {
			return fmt.Errorf("%q is not a legal topic name: check --group and the --*-topic settings", topic)
		}
		if slices.Contains(all[:i], topic) {
			return fmt.Errorf("the topic %q is set for two purposes: give each its own", topic)
		}
	}
	return nil
}

func legal(topic string) bool {
	return legalName.MatchString(topic) && topic != "." && topic != ".."
}
