package tables

import (
	"fmt"
	"slices"

	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/match"
)

// Warning says why terms are probably not what their client meant, or is empty.
func (s *Subscriptions) Warning(terms subscription.Terms) string {
	return s.unmatchedFilters(terms)
}

func (s *Subscriptions) unmatchedFilters(terms subscription.Terms) string {
	model := s.Model(nil)
	if model.Schema == nil {
		return ""
	}
	scopes, _ := terms.Scopes()
	filters := slices.Compact(slices.Sorted(slices.Values(slices.Concat(scopes...))))
	unmatched := slices.DeleteFunc(filters, func(filter string) bool { return match.CanMatch(filter, model) })
	if len(unmatched) == 0 {
		return ""
	}
	return fmt.Sprintf("No node of the devices' schema matches the filter %.200q%s: check it against `cmrelay schema show`.", unmatched[0], andMore(unmatched))
}

func andMore(all []string) string {
	if len(all) == 1 {
		return ""
	}
	return fmt.Sprintf(", or %d more", len(all)-1)
}
