package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// These pages' sh blocks need more than a demo. Another test reads each page, and runs so many of them.
var blocksRunElsewhere = map[string]struct {
	blocks int
	test   string
}{
	"docs/client.md":      {4, "TestWritingAClientWorksAsWritten"},
	"docs/migration.md":   {1, "copyOffsets in e2e/onap"},
	"docs/runbook.md":     {1, "export_test.go in e2e/subscriptions"},
	"docs/performance.md": {1, "TestTheBenchmarkRunsOnTheBrokerOfMakeKafka"},
}

func TestEachPagesBlocksWorkOnADemo(t *testing.T) {
	t.Parallel()
	for _, page := range pages(t) {
		text := steps.RepositoryFile(t, page)
		scripts := textsIn(text, "sh")
		if other, ok := blocksRunElsewhere[page]; ok {
			if len(scripts) != other.blocks {
				t.Errorf("%s has %d sh blocks, but %s is known to run %d", page, len(scripts), other.test, other.blocks)
			}
			continue
		}
		if len(scripts) == 0 {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			for _, tool := range regexp.MustCompile(`\b(kcat|helm)\b`).FindAllString(strings.Join(scripts, ""), -1) {
				harness.Tool(t, tool)
			}
			term := besideADemo(t)
			harness.Check(t, os.CopyFS(filepath.Join(term.dir, "deploy"), os.DirFS("deploy")))
			term.follow(t, text)
		})
	}
}

// follow runs a page's sh blocks in order. A text block right after one is what it must print.
func (term terminal) follow(t *testing.T, page string) {
	t.Helper()
	blocks := append(blocksOf(page), block{})
	for i, b := range blocks[:len(blocks)-1] {
		switch next := blocks[i+1]; {
		case b.language == "yaml":
			term.save(t, "values.yaml", b.text)
		case b.language != "sh":
		case strings.Contains(b.text, "cmrelay run"):
			term.serve(t, b.text)
		case next.language == "text" && next.intro == "":
			harness.Eventually(t, func() error { return term.run(harness.Context(t), b.text, next.text) }) // A person is slower than the test.
		default:
			harness.Check(t, term.run(harness.Context(t), b.text, ""))
		}
	}
}
