// Package tenant holds what an operator sets for a registered client: its grant and its quotas.
package tenant

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// Grant is what a client may see. Without targets it has every device, and without filters every path.
type Grant struct {
	Targets []string `json:"allowTargets,omitempty"`
	Filters []string `json:"allowFilters,omitempty"`
}

// Quotas bound all of a client's subscriptions together. Nil is no bound.
type Quotas struct {
	Subscriptions *int `json:"maxSubscriptions,omitempty"`
	Targets       *int `json:"maxTargets,omitempty"`
	Filters       *int `json:"maxFilters,omitempty"`
}

// Settings is all that is set for a client.
type Settings struct {
	Grant
	Quotas
}

// Client is a row of the clients table, whose key is the client's name.
type Client struct {
	Settings
	// Granted is when the grant last changed.
	Granted time.Time `json:"granted"`
	// Revoked is set while the client is being deleted. It may then see nothing.
	Revoked bool `json:"revoked,omitempty"`
}

// Format gives the versions in which it is stored.
func (Client) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }

// Usage is what some subscriptions count towards the quotas.
type Usage struct {
	Subscriptions int `json:"subscriptions"`
	Targets       int `json:"targets"`
	Filters       int `json:"filters"`
}

// Add adds another usage so many times.
func (u Usage) Add(other Usage, times int) Usage {
	return Usage{u.Subscriptions + times*other.Subscriptions, u.Targets + times*other.Targets, u.Filters + times*other.Filters}
}

// Check refuses a change that goes past a quota. A client that is past one already may still shrink.
func (q Quotas) Check(before, after Usage) *subscription.Refusal {
	for _, one := range []struct {
		noun          string
		most          *int
		before, after int
	}{
		{"subscriptions", q.Subscriptions, before.Subscriptions, after.Subscriptions},
		{"targets", q.Targets, before.Targets, after.Targets},
		{"filters", q.Filters, before.Filters, after.Filters},
	} {
		if one.most != nil && one.after > max(*one.most, one.before) {
			return subscription.Refuse(subscription.OverQuota, "The client would have %d %s, and its quota is %d: delete or narrow a subscription, or ask for more.",
				one.after, one.noun, *one.most)
		}
	}
	return nil
}

// Terms is the grant as a subscription would ask for it.
func (g Grant) Terms() subscription.Terms {
	if len(g.Targets) == 0 {
		g.Targets = []string{subscription.AnyTarget}
	}
	return subscription.Terms{{Targets: g.Targets, Filters: g.Filters}}
}

// Equal reports whether both are written alike, whatever their order or repeats.
func (g Grant) Equal(other Grant) bool { return g.Terms().Equal(other.Terms()) }

// Equal reports whether both have the same grant and quotas.
func (s Settings) Equal(other Settings) bool {
	return s.Grant.Equal(other.Grant) && reflect.DeepEqual(s.Quotas, other.Quotas)
}

// Check says why the settings can't be stored.
func (s Settings) Check() error {
	// An empty filter is every path, and an unset shell variable must not grant that.
	if slices.ContainsFunc(slices.Concat(s.Grant.Targets, s.Grant.Filters), func(text string) bool { return strings.TrimSpace(text) == "" }) {
		return errors.New("a target or a filter is empty: leave it out to allow all")
	}
	for _, filter := range s.Grant.Filters {
		if err := path.CheckNoCondition(filter, "a grant can't have a condition, because it holds for plain subscriptions too"); err != nil {
			return err
		}
	}
	if refusal := (subscription.Request{Kind: subscription.Create, ID: "client:grant", Terms: s.Terms()}).Check(); refusal != nil {
		return errors.New(strings.Replace(refusal.Detail, "predicates[0].targetFilter", "target", 1))
	}
	for _, most := range []*int{s.Subscriptions, s.Quotas.Targets, s.Quotas.Filters} {
		if most != nil && *most < 0 {
			return fmt.Errorf("the quota %d is negative: leave it out for no limit", *most)
		}
	}
	return nil
}
