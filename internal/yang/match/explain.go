package match

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// Subscriber is one list of filters that a subscription has on the cm-handle, or on every cm-handle.
type Subscriber struct {
	Subscription, Client string
	Filters              []string // none is every path
	// Synced is set if the subscription has syncOnStart.
	Synced bool
	// Elsewhere is set if the subscription does not cover the cm-handle. Its client is still listed.
	Elsewhere bool
	// Denied is set if the client's grant does not cover the cm-handle.
	Denied bool
}

func (s Subscriber) hasCondition(in *schema.Schema) bool {
	return s.Synced && slices.ContainsFunc(s.Filters, func(filter string) bool {
		paths, _ := path.ParseFilter(filter) // The request's check has passed it.
		return slices.ContainsFunc(paths, path.Path.HasCondition) || in != nil && TestingStep(paths, in) != nil
	})
}

// Explanation tells what the forwarder does with one event. Its strings hold users' text, unescaped.
type Explanation struct {
	Unreadable string          `json:"unreadable,omitempty"` // why no client can get the event
	Edits      []ExplainedEdit `json:"edits"`
	Clients    []Verdict       `json:"clients"` // sorted by name
}

// ExplainedEdit is one of the event's edits.
type ExplainedEdit struct {
	Operation string `json:"operation"`
	Target    string `json:"target"`
}

// Verdict is what one client gets.
type Verdict struct {
	Client        string        `json:"client"`
	Subscriptions []string      `json:"subscriptions"`    // those that cover the cm-handle
	Outcome       Outcome       `json:"outcome"`          // Whole, CutValue, Nothing or Depends
	Reason        string        `json:"reason,omitempty"` // when the edits weren't looked at
	Edits         []EditVerdict `json:"edits,omitempty"`  // otherwise, one for each edit
	// Copy is the value that the client gets, if it is not the event's own.
	Copy json.RawMessage `json:"copy,omitempty"`
}

// EditVerdict is what one client gets of one edit.
type EditVerdict struct {
	Outcome Outcome `json:"outcome"`
	Reason  string  `json:"reason"`
	// Guess is set if a schema might give another answer. Reason then says what was guessed.
	Guess bool `json:"guess,omitempty"`
}

// Explain makes each client's copy of a record's value as the forwarder does, and gives the reasons.
// The subscribers say which clients to explain for, and name their subscriptions.
func Explain(device Device, value []byte, subscribers []Subscriber) Explanation {
	x := Explanation{Edits: []ExplainedEdit{}, Clients: []Verdict{}}
	var event notification.Event
	// The explanation's strings are views of the event's bytes, so those must be its own.
	if err := event.Scan(slices.Clone(value)); err != nil {
		x.Unreadable = err.Error()
	}
	new(edit.Reader).Open(&event, edit.Device{Model: schema.Model{Schema: device.Schema}, AlternateID: device.AlternateID})
	for _, written := range event.Edits() {
		x.Edits = append(x.Edits, ExplainedEdit{written.Operation, written.Target})
	}
	byClient, denied, conditional := map[string][]string{}, map[string]bool{}, map[string]bool{}
	for _, s := range subscribers {
		ids := byClient[s.Client]
		if !s.Elsewhere {
			ids = append(ids, s.Subscription)
		}
		byClient[s.Client], denied[s.Client] = ids, denied[s.Client] || s.Denied
		conditional[s.Client] = conditional[s.Client] || s.hasCondition(device.Schema)
	}
	var m Matcher
	for _, client := range slices.Sorted(maps.Keys(byClient)) {
		ids := append([]string{}, byClient[client]...)
		slices.Sort(ids)
		v := Verdict{Client: client, Subscriptions: slices.Compact(ids), Outcome: Nothing}
		switch {
		case denied[client]:
			v.Reason = "its grant does not cover this cm-handle"
		case len(ids) == 0 || device.Only(client).Unsubscribed():
			v.Reason = "none of its subscriptions covers this cm-handle"
		case x.Unreadable != "":
			v.Reason = "the event is unreadable, and becomes a dead letter"
		case len(x.Edits) == 0:
			v.Reason = "the event has no edits"
		case conditional[client]:
			v.Outcome, v.Reason = Depends, "a filter has a condition, and only the cached tree says what meets it"
		default:
			m.explain(&v, device.Only(client), value)
			explainExcluded(&v, device.Only(client), value)
		}
		x.Clients = append(x.Clients, v)
	}
	return x
}

// explain fills in the verdict of the device's only client.
func (m *Matcher) explain(v *Verdict, device Device, value []byte) {
	var event notification.Event
	m.Counts = Counts{}
	copies, _ := m.Copies(device, &event, value) // Explain has seen that the value is readable.
	for _, c := range copies {
		if v.Outcome = Whole; m.Counts.Cut > 0 {
			v.Outcome, v.Copy = CutValue, c.Value
		}
	}
	var hitIDs []int32
	var narrowed bool
	if subscribed := m.byClient; len(subscribed) > 0 {
		subscribed, narrowed = m.applyGrant(subscribed)
		hitIDs = m.hitIDsOf(nil, subscribed)
	}
	for i := range int32(len(event.Edits())) {
		var own []int32
		own, hitIDs = m.splitHitIDs(hitIDs, i)
		m.spans = m.spans[:0]
		outcome := m.decide(i, own)
		e := &m.walker.all[i]
		verdict := EditVerdict{Outcome: outcome, Reason: m.reason(e, outcome, own)}
		if guesses := m.guesses(e, outcome, own); len(guesses) > 0 {
			verdict.Guess = true
			verdict.Reason += "; this rests on a guess, as no schema says " + strings.Join(guesses, ", or ")
		}
		if narrowed && outcome != Nothing {
			granted, _ := m.splitHitIDs(m.skipTo(m.grantedIDs, i), i)
			if allowed := m.decide(i, granted); allowed == Nothing || len(copies) == 0 {
				verdict = EditVerdict{Outcome: Nothing, Reason: "it is subscribed, but outside the client's grant"}
			} else if allowed != Whole {
				verdict.Outcome, verdict.Reason = allowed, verdict.Reason+"; the client's grant cuts the value"
			}
		}
		v.Edits = append(v.Edits, verdict)
	}
}

// explainExcluded gives the reason for each edit that the client would get if it had excluded no operation.
func explainExcluded(v *Verdict, device Device, value []byte) {
	var unlimited Verdict
	(&Matcher{AllOperations: true}).explain(&unlimited, device, value)
	for i, verdict := range unlimited.Edits {
		if v.Edits[i].Outcome == Nothing && verdict.Outcome != Nothing {
			v.Edits[i] = EditVerdict{Outcome: Nothing, Reason: "the operation is one of the subscription's excludedOperations"}
		}
	}
}

// guesses lists the questions whose guessed answers led to an outcome.
func (m *Matcher) guesses(e *editState, outcome Outcome, hitIDs []int32) (questions []string) {
	flags := e.flags
	for _, id := range hitIDs {
		if h := m.walker.hits[id]; h.relation == atOrBelow {
			if !h.guessed {
				return nil
			}
			flags = flagGuessedKeys
		}
	}
	if flags&flagGuessedKeys != 0 || flags&flagGuessedCut != 0 && outcome == CutValue {
		questions = append(questions, "which leaves are the list's keys")
	}
	if flags&flagGuessedWrapper != 0 {
		questions = append(questions, "whether the value is wrapped")
	}
	if flags&flagGuessedDepth != 0 && outcome == Nothing {
		questions = append(questions, `whether the target held what a "//" looks for`)
	}
	return questions
}

func (m *Matcher) reason(e *editState, outcome Outcome, hitIDs []int32) string {
	has := func(r relation) bool {
		return slices.ContainsFunc(hitIDs, func(id int32) bool { return m.walker.hits[id].relation == r })
	}
	mismatch := "keys could not be compared with a filter's; --list-keys can name them"
	if m.walker.schema != nil && e.flags&flagUnknownNode == 0 {
		mismatch = "keys could not be compared with a filter's; the edit or the filter doesn't give the schema's keys"
	}
	switch {
	case has(atOrBelow):
		return "the target is at or below a filter"
	case e.TargetErr != nil && e.flags&flagWithheld != 0:
		return "no filter ends within the steps of the target that can be read: " + e.TargetErr.Error()
	case has(inValue) && outcome == Whole:
		return "the target is above a filter, and all of the value is subscribed"
	case has(inValue):
		return "the target is above a filter, and the value is cut down to the subscribed branches"
	case e.valueErr != nil && e.flags&flagWithheld != 0:
		return "the target is above a filter, and the value is withheld: " + e.valueErr.Error()
	case e.flags&flagWithheld != 0 && !has(cleared):
		return "the value is withheld: " + errWholeList.Error()
	case outcome != Nothing && e.flags&flagKeyMismatch != 0:
		return "the target is above a filter, and no subscribed branch was found: " + mismatch
	case outcome != Nothing:
		return "the target is above a filter, and the subscribed node is gone"
	case e.flags&flagKeyMismatch != 0:
		return mismatch
	case e.flags&flagAbove != 0:
		return "the edit holds no subscribed branch"
	}
	return "the target is outside its filters"
}
