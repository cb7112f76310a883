package modules

// sizes has the number of nodes that each grouping expands to.
type sizes map[*statement]int

// checkSize counts the tree's nodes without making them, since a few lines of groupings can define billions.
func checkSize(modules []*module) error {
	known, total := sizes{}, 0
	for _, m := range modules {
		for _, f := range m.files {
			for _, s := range f.root.children {
				if total += known.of(s); total > maxNodes {
					return s.errorf("with %s, the modules expand to more than the limit of %d nodes", s, maxNodes)
				}
			}
		}
	}
	return nil
}

func (known sizes) of(s *statement) int {
	switch s.keyword {
	case "container", "list", "leaf", "leaf-list", "anydata", "anyxml", "choice", "case", "augment":
		return 1 + known.below(s)
	case "rpc", "action", "notification":
		return 1
	case "uses":
		grouping, err := s.definition()
		if err != nil {
			return 1
		}
		if _, counted := known[grouping]; !counted {
			known[grouping] = known.below(grouping)
		}
		return 1 + known[grouping] + known.below(s)
	}
	return 0
}

func (known sizes) below(s *statement) (nodes int) {
	for _, child := range s.children {
		nodes = min(nodes+known.of(child), maxNodes)
	}
	return nodes
}
