package routing

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/tables"
)

type allowAll struct{}

func (allowAll) Client(string) *subscription.Refusal               { return nil }
func (allowAll) Create(subscription.Request) *subscription.Refusal { return nil }

// pipeline runs the registry and the routes table over a replica's copy, one durable step at a time.
type pipeline struct {
	t       *testing.T
	live    *Subscriptions
	replies map[string][]subscription.Reply // by the request's event id
}

// step applies an input, and stops after this many writes as a crash would. It reports whether it finished.
func (p pipeline) step(input tables.RegistryInput, offset int64, writes int) bool {
	id := input.Request.ID
	row := p.live.Registration(id)
	outcome := row.Apply(input, offset, time.Unix(offset, 0), allowAll{})
	survives := func() bool { writes--; return writes >= 0 }
	if outcome.Changes != nil {
		for handle, change := range outcome.Changes {
			if !survives() {
				return false
			}
			routes, _ := versioned.Unmarshal[tables.Routes](p.live.RoutesRow(handle))
			routes, _ = routes.Apply(change, 1)
			p.store(p.live.routesCopy.Apply, handle, routes, len(routes) > 0)
		}
	}
	if !survives() {
		return false
	}
	if outcome.Write {
		p.store(p.live.registryCopy.Apply, id, row, true)
	}
	if !survives() {
		return false
	}
	if reply := outcome.Reply; reply != nil {
		p.replies[reply.EventID] = append(p.replies[reply.EventID], *reply)
	}
	return true
}

func (p pipeline) store(apply follow.Apply, key string, row any, keep bool) {
	value, err := versioned.Marshal(row)
	check(p.t, err)
	if !keep {
		value = nil
	}
	check(p.t, apply(key, value))
}

func TestRequestsSurviveCrashesAndRepeats(t *testing.T) {
	handles := []string{"CH-1", "CH-2", "CH-3"}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		// The model takes each request once, and knows nothing of crashes.
		model, verdicts := map[string]subscription.Terms{}, map[string]subscription.Reason{}
		var inputs []tables.RegistryInput
		for n := range 25 {
			request := subscription.Request{Kind: subscription.Delete, ID: fmt.Sprintf("A-%d", random.IntN(3)), EventID: fmt.Sprint(n)}
			if random.IntN(3) > 0 {
				request.Kind, request.Terms = subscription.Create, subscription.Terms{{Targets: handles[random.IntN(3):]}}
			}
			switch old, exists := model[request.ID]; {
			case request.Kind == subscription.Delete && !exists:
				verdicts[request.EventID] = subscription.UnknownID
			case request.Kind == subscription.Delete:
				delete(model, request.ID)
			case exists && !old.Equal(request.Terms):
				verdicts[request.EventID] = subscription.DuplicateID
			default:
				model[request.ID] = request.Terms
			}
			inputs = append(inputs, tables.RegistryInput{Request: &request, Position: tables.Position{Partition: random.Int32N(2), Offset: int64(n)}})
			if random.IntN(5) == 0 { // the requests processor crashed, and sends some again
				inputs = append(inputs, inputs[random.IntN(len(inputs)):]...)
				inputs = inputs[:min(len(inputs), 200+n)]
			}
		}

		p := pipeline{t, NewSubscriptions(path.ListKeys{}), map[string][]subscription.Reply{}}
		for next, committed := 0, 0; next < len(inputs); {
			if !p.step(inputs[next], int64(next), random.IntN(20)) {
				next = committed
			} else if next++; random.IntN(2) == 0 {
				committed = next
			}
			for _, handle := range handles {
				p.live.Route([]byte(handle)) // so that a route which isn't compiled anew shows
			}
		}

		for _, input := range inputs {
			id := input.Request.EventID
			if len(p.replies[id]) == 0 {
				t.Fatalf("seed %d: request %s got no reply", seed, id)
			}
			for _, reply := range p.replies[id] {
				if refused := reply.Refusal != nil; refused != (verdicts[id] != "") || refused && reply.Refusal.Reason != verdicts[id] {
					t.Fatalf("seed %d: request %s got %+v, want %q", seed, id, reply.Refusal, verdicts[id])
				}
			}
		}
		for _, handle := range handles {
			var got, want []string
			for _, subscriber := range p.live.Subscribers(handle) {
				got = append(got, subscriber.Subscription)
			}
			for id, terms := range model {
				if slices.Contains(terms.Targets(), handle) {
					want = append(want, id)
				}
			}
			slices.Sort(want)
			if !slices.Equal(got, want) || (p.live.Route([]byte(handle)) == nil) != (want == nil) || (p.live.RoutesRow(handle) == nil) != (want == nil) {
				t.Fatalf("seed %d: %s has %v in the row %s, want %v", seed, handle, got, p.live.RoutesRow(handle), want)
			}
		}
	}
}

func TestANewSubscriptionTopicIsNotARepeat(t *testing.T) {
	var row tables.Registration
	create := subscription.Request{Kind: subscription.Create, ID: "A-1", Terms: subscription.Terms{{Targets: []string{"CH-1"}}}}
	row.Apply(tables.RegistryInput{Request: &create, Position: tables.Position{TopicID: "old", Offset: 900}}, 0, time.Now(), allowAll{})
	row.Apply(tables.RegistryInput{Request: &subscription.Request{Kind: subscription.Delete, ID: "A-1"}, Position: tables.Position{TopicID: "new"}}, 1, time.Now(), allowAll{})
	if row.Live {
		t.Error("the delete was taken for a repeat")
	}
}

func TestTidyForgetsTermsAndThenTheRow(t *testing.T) {
	deleted := time.Now()
	row := tables.Registration{Terms: subscription.Terms{{Targets: []string{"CH-1"}}}, Changed: deleted}
	for _, step := range []struct {
		after       time.Duration
		terms, keep bool
	}{{time.Minute, true, true}, {time.Hour, false, true}, {8 * 24 * time.Hour, false, true}, {15 * 24 * time.Hour, false, false}} {
		if keep := row.Tidy(deleted.Add(step.after)); keep != step.keep || (row.Terms != nil) != step.terms {
			t.Errorf("after %v: keep %t, terms %v", step.after, keep, row.Terms)
		}
	}
	if live := (tables.Registration{Live: true, Changed: deleted}); !live.Tidy(deleted.AddDate(5, 0, 0)) {
		t.Error("a live subscription was forgotten")
	}
}
