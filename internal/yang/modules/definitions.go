package modules

import "strings"

type definitionName struct{ keyword, name string }

// definitions has one scope's groupings, typedefs and identities. A name has several only in a flawed module.
type definitions map[definitionName][]*statement

func (d *definitions) add(s *statement) {
	if *d == nil {
		*d = definitions{}
	}
	name := definitionName{s.keyword, s.argument}
	(*d)[name] = append((*d)[name], s)
}

func (s *statement) isDefinition() bool {
	return s.keyword == "grouping" || s.keyword == "typedef" || s.keyword == "identity"
}

// split divides a node's name that is written in a statement. The module is nil if its prefix is unknown.
func (s *statement) split(written string) (m *module, name string, prefixed bool) {
	if m, name, prefixed = s.splitByRevision(written); m != nil {
		m = m.implemented
	}
	return m, name, prefixed
}

// splitByRevision gives the revision that was imported.
func (s *statement) splitByRevision(written string) (m *module, name string, prefixed bool) {
	if prefix, name, found := strings.Cut(written, ":"); found {
		return s.file.prefixes[prefix], name, true
	}
	return s.file.module, written, false
}

// definition finds the grouping, typedef or identity that a "uses", "type" or "base" names.
func (s *statement) definition() (*statement, error) {
	m, name, _ := s.splitByRevision(s.argument)
	if m == nil {
		return nil, s.errorf("%s has a prefix that no import gives", s)
	}
	wanted := definitionName{"identity", name}
	switch s.keyword {
	case "uses":
		wanted.keyword = "grouping"
	case "type":
		wanted.keyword = "typedef"
	}
	var found []*statement
	for scope := s.parent; m == s.file.module && scope.parent != nil && found == nil; scope = scope.parent {
		found = scope.definitions[wanted]
	}
	if found == nil && wanted.keyword == "identity" { // All revisions mean the same one.
		found = m.implemented.definitions[wanted]
	}
	if found == nil {
		found = m.definitions[wanted]
	}
	switch {
	case found == nil:
		return nil, s.errorf("module %q has no %s %.200q", m.Name, wanted.keyword, name)
	case len(found) > 1 && wanted.keyword != "identity": // An identity is no more than its name.
		return nil, found[1].errorf("%s is also defined at %s", found[1], found[0].place())
	}
	return found[0], nil
}

// checkDefinitions refuses cycles among groupings, typedefs and identities.
func checkDefinitions(modules []*module) (err error) {
	cycles := newCycleChecker(referencesOf)
	for _, m := range modules {
		for _, f := range m.files {
			f.root.walk(func(s *statement) bool {
				if err == nil && s.isDefinition() {
					err = cycles.check(s)
				}
				return err == nil
			})
		}
	}
	return err
}

// referencesOf leaves out those that lead nowhere. They are refused later, if the data tree needs them.
func referencesOf(definition *statement) (references []reference) {
	definition.walk(func(s *statement) bool {
		refers := false
		switch s.keyword {
		case "uses":
			refers = definition.keyword == "grouping"
		case "type":
			refers = definition.keyword == "typedef" && !isBuiltIn(s.argument)
		case "base":
			refers = definition.keyword == "identity"
		}
		if refers {
			if target, err := s.definition(); err == nil {
				references = append(references, reference{by: s, to: target})
			}
		}
		return s == definition || !s.isDefinition()
	})
	return references
}
