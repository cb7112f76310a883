package manual

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// goAsAUser makes a folder a module that requires cmrelay, and runs a go command there, offline.
func goAsAUser(t *testing.T, dir string, command ...string) {
	t.Helper()
	const module = "github.com/cmrelay/cmrelay"
	root, err := harness.Root()
	harness.Check(t, err)
	// With cmrelay's own requirements and checksums, all that it needs is in the module cache.
	for _, name := range []string{"go.mod", "go.sum"} {
		harness.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(steps.RepositoryFile(t, name)), 0o600))
	}
	for _, args := range [][]string{
		{"mod", "edit", "-module=example.com/user", "-require=" + module + "@v0.0.0", "-replace=" + module + "=" + root},
		command,
	} {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir = dir
		cmd.Env = append(cmd.Environ(), "GOPROXY=off", "GOWORK=off")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("go %s: %v\n%s", args[0], err, out)
		}
	}
}
