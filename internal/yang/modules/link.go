package modules

import (
	"errors"
	"maps"
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// module is a module with its submodules.
type module struct {
	schema.Module
	index       int // in the outline
	files       []*file
	definitions definitions // those at the top of any of its files
}

// link joins files by their imports and includes, and gives the modules sorted by name.
func link(files []*file) ([]*module, error) {
	byName, err := indexFiles(files)
	if err != nil {
		return nil, err
	}
	var modules []*module
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		f := byName[name]
		if f.root.keyword == "submodule" {
			// A submodule that its module doesn't include is left out.
			if byName[f.root.value("belongs-to")] == nil {
				return nil, f.root.errorf("%s belongs to module %q, which is not among the files", f.root, f.root.value("belongs-to"))
			}
			continue
		}
		m := &module{Module: schema.Module{Name: name, Prefix: f.root.value("prefix"), Revision: f.revision()}, index: len(modules)}
		if err := m.include(f, byName); err != nil {
			return nil, err
		}
		modules = append(modules, m)
	}
	if len(modules) == 0 {
		return nil, errors.New("there are no YANG modules to read")
	}
	for _, m := range modules {
		for _, f := range m.files {
			if err := f.bindPrefixes(byName); err != nil {
				return nil, err
			}
		}
	}
	cycles := newCycleChecker(func(root *statement) []reference { return root.file.linkages(byName) })
	for _, m := range modules {
		if err := cycles.check(m.files[0].root); err != nil {
			return nil, err
		}
	}
	return modules, nil
}

// indexFiles lets a module appear twice only with the same text, where it can't matter which is meant.
func indexFiles(files []*file) (map[string]*file, error) {
	byName := map[string]*file{}
	for _, f := range files {
		switch other := byName[f.root.argument]; {
		case other == nil:
			byName[f.root.argument] = f
		case other.revision() != f.revision():
			return nil, f.root.errorf("%s has revision %q here, and %q at %s: give only one of them", f.root, f.revision(), other.revision(), other.root.place())
		case other.text != f.text || other.path == f.path:
			return nil, f.root.errorf("%s has another copy at %s: give only one of them", f.root, other.root.place())
		}
	}
	return byName, nil
}

// linkages gives the imports and includes that must not lead back to a file.
func (f *file) linkages(byName map[string]*file) (references []reference) {
	files, withIncludes := []*file{f}, true
	if f.module.files[0].root.value("yang-version") == "1.1" { // Only YANG 1.0 forbids submodules to include each other.
		files, withIncludes = f.module.files, false
	}
	for _, from := range files {
		for _, s := range from.root.children {
			if s.keyword == "import" || withIncludes && s.keyword == "include" {
				references = append(references, reference{by: s, to: byName[s.argument].root})
			}
		}
	}
	return references
}

func (f *file) revision() (latest string) {
	for s := range f.root.all("revision") {
		latest = max(latest, s.argument)
	}
	return latest
}

func (m *module) include(f *file, byName map[string]*file) error {
	f.module, m.files = m, append(m.files, f)
	for _, s := range f.root.children {
		if s.isDefinition() {
			m.definitions.add(s)
		}
	}
	for s := range f.root.all("include") {
		switch sub := byName[s.argument]; {
		case sub == nil:
			return s.errorf("the included submodule %q is not among the files", s.argument)
		case sub.root.keyword != "submodule" || sub.root.value("belongs-to") != m.Name:
			return s.errorf("%s is not a submodule of %q", sub.root, m.Name)
		case sub.module == nil:
			if err := m.include(sub, byName); err != nil {
				return err
			}
		}
	}
	return nil
}

// bindPrefixes ignores an import's revision-date, since a device has one revision of each module.
func (f *file) bindPrefixes(byName map[string]*file) error {
	f.prefixes = map[string]*module{}
	owner := f.root
	if owner.keyword == "submodule" {
		owner = owner.first("belongs-to")
	}
	if err := f.bind(owner, f.module); err != nil {
		return err
	}
	for s := range f.root.all("import") {
		imported := byName[s.argument]
		if imported == nil || imported.root.keyword != "module" {
			return s.errorf("the imported module %q is not among the files", s.argument)
		}
		if err := f.bind(s, imported.module); err != nil {
			return err
		}
	}
	return nil
}

func (f *file) bind(s *statement, m *module) error {
	prefix := s.value("prefix")
	if prefix == "" {
		return s.errorf("%s has no prefix", s)
	}
	if other := f.prefixes[prefix]; other != nil && other != m {
		return s.errorf("the prefix %q already stands for module %q", prefix, other.Name)
	}
	f.prefixes[prefix] = m
	return nil
}
