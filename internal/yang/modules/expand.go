package modules

import (
	"cmp"
	"slices"
	"strings"
)

// expand builds the tree, with all groupings, augments and deviations applied.
func expand(modules []*module) (*tree, error) {
	t := &tree{root: &node{}, children: map[childName]*node{}, indexed: map[*node]int{}, inChoices: map[childName]*node{}}
	var augments, deviations []*statement
	for _, m := range modules {
		for _, f := range m.files {
			if err := t.addChildren(t.root, f.root, m); err != nil {
				return nil, err
			}
			augments = slices.AppendSeq(augments, f.root.all("augment"))
			deviations = slices.AppendSeq(deviations, f.root.all("deviation"))
		}
	}
	for _, s := range shallowFirst(augments) {
		if err := t.augment(t.root, s, s.file.module); err != nil {
			return nil, err
		}
	}
	for _, s := range deviations {
		if err := t.deviate(s); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// shallowFirst puts each augment after those that may add its target, as these have shorter paths.
func shallowFirst(augments []*statement) []*statement {
	slices.SortStableFunc(augments, func(a, b *statement) int {
		return cmp.Compare(strings.Count(a.argument, "/"), strings.Count(b.argument, "/"))
	})
	return augments
}

// addChildren adds the nodes that a statement's children define, in the namespace of m.
func (t *tree) addChildren(parent *node, from *statement, m *module) (err error) {
	for _, s := range from.children {
		switch s.keyword {
		case "uses":
			err = t.use(parent, s, m)
		case "container", "list", "leaf", "leaf-list", "anydata", "anyxml", "choice", "case":
			err = t.define(parent, s, m)
		case "rpc", "action", "notification":
			_, err = t.add(parent, s.keyword, s, m)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tree) define(parent *node, s *statement, m *module) (err error) {
	switch parent.keyword {
	case "leaf", "leaf-list", "anydata", "anyxml":
		return s.errorf("%s can't be inside %s", s, parent.definition)
	case "choice":
		if s.keyword != "case" {
			if parent, err = t.add(parent, "case", s, m); err != nil {
				return err
			}
		}
	default:
		if s.keyword == "case" {
			return s.errorf("%s is not inside a choice", s)
		}
	}
	n, err := t.add(parent, s.keyword, s, m)
	if err != nil {
		return err
	}
	n.typ, n.configFalse = s.first("type"), s.value("config") == "false"
	return t.addChildren(n, s, m)
}

func (t *tree) use(parent *node, uses *statement, m *module) error {
	grouping, err := uses.definition()
	if err != nil {
		return err
	}
	if err := t.spend(lookUpSteps+len(uses.children)+len(grouping.children), uses); err != nil {
		return err
	}
	if err := t.addChildren(parent, grouping, m); err != nil {
		return err
	}
	for _, s := range shallowFirst(slices.Collect(uses.all("augment"))) {
		if err := t.augment(parent, s, m); err != nil {
			return err
		}
	}
	for s := range uses.all("refine") {
		if err := t.refine(parent, s, m); err != nil {
			return err
		}
	}
	return nil
}

func (t *tree) refine(parent *node, s *statement, m *module) error {
	if err := t.spend(len(s.children), s); err != nil || s.first("config") == nil {
		return err
	}
	target, err := t.target(parent, s, m)
	if err == nil {
		target.configFalse = s.value("config") == "false"
	}
	return err
}

func (t *tree) augment(from *node, s *statement, m *module) error {
	target, err := t.target(from, s, m)
	if err != nil || target.isOperation() {
		return err
	}
	if err := t.spend(len(s.children), s); err != nil {
		return err
	}
	return t.addChildren(target, s, m)
}

func (t *tree) deviate(s *statement) error {
	target, err := t.target(t.root, s, s.file.module)
	for deviate := range s.all("deviate") {
		config, typ := deviate.value("config"), deviate.first("type")
		switch {
		case err != nil && (config != "" || typ != nil):
			return err
		case err != nil: // Vendors remove nodes that another revision had, and that changes nothing.
		case deviate.argument == "not-supported":
			// The node stays in the tree, so that leafrefs and other deviations still find it.
			target.unsupported = true
		default:
			if config != "" {
				target.configFalse = config == "false" && deviate.argument != "delete"
			}
			target.typ = cmp.Or(typ, target.typ)
		}
	}
	return nil
}

// target follows the path of an augment, refine or deviation. It stops early at an operation.
// m is the namespace that the statement's own module stands for, which differs inside a grouping.
func (t *tree) target(from *node, s *statement, m *module) (*node, error) {
	n := from
	for step := range strings.SplitSeq(strings.Trim(s.argument, "/"), "/") {
		if err := t.spend(lookUpSteps, s); err != nil {
			return nil, err
		}
		step = strings.TrimSpace(step)
		written, name, prefixed := s.split(step)
		if written == nil {
			return nil, s.errorf("%s has a prefix that no import gives", s)
		}
		if s.parent.keyword == "uses" { // All of a grouping's nodes are in one namespace.
			written = m
		}
		child := t.child(n, written, name)
		if child == nil && !prefixed { // Some authors leave out a prefix that they have just written.
			child = t.child(n, n.module, name)
		}
		if child == nil {
			return nil, s.errorf("%s has no target: there is no node %.200q", s, step)
		}
		if n = child; n.isOperation() {
			break
		}
	}
	return n, nil
}
