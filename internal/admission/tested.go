package admission

import (
	"fmt"

	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// needsSync says why a plain subscription can't be served, or is empty: a predicate names a leaf that is no key in the
// schema of one of its devices. Whatever the schema, Request.Check has refused any other condition.
func needsSync(s *routing.Subscriptions, client string, request subscription.Request) string {
	if request.Options.SyncOnStart || request.Job.Clientless() {
		return ""
	}
	checked := map[[2]string]bool{}
	terms, _ := withinGrantedTargets(s, client, request.Terms, request.Job != nil)
	for _, predicate := range terms {
		if len(predicate.Filters) == 0 {
			continue
		}
		for one := range s.SchemasOf(predicate.Targets) {
			for _, filter := range predicate.Filters {
				if one == nil || checked[[2]string{one.ID, filter}] {
					continue
				}
				checked[[2]string{one.ID, filter}] = true
				if step := match.TestingStep(insideDevices(s, filter), one); step != nil {
					return fmt.Sprintf("The filter %.200q tests a leaf that is no key of %.80q, and a device's own events don't say whether that holds: "+
						"set syncOnStart, or name entries by their keys.", filter, step.Name)
				}
			}
		}
	}
	return ""
}

// insideDevices gives a filter's paths. Of one in the network it adds each end, since a device's data may start at any step.
func insideDevices(s *routing.Subscriptions, filter string) []path.Path {
	paths, _ := path.ParseFilter(filter) // The request's check has passed it.
	for _, steps := range paths {
		for i := 1; i < len(steps) && s.InNetwork(steps); i++ {
			paths = append(paths, steps[i:])
		}
	}
	return paths
}
