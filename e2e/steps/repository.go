package steps

import (
	"errors"
	"os"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// RepositoryFile reads a file of the repository.
func RepositoryFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	harness.Check(t, err)
	return string(text)
}

// ReleasedBinary builds a released commit, or skips the test where git lacks it.
func ReleasedBinary(t *testing.T, commit string) string {
	t.Helper()
	released, err := harness.Released(commit)
	if errors.Is(err, harness.ErrNoHistory) {
		t.Skip(err)
	}
	harness.Check(t, err)
	return released
}
