package main

import (
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

func TestFlagsMayFollowArguments(t *testing.T) {
	for typed, want := range map[string]string{
		"subscription delete A-1 -b k:1 B-1 --tls": "subscription delete -b=k:1 --tls -- A-1 B-1",
		"subscription delete --tls -- -A-1 --tls":  "subscription delete --tls -- -A-1 --tls",
		"subscription create -f - -o=json":         "subscription create -f=- -o=json --",
		"run --notifications false --group":        "run --notifications=false --group",
		"nonsense a --b":                           "nonsense a --b",
	} {
		if got := strings.Join(flagsFirst(commands(), strings.Fields("cmrelay "+typed))[1:], " "); got != want {
			t.Errorf("%s: got %q, want %q", typed, got, want)
		}
	}
}

func TestEveryCommandHasExamples(t *testing.T) {
	var visit func(path string, commands []*cli.Command)
	visit = func(path string, commands []*cli.Command) {
		for _, command := range commands {
			name := path + " " + command.Name
			if !strings.Contains(command.Description, name) {
				t.Errorf("the help of %q shows no example of it", name)
			}
			visit(name, command.Subcommands)
		}
	}
	visit("cmrelay", commands())
}
