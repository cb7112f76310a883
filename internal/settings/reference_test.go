package settings

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/internal/generatedtest"
)

func TestReferenceIsCurrent(t *testing.T) {
	generatedtest.Check(t, "../../docs/settings.md", "go test ./internal/settings", reference())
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
