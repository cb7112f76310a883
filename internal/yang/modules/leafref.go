package modules

import "strings"

// leafrefTarget finds the leaf or leaf-list that a path names, or nil.
func (t *tree) leafrefTarget(leaf *node, path *statement) *node {
	steps, absolute := strings.CutPrefix(withoutPredicates(path.argument), "/")
	n := leaf
	if absolute {
		n = t.root
	}
	for step := range strings.SplitSeq(steps, "/") {
		switch step = strings.TrimSpace(step); step {
		case "..":
			n = n.dataParent()
		case ".", "current()":
		default:
			n = t.leafrefStep(n, step, leaf, path)
		}
		if n == nil {
			return nil
		}
	}
	if n.keyword != "leaf" && n.keyword != "leaf-list" {
		return nil
	}
	return n
}

func (t *tree) leafrefStep(parent *node, step string, leaf *node, path *statement) *node {
	written, name, prefixed := path.split(step)
	// A name without a prefix is in the leaf's namespace. YANG 1.0 was unclear, so modules mean the others too.
	meanings := []*module{leaf.module, written, parent.module}
	if prefixed {
		meanings = []*module{written}
		if written == path.file.module.implemented { // A grouping's author may name its own nodes with their own prefix.
			meanings = append(meanings, leaf.module)
		}
	}
	for _, m := range meanings {
		if n := t.dataChild(parent, m, name); n != nil {
			return n
		}
	}
	return nil
}

func withoutPredicates(path string) string {
	var plain strings.Builder
	for path != "" {
		before, rest, _ := strings.Cut(path, "[")
		plain.WriteString(before)
		_, path, _ = strings.Cut(rest, "]")
	}
	return plain.String()
}
