package manual

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	for _, page := range append(pages(t), "CHANGELOG.md") {
		for _, found := range link.FindAllStringSubmatch(steps.RepositoryFile(t, page), -1) {
			if !exists(filepath.Join(filepath.Dir(page), cmp.Or(found[1], filepath.Base(page))), found[2]) {
				t.Errorf("%s: %s leads nowhere", page, found[0])
			}
		}
	}
}

func TestTheCodeAndTheDeploymentFilesNamePagesThatExist(t *testing.T) {
	t.Parallel()
	mention := regexp.MustCompile(`(docs/\w+\.md)(?:#([\w-]+))?`)
	for _, root := range []string{"client", "cmd", "codecs", "deploy", "docs/api", "e2e", "internal", "processor", "tables"} {
		harness.Check(t, filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case !entry.IsDir():
				for _, found := range mention.FindAllStringSubmatch(steps.RepositoryFile(t, file), -1) {
					if !exists(found[1], found[2]) {
						t.Errorf("%s: %s leads nowhere", file, found[0])
					}
				}
			case slices.Contains([]string{"testdata", "node_modules", "target"}, entry.Name()):
				return fs.SkipDir
			}
			return nil
		}))
	}
}

// exists reports whether there is such a file and, unless the anchor is empty, such a heading in it.
func exists(file, anchor string) bool {
	if anchor == "" {
		_, err := os.Stat(file)
		return err == nil
	}
	text, _ := os.ReadFile(file)
	heading, dropped := regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	return slices.ContainsFunc(heading.FindAllStringSubmatch(string(text), -1), func(h []string) bool {
		return strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor
	})
}
