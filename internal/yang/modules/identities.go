package modules

import (
	"maps"
	"slices"
)

// identities has, for each identity, those that name it as a base.
type identities map[*statement][]*statement

func indexIdentities(modules []*module) identities {
	index := identities{}
	for _, m := range modules {
		for _, f := range m.files {
			for identity := range f.root.all("identity") {
				for _, r := range referencesOf(identity) {
					index[r.to] = append(index[r.to], identity)
				}
			}
		}
	}
	return index
}

// valuesOf names the identities that any of some identityrefs allows: those that are derived from all of its bases.
func (index identities) valuesOf(identityrefs []*statement, b *budget) ([]string, error) {
	names := map[string]bool{}
	for _, typ := range identityrefs {
		bases, matches := 0, map[*statement]int{}
		for s := range typ.all("base") {
			base, err := s.definition()
			if err != nil {
				return nil, err
			}
			bases++
			derived := map[*statement]bool{}
			if err := b.spend(index.collect(base, derived), s); err != nil {
				return nil, err
			}
			for identity := range derived {
				matches[identity]++
			}
		}
		for identity, count := range matches {
			if count == bases {
				names[identity.file.module.Name+":"+identity.argument] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names)), nil
}

func (index identities) collect(base *statement, derived map[*statement]bool) (steps int) {
	for _, identity := range index[base] {
		if steps++; !derived[identity] {
			derived[identity] = true
			steps += index.collect(identity, derived)
		}
	}
	return steps
}
