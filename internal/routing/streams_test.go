package routing

import (
	"testing"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/tables"
)

func TestAnEndedSubscriptionIsForgottenWhenAJobWithoutAClientTakesItsID(t *testing.T) {
	n := newNetwork(t)
	ended := tables.Registration{Options: subscription.Options{Notices: true}, Ended: stream.Deleted}
	check(t, n.registryCopy.Apply("A-1", marshalled(t, ended)))
	if n.Streams().Of("A") == nil {
		t.Fatal("the client is not to be told of the end")
	}
	n.register("A-1", tables.Registration{Terms: subscription.JobTerms("/A=1"), Job: &subscription.Job{NoClient: true}})
	if left := n.Streams().Of("A"); left != nil {
		t.Errorf("the client still has %+v", left)
	}
}
