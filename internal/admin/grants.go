package admin

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/admission"
	"github.com/cmrelay/cmrelay/internal/routing"
)

// Share is how much a client's grant leaves of a target.
type Share string

// The shares. Of a target that stands for many devices, Some may be none.
const (
	All  Share = "all"
	Some Share = "some"
	None Share = "none"
)

// ShareOf is for a target of a subscription.
func ShareOf(all *routing.Subscriptions, of routing.Subscription, target string) Share {
	if all.Allows(of.Client, target) || all.GrantsRegion(of.Client, target, of.Job != nil) {
		return All
	}
	if _, _, isDevice := all.Facts(target); isDevice || routing.NamesHandle(target) {
		return None
	}
	return Some
}

// CutTo gives the paths of a client's grant, unless some filters are plainly inside them. No filters means every path.
func CutTo(all *routing.Subscriptions, client string, filters []string) []string {
	row, _ := all.Registered(client)
	if len(filters) > 0 && !slices.ContainsFunc(filters, func(filter string) bool { return !admission.WithinGrant(row.Grant, filter) }) {
		return nil
	}
	return row.Grant.Filters
}
