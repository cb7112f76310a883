package device

import (
	"slices"
	"testing"

	"github.com/cmrelay/cmrelay/internal/yang/path"
)

func TestAQueryTakesTheRootOnlyForANodeAboveTheTree(t *testing.T) {
	paths, err := path.ParseFilter("/S=W/M | /site")
	check(t, err)
	for top, want := range map[string][]string{"site": {"/"}, "S": nil} {
		if got := networkFilters(paths, "/S=W/M=1", func(name string) bool { return name == top }); !slices.Equal(got, want) {
			t.Errorf("a tree that starts with %s adds the filters %q", top, got)
		}
	}
}
