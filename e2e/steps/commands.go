package steps

import (
	"bytes"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// CommandSays runs a command, and checks its exit code and that its output, with white space folded, holds each text.
func CommandSays(t *testing.T, d *harness.Deployment, code int, command string, texts ...string) harness.Result {
	t.Helper()
	result := d.Run("", strings.Fields(command)...)
	harness.Check(t, ResultSays(result, code, texts...))
	return result
}

// ResultSays is the check of CommandSays.
func ResultSays(result harness.Result, code int, texts ...string) error {
	said := strings.Join(strings.Fields(result.Stdout+result.Stderr), " ")
	for _, text := range append(texts, "") {
		if result.Code != code || !strings.Contains(said, text) {
			return fmt.Errorf("want exit code %d and %q, got %d:\n%.4000s%s", code, texts, result.Code, result.Stdout, result.Stderr)
		}
	}
	return nil
}

// AwaitCommand runs a command until it passes the check of CommandSays.
func AwaitCommand(t *testing.T, d *harness.Deployment, code int, command string, texts ...string) {
	t.Helper()
	harness.Eventually(t, func() error { return ResultSays(d.Run("", strings.Fields(command)...), code, texts...) })
}

// RunTool runs another program that has to succeed, and returns its output.
func RunTool(t *testing.T, cmd *exec.Cmd, stdin string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

// MustRun runs a command that has to succeed, and returns its output.
func MustRun(t *testing.T, d *harness.Deployment, args ...string) string {
	t.Helper()
	result := d.Run("", args...)
	if result.Code != 0 {
		t.Fatalf("%q: %+v", args, result)
	}
	return result.Stdout
}
