package modules

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// module is one revision of a module, with its submodules.
type module struct {
	schema.Module
	// implemented is the latest revision, which has the namespace. An earlier one only lends its groupings and typedefs.
	implemented *module
	index       int // in the outline
	files       []*file
	definitions definitions // those at the top of any of its files
}

// link joins files by their imports and includes. It gives the implemented modules, sorted by name, and the earlier
// revisions that they import.
func link(files []*file) (implemented, earlier []*module, err error) {
	all, err := indexFiles(files)
	if err == nil {
		err = all.dropUnused(files)
	}
	if err != nil {
		return nil, nil, err
	}
	var missing absentees
	for _, name := range slices.Sorted(maps.Keys(all)) {
		for i, f := range all[name] {
			if f.root.keyword == "submodule" { // One that its module doesn't include is left out.
				if owner := f.root.value("belongs-to"); all[owner] == nil {
					missing.add(owner, f.root, "%s belongs to module %q, which is not among the files", f.root, owner)
				}
				continue
			}
			m := &module{Module: schema.Module{Name: name, Prefix: f.root.value("prefix"), Revision: f.revision, Namespace: f.root.value("namespace")}, index: len(implemented)}
			if m.implemented = all[name][0].module; i == 0 {
				m.implemented, implemented = m, append(implemented, m)
			} else if earlier = append(earlier, m); m.implemented == nil {
				return nil, nil, f.root.errorf("%s has the name of a submodule", f.root)
			}
			if err := m.include(f, all, &missing, map[*file]bool{}); err != nil {
				return nil, nil, err
			}
		}
	}
	if err := missing.err(); err != nil {
		return nil, nil, err
	}
	if len(implemented) == 0 {
		return nil, nil, errors.New("there are no YANG modules to read")
	}
	return implemented, earlier, bindAll(slices.Concat(implemented, earlier), all)
}

// absentees gathers the modules that are not among the files, each with the first place that needs it.
type absentees struct {
	names  map[string]bool
	faults []string
}

func (a *absentees) add(name string, at *statement, format string, args ...any) {
	if a.names == nil {
		a.names = map[string]bool{}
	}
	if !a.names[name] && len(a.faults) < maxFiles {
		a.names[name], a.faults = true, append(a.faults, at.place()+": "+fmt.Sprintf(format, args...))
	}
}

func (a *absentees) err() error {
	if a.faults == nil {
		return nil
	}
	return errors.New(strings.Join(a.faults, "; "))
}

// linkages yields a file's imports and includes.
func (f *file) linkages() iter.Seq[*statement] {
	return func(yield func(*statement) bool) {
		for _, s := range f.root.children {
			if (s.keyword == "import" || s.keyword == "include") && !yield(s) {
				return
			}
		}
	}
}

// include adds a file and those that it includes. A submodule of several revisions belongs to the latest, and the
// others share its definitions.
func (m *module) include(f *file, all revisions, missing *absentees, included map[*file]bool) error {
	if included[f] = true; f.module == nil {
		f.module, m.files = m, append(m.files, f)
	}
	for _, s := range f.root.children {
		if s.isDefinition() {
			m.definitions.add(s)
		}
	}
	for s := range f.linkages() {
		switch other := all.named(s); {
		case s.keyword == "import":
			if other == nil || other.root.keyword != "module" {
				missing.add(s.argument, s, "the imported module %q is not among the files", s.argument)
			}
		case other == nil:
			missing.add(s.argument, s, "the included submodule %q is not among the files", s.argument)
		case other.root.keyword != "submodule" || other.root.value("belongs-to") != m.Name:
			return s.errorf("%s is not a submodule of %q", other.root, m.Name)
		case !slices.ContainsFunc(all[s.argument], func(revision *file) bool { return included[revision] }):
			if err := m.include(other, all, missing, included); err != nil {
				return err
			}
		}
	}
	return nil
}

// bindAll gives each file its prefixes, and refuses cycles of imports.
func bindAll(modules []*module, all revisions) error {
	for _, m := range modules {
		for _, f := range m.files {
			if err := f.bindPrefixes(all); err != nil {
				return err
			}
		}
	}
	cycles := newCycleChecker(func(root *statement) []reference { return root.file.dependencies(all) })
	for _, m := range modules {
		if err := cycles.check(m.files[0].root); err != nil {
			return err
		}
	}
	return nil
}

// dependencies gives the imports and includes that must not lead back to a file.
func (f *file) dependencies(all revisions) (references []reference) {
	files, withIncludes := []*file{f}, true
	if f.module.files[0].root.value("yang-version") == "1.1" { // Only YANG 1.0 forbids submodules to include each other.
		files, withIncludes = f.module.files, false
	}
	for _, from := range files {
		for s := range from.linkages() {
			// A second revision of a submodule is left out, and so has no module.
			if to := all.named(s); to.module != nil && (withIncludes || s.keyword == "import") {
				references = append(references, reference{by: s, to: to.root})
			}
		}
	}
	return references
}

func (f *file) bindPrefixes(all revisions) error {
	f.prefixes = map[string]*module{}
	owner := f.root
	if owner.keyword == "submodule" {
		owner = owner.first("belongs-to")
	}
	if err := f.bind(owner, f.module); err != nil {
		return err
	}
	for s := range f.root.all("import") {
		if err := f.bind(s, all.named(s).module); err != nil {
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
