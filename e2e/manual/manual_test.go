package manual

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// A block of commands, and perhaps after it a block that their output must hold.
var commandBlock = regexp.MustCompile("(?s)```sh\n(.*?)```(?:\n\n```text\n(.*?)\n```)?")

func TestTheReadmeAndTheTutorialWorkAsWritten(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"README.md", "docs/tutorial.md", "docs/queries.md"} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			text := steps.RepositoryFile(t, page)
			blocks := commandBlock.FindAllStringSubmatch(text, -1)
			if len(blocks) < 3 {
				t.Fatalf("only %d blocks of commands were found", len(blocks))
			}
			if strings.Contains(text, "\nkcat ") {
				harness.Tool(t, "kcat")
			}
			prelude, dir := startDemoForTheManual(t), t.TempDir()
			for _, block := range blocks {
				run := func() error {
					cmd := exec.CommandContext(harness.Context(t), "bash", "-euo", "pipefail", "-c", prelude+block[1])
					cmd.Dir = dir
					out, err := cmd.CombinedOutput()
					if err == nil && !strings.Contains(string(out), block[2]) {
						err = fmt.Errorf("it should print %s", block[2])
					}
					if err != nil {
						return fmt.Errorf("%s%w\n%s", block[1], err, out)
					}
					return nil
				}
				if block[2] == "" {
					harness.Check(t, run())
				} else {
					harness.Eventually(t, run) // a person is slower than the test
				}
			}
		})
	}
}

// startDemoForTheManual returns what the reader is told to do in the other terminal.
func startDemoForTheManual(t *testing.T) string {
	t.Helper()
	binary, err := harness.Binary()
	harness.Check(t, err)
	bin := t.TempDir()
	harness.Check(t, os.Symlink(binary, filepath.Join(bin, "cmrelay")))
	cmd, err := harness.Command(t.Context(), "demo", "--broker-port=0", "--http-port=0")
	harness.Check(t, err)
	demo, err := harness.StartProcess(cmd)
	harness.Check(t, err)
	t.Cleanup(demo.Kill)
	var export string
	harness.Eventually(t, func() error {
		if export = regexp.MustCompile(`export CMRELAY_BROKERS=\S+\n`).FindString(demo.Log()); export == "" && demo.Alive() == nil {
			return fmt.Errorf("the demo has printed only %q", demo.Log())
		}
		return demo.Alive()
	})
	return fmt.Sprintf("%sPATH=%q:$PATH\n", export, bin)
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob("docs/*.md")
	harness.Check(t, err)
	link, heading, dropped := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	for _, page := range append(pages, "README.md") {
		text, err := os.ReadFile(page)
		harness.Check(t, err)
		for _, found := range link.FindAllStringSubmatch(string(text), -1) {
			file := filepath.Join(filepath.Dir(page), cmp.Or(found[1], filepath.Base(page)))
			target, _ := os.ReadFile(file)
			anchored := found[2] == "" || slices.ContainsFunc(heading.FindAllStringSubmatch(string(target), -1), func(h []string) bool {
				return strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == found[2]
			})
			if _, err := os.Stat(file); err != nil || !anchored {
				t.Errorf("%s: %s leads nowhere", page, found[0])
			}
		}
	}
}
