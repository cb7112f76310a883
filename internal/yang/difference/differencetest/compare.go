package differencetest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// Ordered reports whether the order of a list's entries counts. It gets the members' names from the root down to the
// list. If it is nil, that is so for no list. The order of an array with other things than objects always counts.
type Ordered func(names []string) bool

// OrderedBy says that order counts where a schema has a user-ordered list, a list without keys, or anydata. The
// schema may be nil.
func OrderedBy(s *schema.Schema) Ordered {
	if s == nil {
		return nil
	}
	return func(names []string) bool {
		at := s.Root
		for _, name := range names {
			if at = at.Child(path.SplitName(strings.TrimPrefix(name, "@"))); at == nil || at.Kind != schema.List && at.Kind != schema.Container {
				return at != nil
			}
		}
		return at.UserOrdered || at.Keys == nil
	}
}

// Compare returns an error that shows where two JSON trees first differ, or nil if they hold the same.
func Compare(got, want []byte, ordered Ordered) error {
	if bytes.Equal(got, want) && json.Valid(got) {
		return nil
	}
	gotTree, wantTree := decode(got), decode(want)
	if gotTree == nil || wantTree == nil {
		return fmt.Errorf("one is not a JSON tree: got %.200q, want %.200q", got, want)
	}
	a, b := ordered.spell(gotTree, nil), ordered.spell(wantTree, nil)
	if a == b {
		return nil
	}
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	from := max(0, same-200)
	return fmt.Errorf("the trees differ at byte %d:\n got %.500s\nwant %.500s", same, a[from:], b[from:])
}

// spell writes a value with all that has no order sorted.
func (o Ordered) spell(value any, names []string) string {
	var parts []string
	switch value := value.(type) {
	case object:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, strconv.Quote(name)+":"+o.spell(value[name], append(slices.Clip(names), name)))
		}
		return "{" + strings.Join(parts, ",") + "}"
	case []any:
		for _, element := range value {
			parts = append(parts, o.spell(element, names))
		}
		if !slices.ContainsFunc(parts, func(part string) bool { return part[0] != '{' }) && (o == nil || !o(names)) {
			slices.Sort(parts)
		}
		return "[" + strings.Join(parts, ",") + "]"
	}
	return string(encode(value))
}
