package admission

import (
	"cmp"
	"context"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables"
)

// topicDelay is how long a topic that a client has just made may take to reach every broker.
const topicDelay = 300 * time.Millisecond

// checks answers what a verdict needs to know. If the brokers can't be asked, err is set and the verdict is void.
type checks struct {
	*Batch
	ctx   context.Context
	at    time.Time // when the request was written
	input tables.RegistryInput
	err   error
	// judged is set once the filters have been held against the schemas.
	judged bool
}

func (c *checks) Client(id string) *subscription.Refusal {
	if request := c.input.Request; request.Job != nil && (request.Kind == subscription.Delete || c.Names.Common != "") {
		return nil // Create finds out whether the job has a client.
	}
	return c.client(id)
}

func (c *checks) client(id string) *subscription.Refusal {
	client, err := subscription.ClientOf(id)
	if err == nil {
		err = c.Names.CheckClient(client)
	}
	if err != nil {
		return subscription.Refuse(subscription.InvalidID, "No client topic follows from the id: %v.", err)
	}
	return nil
}

func (c *checks) Create(request subscription.Request) *subscription.Refusal {
	client, _ := subscription.ClientOf(request.ID)
	row, registered := c.Subscriptions.Registered(client)
	refusal := c.client(request.ID)
	if refusal == nil && !c.input.Forced {
		refusal = c.topic(client)
	}
	switch job := request.Job; {
	case job.Clientless():
		return c.room(request)
	case job != nil && refusal != nil && refusal.Reason != subscription.TopicForbidden && c.Names.Common != "" && !registered:
		// Such a job's owner reads the common topic, as with NCMP. The row gets this job, and so the mark.
		job.NoClient = true
		return c.room(request)
	case row.Revoked || !registered && c.RegisteredOnly && !c.input.Forced:
		return subscription.Refuse(subscription.Forbidden, "The client %.80s is not registered: ask for `cmrelay client set`.", client)
	case job != nil && refusal == nil:
		refusal = request.CheckFilters()
	}
	if refusal == nil && !c.input.Forced {
		refusal = c.checkLimits(client, request)
	}
	if c.judged = refusal == nil && !c.input.Forced; c.judged {
		if why := needsSync(c.Subscriptions, client, request); why != "" {
			refusal = subscription.Refuse(subscription.InvalidFilter, "%s", why)
		}
	}
	if refusal != nil {
		return refusal
	}
	return c.room(request)
}

// topic refuses a client that has no topic that takes copies.
func (c *checks) topic(client string) *subscription.Refusal {
	topic := c.Names.ClientTopic(client)
	fault := c.fault(topic)
	if young := min(topicDelay, topicDelay-time.Since(c.at)); fault != "" && young > 0 {
		time.Sleep(young)
		fault = c.fault(topic)
	}
	switch fault {
	case kafka.ReasonMissing:
		return subscription.Refuse(subscription.TopicMissing, "The topic %s does not exist: create it, then ask again.", topic)
	case kafka.ReasonForbidden:
		return subscription.Refuse(subscription.TopicForbidden, "cmrelay may not write to %s: allow it Write on that topic, then ask again.", topic)
	}
	return nil
}

func (c *checks) fault(topic string) string {
	if c.working[topic] {
		return ""
	}
	found, err := c.Brokers.Describe(c.ctx, topic)
	c.working[topic], c.err = err == nil && found[topic].Fault() == "", cmp.Or(c.err, err)
	return found[topic].Fault()
}
