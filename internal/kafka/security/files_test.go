package security

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheLastGoodValueStaysWhileAFileCannotBeUsed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "password")
	write := func(text string) func() error { return func() error { return os.WriteFile(path, []byte(text), 0o600) } }
	var log strings.Builder
	var password func() string
	for i, step := range []struct {
		change          func() error
		want            string
		warnings, notes int
	}{
		{write("s3cret-1\n"), "s3cret-1", 0, 0},
		{write(""), "s3cret-1", 1, 0},
		{write("s3cret-2"), "s3cret-2", 1, 1},
		{func() error { return os.Remove(path) }, "s3cret-2", 2, 1},
		{write("s3cret-\xe9"), "s3cret-2", 3, 1},
		{write("s3cret-3"), "s3cret-3", 3, 2},
	} {
		if err := step.change(); err != nil {
			t.Fatal(err)
		}
		if password == nil {
			password = must((&Files{Log: slog.New(slog.NewTextHandler(&log, nil))}).Password(Password{File: path}))
		}
		first, second := password(), password()
		if text := log.String(); first != step.want || second != step.want || strings.Contains(text, "s3cret") ||
			strings.Count(text, "WARN") != step.warnings || strings.Count(text, "INFO") != step.notes {
			t.Fatalf("step %d gives %q and %q, with the log\n%s", i, first, second, text)
		}
	}
}
