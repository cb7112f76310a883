package path

import (
	"fmt"
	"slices"
	"strings"
)

// ListKeys holds the names of lists' keys, which can't be learned from paths and values alone. The zero value is
// empty.
type ListKeys struct {
	byName map[string][]listKeys
}

type listKeys struct {
	module string
	keys   []string
}

// ParseListKeys reads specs of the form "[module:]list=key1,key2".
func ParseListKeys(specs []string) (ListKeys, error) {
	known := ListKeys{byName: map[string][]listKeys{}}
	for _, spec := range specs {
		if err := known.add(spec); err != nil {
			return ListKeys{}, fmt.Errorf("list keys %q: %w", spec, err)
		}
	}
	return known, nil
}

func (l ListKeys) add(spec string) error {
	list, keyList, ok := strings.Cut(spec, "=")
	module, name, isName := wholeName(list)
	if !ok || !isName {
		return fmt.Errorf("expected a list's name and its keys, as in %q", "acl-set=name,type")
	}
	var keys []string
	for written := range strings.SplitSeq(keyList, ",") {
		_, key, isName := wholeName(written)
		switch {
		case !isName:
			return fmt.Errorf("%q is not the name of a key", written)
		case slices.Contains(keys, key):
			return fmt.Errorf("the key %q is given twice", key)
		case len(keys) == MaxKeys:
			return fmt.Errorf("more than %d keys", MaxKeys)
		}
		keys = append(keys, key)
	}
	for _, earlier := range l.byName[name] {
		if earlier.module != module {
			continue
		}
		if !slices.Equal(earlier.keys, keys) {
			return fmt.Errorf("the list already has the keys %s", strings.Join(earlier.keys, ","))
		}
		return nil
	}
	l.byName[name] = append(l.byName[name], listKeys{module, keys})
	return nil
}

func wholeName(text string) (module, name string, ok bool) {
	p := Parser{text: strings.TrimSpace(text)}
	module, name, err := p.qualifiedName()
	return module, name, err == nil && p.at == len(p.text)
}

// Of returns the names of a list's keys, or nil. The caller must not change them.
// A spec with the step's own module comes first, then one without a module.
// A step without a module also takes the spec that has one, if there is only that.
func (l ListKeys) Of(module, name string) []string {
	specs := l.byName[name]
	var general []string
	for _, spec := range specs {
		if spec.module == module {
			return spec.keys
		}
		if spec.module == "" || module == "" && len(specs) == 1 {
			general = spec.keys
		}
	}
	return general
}
