package manual

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// A block of commands, and perhaps after it a block that their output must hold.
var commandBlock = regexp.MustCompile("(?s)```sh\n(.*?)```(?:\n\n```text\n(.*?)\n```)?")

func pages(t *testing.T) []string {
	t.Helper()
	found, err := filepath.Glob("docs/*.md")
	harness.Check(t, err)
	return append(found, "README.md", "CHANGELOG.md")
}

// Each page gets a demo of its own, on which its blocks are run in order.
func TestTheManualsCommandsWorkAsWritten(t *testing.T) {
	t.Parallel()
	runElsewhere := map[string]string{
		"docs/client.md":    "TestWritingAClientWorksAsWritten",
		"docs/migration.md": "e2e/onap",
		"docs/runbook.md":   "e2e/subscriptions",
		// These measure for minutes, so docs/testing.md calls them untested as written.
		"docs/performance.md": "by hand",
		"docs/sizing.md":      "by hand",
	}
	for _, page := range pages(t) {
		text := steps.RepositoryFile(t, page)
		blocks := commandBlock.FindAllStringSubmatch(text, -1)
		if (page == "README.md" || page == "docs/tutorial.md") && len(blocks) < 3 {
			t.Errorf("%s has only %d blocks of commands", page, len(blocks))
		}
		if len(blocks) == 0 || runElsewhere[page] != "" {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			if strings.Contains(text, "\nkcat ") {
				harness.Tool(t, "kcat")
			}
			term := terminal{prelude: startDemoForTheManual(t), dir: t.TempDir()}
			for _, block := range blocks {
				switch commands, output := block[1], block[2]; {
				case strings.Contains(commands, "cmrelay run"):
					term.serve(t, commands)
				case output == "":
					harness.Check(t, term.run(t, commands, ""))
				default:
					harness.Eventually(t, func() error { return term.run(t, commands, output) }) // a person is slower than the test
				}
			}
		})
	}
}

// A console block is one that the test above can't run. So it is a step of CI, or the text before it owns up to that.
func TestCommandsThatNothingRunsAreCalledUntested(t *testing.T) {
	t.Parallel()
	ci := steps.RepositoryFile(t, ".ci/run")
	for _, page := range pages(t) {
		for _, block := range regexp.MustCompile("(.*)\n\n```(?:console|bash|shell)\n([^`]*)```").FindAllStringSubmatch(steps.RepositoryFile(t, page), -1) {
			for line := range strings.Lines(block[2]) {
				command, _, _ := strings.Cut(strings.TrimPrefix(line, "$"), "#")
				if !strings.Contains(block[1], "untested") && !strings.Contains(ci, "step "+strings.TrimSpace(command)+" ") {
					t.Errorf("%s: nothing runs %q", page, line)
				}
			}
		}
	}
}

// terminal is the reader's other one, beside that of the demo.
type terminal struct{ prelude, dir string }

func (term terminal) shell(ctx context.Context, commands string) *exec.Cmd {
	cmd := harness.CommandOf(ctx, "bash", "-euo", "pipefail", "-c", term.prelude+commands)
	cmd.Dir = term.dir
	return cmd
}

func (term terminal) run(t *testing.T, commands, output string) error {
	out, err := term.shell(harness.Context(t), commands).CombinedOutput()
	if err == nil && !outputPattern(output).Match(out) {
		err = fmt.Errorf("it should print %s", output)
	}
	if err != nil {
		return fmt.Errorf("%s%w\n%s", commands, err, out)
	}
	return nil
}

// serve runs commands of which the last starts a replica, and waits until that is ready.
func (term terminal) serve(t *testing.T, commands string) {
	t.Helper()
	cmd := term.shell(t.Context(), strings.Replace(commands, "cmrelay run", "exec cmrelay run", 1))
	cmd.Env = append(cmd.Env, "CMRELAY_HTTP=127.0.0.1:0", "CMRELAY_STATE_DIR="+term.dir)
	process, err := harness.StartProcess(cmd)
	harness.Check(t, err)
	defer process.Kill()
	harness.Eventually(t, func() error {
		listening := regexp.MustCompile(`"listening".*"address":"(.*?)"`).FindStringSubmatch(process.Log())
		if listening == nil {
			return fmt.Errorf("%shas printed only:\n%s", commands, process.Log())
		}
		return (&harness.Replica{Process: process, Address: listening[1]}).AwaitReady(harness.Context(t))
	})
}

// outputPattern lets "…" stand for anything. The width of a column may differ, and so may the leaves that the demo keeps changing.
func outputPattern(output string) *regexp.Regexp {
	changing := regexp.MustCompile(`("(?:nRPCI|configuredMaxTxPower|\w+State)": ?)"?\w+"?`)
	pattern := changing.ReplaceAllString(regexp.QuoteMeta(output), `$1"?\w+"?`)
	pattern = regexp.MustCompile(`\s+`).ReplaceAllString(pattern, `\s+`)
	return regexp.MustCompile(strings.ReplaceAll(pattern, "…", "(?s:.*)"))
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
	cmd.Dir = bin // The demo must need no file of the checkout.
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
