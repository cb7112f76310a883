package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// A block of commands, and perhaps after it a block that their output must hold.
var commandBlock = regexp.MustCompile("(?s)```sh\n(.*?)```(?:\n\n```text\n(.*?)\n```)?")

func TestTheReadmeAndTheTutorialWorkAsWritten(t *testing.T) {
	if harness.Real() {
		t.Skip("they run on the demo's own broker")
	}
	t.Parallel()
	for _, page := range []string{"README.md", "docs/tutorial.md"} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile("../" + page)
			harness.Check(t, err)
			blocks := commandBlock.FindAllStringSubmatch(string(text), -1)
			if len(blocks) < 3 {
				t.Fatalf("only %d blocks of commands were found", len(blocks))
			}
			if _, err := exec.LookPath("kcat"); err != nil && strings.Contains(blocks[0][1], "kcat") {
				t.Skip("kcat is not installed")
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
