package tables

import (
	"testing"

	"github.com/cmrelay/cmrelay/internal/stream"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

func TestAnEndedSubscriptionIsForgottenWhenAJobWithoutAClientTakesItsID(t *testing.T) {
	n := newNetwork(t)
	ended := Registration{Options: subscription.Options{Notices: true}, Ended: stream.Deleted}
	check(t, registryRows{n.Subscriptions}.Set("A-1", marshalled(t, ended)))
	if n.Streams().Of("A") == nil {
		t.Fatal("the client is not to be told of the end")
	}
	n.register("A-1", Registration{Terms: subscription.JobTerms("/A=1"), Job: &subscription.Job{NoClient: true}})
	if left := n.Streams().Of("A"); left != nil {
		t.Errorf("the client still has %+v", left)
	}
}
