package admin

import (
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

// Subscribers lists all that take a cm-handle, with those that take every one.
func Subscribers(all *routing.Subscriptions, handle string) []routing.Subscriber {
	everywhere := all.Subscribers(subscription.AnyTarget)
	for i := range everywhere {
		everywhere[i].Target = subscription.AnyTarget
	}
	if handle == subscription.AnyTarget {
		return everywhere
	}
	return append(all.Subscribers(handle), everywhere...)
}

// Unknown reports whether a target is a cm-handle that no device has, and that nothing names.
func Unknown(all *routing.Subscriptions, target string) bool {
	_, _, isDevice := all.Facts(target)
	return !isDevice && routing.NamesHandle(target) && len(all.Subscribers(target)) == 0 && all.DataSync([]byte(target)) == 0
}

// Taking has the ids of the subscriptions that take a device, or that ask for all of a region or a property.
// It has none for an Unknown target, which may well be mistyped.
func Taking(all *routing.Subscriptions, target string) map[string]bool {
	ids := map[string]bool{}
	if Unknown(all, target) {
		return ids
	}
	if _, _, isDevice := all.Facts(target); isDevice || routing.NamesHandle(target) {
		for _, one := range Subscribers(all, target) {
			ids[one.Subscription] = true
		}
		return ids
	}
	for _, id := range all.Covering(target) {
		ids[id] = true
	}
	return ids
}
