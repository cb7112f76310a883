// Package generatedtest keeps the generated parts of the manual equal to what the code says.
package generatedtest

import (
	"flag"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the generated parts of the manual")

// Check fails unless a page ends with a marker and the text. With -update, it writes them after the page's introduction.
// The marker names the command that does so.
func Check(t *testing.T, file, command, text string) {
	t.Helper()
	page, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	marker := "<!-- Generated from here on, by: " + command + " -update -->\n"
	introduction, _, _ := strings.Cut(string(page), marker)
	want := introduction + marker + text
	if *update {
		if err := os.WriteFile(file, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(page) != want {
		t.Errorf("%s is outdated: run %s -update", file, command)
	}
}
