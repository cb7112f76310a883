package difference

import (
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// grantedContainers is what a filter's condition sees below a node: only what the grant leaves.
type grantedContainers struct{ parent *node }

func (g grantedContainers) Named(name string, anyModule bool) (containers []match.Object) {
	if g.parent.grant.Whole() {
		return allContainers{g.parent.Node}.Named(name, anyModule)
	}
	for _, row := range g.parent.Members(name, anyModule) {
		if row.IsList() {
			continue
		}
		if child := g.parent.unfiltered().child(row); child.held() {
			containers = append(containers, match.Object{Name: row.Name, Leaves: child.leaves, Containers: grantedContainers{child}})
		}
	}
	return containers
}

// allContainers is what a condition sees where no grant hides anything.
type allContainers struct{ parent *tree.Node }

func (a allContainers) Named(name string, anyModule bool) (containers []match.Object) {
	for _, row := range a.parent.Members(name, anyModule) {
		if !row.IsList() {
			containers = append(containers, match.Object{Name: row.Name, Leaves: row.Leaves, Containers: allContainers{row}})
		}
	}
	return containers
}
