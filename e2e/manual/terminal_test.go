package manual

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// terminal is a reader's shell. Its prelude is what they have typed before.
type terminal struct {
	prelude, dir string
	env          []string
}

// newTerminal opens in an empty folder, and has a binary on its PATH.
func newTerminal(t *testing.T, binary string) terminal {
	t.Helper()
	bin := t.TempDir()
	harness.Check(t, os.Symlink(binary, filepath.Join(bin, "cmrelay")))
	return terminal{dir: t.TempDir(), env: []string{
		"PATH=" + bin + ":" + os.Getenv("PATH"), "TMPDIR=" + t.TempDir(), "GOPROXY=off", "GOWORK=off",
		"CMRELAY_HTTP=127.0.0.1:0", "CMRELAY_STATE_DIR=" + t.TempDir(),
	}}
}

// besideADemo is the reader's other terminal. The demo takes free ports, so as to leave the usual ones to other tests.
func besideADemo(t *testing.T) terminal {
	t.Helper()
	binary, err := harness.Binary()
	harness.Check(t, err)
	term := newTerminal(t, binary)
	return term.beside(t, term.start(t, startTheDemo+" --broker-port=0 --http-port=0"))
}

const startTheDemo = "cmrelay demo"

// beside pastes the line that a demo prints.
func (term terminal) beside(t *testing.T, demo *harness.Process) terminal {
	t.Helper()
	term.prelude = awaitOutput(t, demo, `(export CMRELAY_BROKERS=\S+\n)`)
	return term
}

func (term terminal) save(t *testing.T, name, text string) {
	t.Helper()
	harness.Check(t, os.WriteFile(filepath.Join(term.dir, name), []byte(text), 0o600))
}

func (term terminal) shell(ctx context.Context, commands string) *exec.Cmd {
	cmd := harness.CommandOf(ctx, "bash", "-euo", "pipefail", "-c", term.prelude+commands)
	cmd.Dir, cmd.Env = term.dir, append(cmd.Env, term.env...)
	return cmd
}

// run wants the commands to succeed, and to print an output unless that is empty.
func (term terminal) run(ctx context.Context, commands, output string) error {
	out, err := term.shell(ctx, commands).CombinedOutput()
	if err == nil && !holds(string(out), output) {
		err = fmt.Errorf("it should print %s", output)
	}
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", commands, err, out)
	}
	return nil
}

// start leaves commands running until the test ends.
func (term terminal) start(t *testing.T, commands string) *harness.Process {
	t.Helper()
	cmd := term.shell(context.WithoutCancel(t.Context()), commands)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	process, err := harness.StartProcess(cmd)
	harness.Check(t, err)
	t.Cleanup(process.Kill)
	return process
}

// serve runs commands of which the last starts a replica. Once that is ready, it presses Ctrl-C.
func (term terminal) serve(t *testing.T, commands string) {
	t.Helper()
	process := term.start(t, commands)
	replica := harness.Replica{Process: process, Address: awaitOutput(t, process, `"listening".*"address":"(.*?)"`)}
	harness.Check(t, replica.AwaitReady(harness.Context(t)))
	process.Signal(syscall.SIGINT)
	harness.Check(t, process.Wait(harness.Context(t)))
}

// awaitOutput returns what the pattern's group has matched.
func awaitOutput(t *testing.T, process *harness.Process, pattern string) string {
	t.Helper()
	var found []string
	harness.Eventually(t, func() error {
		if found = regexp.MustCompile(pattern).FindStringSubmatch(process.Log()); found == nil {
			return errors.Join(fmt.Errorf("no %s in:\n%s", pattern, process.Log()), process.Alive())
		}
		return nil
	})
	return found[1]
}

// These differ from run to run, but for their groups: the leaves that the demo keeps changing, and tail's lines about those.
var changing = regexp.MustCompile(`("(?:nRPCI|configuredMaxTxPower|\w+State)":) ?"?\w+"?|\S+Z +gnb-\S+( +replace +/demo-ran:GNBDUFunction/NRCellDU=)\d/\w+ +\S+`)

// holds reports whether what was printed has the output that a page shows. There, "…" stands for anything, and a column's width may differ.
func holds(printed, shown string) bool {
	pattern := regexp.QuoteMeta(changing.ReplaceAllString(strings.TrimSpace(shown), "$1$2"))
	pattern = regexp.MustCompile(`\s+`).ReplaceAllString(pattern, `\s+`)
	return regexp.MustCompile(strings.ReplaceAll(pattern, "…", "(?s:.*)")).MatchString(changing.ReplaceAllString(printed, "$1$2"))
}
