package settings

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the tables in docs/settings.md")

const (
	referencePath = "../../docs/settings.md"
	marker        = "<!-- Generated from here on, by: go test ./internal/settings -update -->\n"
)

func TestReferenceIsCurrent(t *testing.T) {
	page, err := os.ReadFile(referencePath)
	if err != nil {
		t.Fatal(err)
	}
	introduction, _, _ := strings.Cut(string(page), marker)
	want := introduction + marker + reference()
	if *update {
		if err := os.WriteFile(referencePath, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(page) != want {
		t.Error("docs/settings.md is stale: run go test ./internal/settings -update")
	}
}

func reference() string {
	code := func(texts ...string) string {
		if strings.Join(texts, "") == "" {
			return ""
		}
		return "`" + strings.Join(texts, "`, `") + "`"
	}
	var page strings.Builder
	var section Section
	for _, s := range Table() {
		if s.Section != section {
			section = s.Section
			fmt.Fprintf(&page, "\n## %s\n\n| Flag and variable | Default | Meaning | NCMP's property and variable |\n|---|---|---|---|\n", section)
		}
		name, meaning := code("--"+s.Name), s.Usage+"."
		if s.Short != "" {
			name += ", " + code("-"+s.Short)
		}
		if s.NoFlag {
			name = "no flag; key " + code(s.Name)
		}
		if s.Separator != "" {
			meaning += " Repeatable; in a variable, separated by " + map[string]string{",": "commas.", " ": "spaces."}[s.Separator]
		}
		fmt.Fprintf(&page, "| %s<br>%s | %s | %s | %s |\n", name, code(s.Variable()), code(s.Default), meaning, code(s.onap.names...))
	}
	return page.String()
}
