package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/internal/generatedtest"
)

func TestReferenceIsCurrent(t *testing.T) {
	rows := "\n| Command | Does | Own flags |\n|---|---|---|\n" + referenceRows("", commands())
	generatedtest.Check(t, "../../docs/cli.md", "go test ./cmd/cmrelay", rows)
}

func referenceRows(parent string, commands []*cli.Command) string {
	var rows strings.Builder
	for _, command := range commands {
		name := strings.TrimSpace(parent + " " + command.Name)
		if command.Action != nil {
			call := strings.ReplaceAll(strings.TrimSpace(name+" "+command.ArgsUsage), "|", `\|`)
			fmt.Fprintf(&rows, "| `%s` | %s | %s |\n", call, command.Usage, strings.Join(ownFlags(command), ", "))
		}
		rows.WriteString(referenceRows(name, command.Subcommands))
	}
	return rows.String()
}

// ownFlags leaves out the settings, and the flags that the page's introduction describes.
func ownFlags(command *cli.Command) []string {
	var names []string
	for _, flag := range command.Flags {
		name := flag.Names()[0]
		if categorized, ok := flag.(cli.CategorizableFlag); ok && categorized.GetCategory() == "" && name != "output" && name != "timeout" {
			names = append(names, "`--"+name+"`")
		}
	}
	return names
}

// e2e/manual runs the manual's commands. This test needs no broker, and reads the changelog too.
func TestTheManualNamesOnlyCommandsAndFlagsThatExist(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	checked := 0
	for _, page := range append(pages, "../../README.md", "../../CHANGELOG.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, found := range regexp.MustCompile("`cmrelay ([^`\n]+)`").FindAllStringSubmatch(string(text), -1) {
			checked++
			if word := unknownWord(strings.Fields(found[1])); word != "" {
				t.Errorf("%s: %s has the unknown %s", page, found[0], word)
			}
		}
	}
	if checked == 0 {
		t.Error("no command was found")
	}
}

func unknownWord(words []string) string {
	command := &cli.Command{Subcommands: commands()}
	for _, word := range words {
		name, _, _ := strings.Cut(strings.TrimLeft(word, "-"), "=")
		switch {
		case name != "" && strings.HasPrefix(word, "-"):
			if !slices.ContainsFunc(command.Flags, func(f cli.Flag) bool { return slices.Contains(f.Names(), name) }) {
				return word
			}
		case command.Command(word) != nil:
			command = command.Command(word)
		case command.Action == nil:
			return word
		}
	}
	return ""
}
