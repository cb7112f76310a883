package modules

import (
	"cmp"
	"slices"
	"strings"
)

// revisions has each module's and submodule's files, from the latest revision on.
type revisions map[string][]*file

// indexFiles lets a revision appear twice only with the same text, where it can't matter which is meant.
func indexFiles(files []*file) (revisions, error) {
	all := revisions{}
	for _, f := range files {
		f.revision = latestRevision(f.root)
		known := all[f.root.argument]
		i, again := slices.BinarySearchFunc(known, f, func(a, b *file) int { return strings.Compare(b.revision, a.revision) })
		if !again {
			all[f.root.argument] = slices.Insert(known, i, f)
		} else if other := known[i]; other.digest != f.digest || other.path == f.path {
			return nil, f.root.errorf("%s has another copy at %s: give only one of them", f.root, other.root.place())
		}
	}
	return all, nil
}

func latestRevision(root *statement) (latest string) {
	for s := range root.all("revision") {
		latest = max(latest, s.argument)
	}
	return latest
}

// named finds what an import or include names, or nil. Vendors ship other revisions than they import, so the latest
// stands in for one that is missing.
func (all revisions) named(s *statement) *file {
	known := all[s.argument]
	if len(known) == 0 {
		return nil
	}
	return cmp.Or(all.dated(s), known[0])
}

// dated finds the revision that an import or include names by its date, or nil.
func (all revisions) dated(s *statement) *file {
	known, date := all[s.argument], s.value("revision-date")
	i, found := slices.BinarySearchFunc(known, date, func(f *file, date string) int { return strings.Compare(date, f.revision) })
	if !found || date == "" {
		return nil
	}
	return known[i]
}

// dropUnused drops each earlier revision that nothing names by its date. One that would add to the tree is refused,
// since the device may have it in place of the latest, unless the module seems to be there only for its importers.
func (all revisions) dropUnused(files []*file) error {
	used, imported, extended := map[*file]bool{}, map[string]bool{}, map[string]bool{}
	for _, f := range files {
		prefixes := f.extendedPrefixes()
		for s := range f.linkages() {
			if used[all.dated(s)] = true; s.keyword == "import" {
				imported[s.argument] = true
				extended[s.argument] = extended[s.argument] || prefixes[s.value("prefix")]
			}
		}
	}
	for _, f := range files {
		known := all[f.root.argument]
		i := slices.Index(known, f)
		if i <= 0 || used[f] {
			continue
		}
		module := cmp.Or(f.root.value("belongs-to"), f.root.argument)
		if latest := known[0]; (!imported[module] || extended[module]) && slices.ContainsFunc(f.root.children, addsToTree) {
			return f.root.errorf("%s has revision %q here, and %q at %s, and it defines data: give only the one that the device implements",
				f.root, f.revision, latest.revision, latest.root.place())
		}
		all[f.root.argument] = slices.Delete(known, i, i+1)
	}
	return nil
}

// extendedPrefixes has the prefixes of the top nodes below which a file augments or deviates.
func (f *file) extendedPrefixes() map[string]bool {
	prefixes := map[string]bool{}
	for _, s := range f.root.children {
		if s.keyword == "augment" || s.keyword == "deviation" {
			prefix, _, _ := strings.Cut(strings.TrimLeft(s.argument, "/ "), ":")
			prefixes[prefix] = true
		}
	}
	return prefixes
}

// addsToTree is for a statement at the top of a file.
func addsToTree(s *statement) bool {
	return slices.Contains([]string{"container", "list", "leaf", "leaf-list", "anydata", "anyxml", "choice", "uses", "augment", "deviation", "include"}, s.keyword)
}
