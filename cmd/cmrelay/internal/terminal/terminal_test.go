package terminal

import (
	"strings"
	"testing"
)

func TestTableKeepsTextAsText(t *testing.T) {
	var out strings.Builder
	table := NewTable(&out, "A", "B")
	table.Row("", "é \"q\" \x1b[2J\t\n\xff\u202e")
	if err := table.Flush(); err != nil {
		t.Fatal(err)
	}
	if want := "A  B\n-  " + `é "q" \x1b[2J\t\n\xff\u202e` + "\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
