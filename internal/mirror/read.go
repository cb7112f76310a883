package mirror

import (
	"cmp"
	"errors"
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/path"
)

// ErrNotFound says that a mirror has no such device, or no such node.
var ErrNotFound = errors.New("the mirror has no such node")

// read gives the node at a path that a person wrote, as the cache would: an object with the node's name, and with list
// entries in an array. For the root it gives the whole tree.
func (n *node) read(steps path.Path) ([]byte, error) {
	if len(steps) == 0 {
		return n.appendJSON(nil), nil
	}
	var answer node
	parent, module := n, ""
	for _, step := range steps {
		var member *node
		if member, module = parent.resolve(step, module); member == nil {
			return nil, ErrNotFound
		}
		found, next := *member, member
		if member.open().entries != nil && (step.Keys != nil || step.Position > 0) {
			picked := member.entries.matching(step)
			if picked == nil {
				return nil, ErrNotFound
			}
			found, next = node{entries: &entries{}}, picked[0]
			for _, entry := range picked {
				found.entries.add(entry)
			}
		} else if step.Keys != nil || step.Position > 1 {
			return nil, ErrNotFound
		}
		// The answer's member has no parent whose module it could take.
		if found.name = step.Name; module != "" {
			found.name = module + ":" + step.Name
		}
		answer.members = []*node{&found}
		if annotation := parent.member("@" + member.name); annotation != nil && next == member {
			answer.members = append(answer.members, &node{name: "@" + found.name, text: string(annotation.appendJSON(nil))})
		}
		parent = next
	}
	return answer.appendJSON(nil), nil
}

// resolve finds the member that a step names, and its module. A step without a module prefers the parent's own member.
func (n *node) resolve(step path.Step, inherited string) (found *node, module string) {
	for _, member := range n.open().members {
		own, name := path.SplitName(member.name)
		if its := cmp.Or(own, inherited); !path.Annotates(member.name) && step.Names(its, name) && (found == nil || its == cmp.Or(step.Module, inherited)) {
			found, module = member, its
		}
	}
	return found, module
}

// matching gives the entries that a step's position or keys pick.
func (e *entries) matching(step path.Step) (picked []*node) {
	if step.Position > 0 {
		if all := slices.Collect(e.all()); step.Position <= len(all) {
			return all[step.Position-1 : step.Position]
		}
		return nil
	}
	var names, values []string
	for _, key := range step.Keys {
		names, values = append(names, key.Name), append(values, key.Value)
	}
	if step.Positional() {
		if names = e.likelyKeys(len(values)); len(names) < len(values) {
			return nil
		}
	}
	for _, place := range e.find(names[:len(values)], values) {
		picked = append(picked, entryAt(place))
	}
	return picked
}

// likelyKeys names the leaves that a step such as cell=1 means: those that an edit has shown, else id or name, else the
// first entry's first leaves. A value of a leaf-list is its own key.
func (e *entries) likelyKeys(count int) (names []string) {
	if e.keys != nil || e.order.Len() == 0 {
		return e.keys
	}
	first := entryAt(e.order.Front())
	if !first.isObject() {
		return []string{path.OwnValue}
	}
	for _, member := range first.peek() {
		if member.text != "" && !member.closed('{') && !member.closed('[') {
			names = append(names, member.name)
		}
	}
	for _, usual := range []string{"id", "name"} {
		if count == 1 && slices.Contains(names, usual) {
			return []string{usual}
		}
	}
	return names
}
