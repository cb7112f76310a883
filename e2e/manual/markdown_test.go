package manual

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

var (
	fenced   = regexp.MustCompile("(?m)(?:^(.+)\n\n)?^ *```(\\w*)\n((?s:.*?))^ *```$")
	codeSpan = regexp.MustCompile("`([^`]+)`")
	// A command starts with a program and an argument, or with a path. Variables may come before it.
	commandStart = regexp.MustCompile(`^(\w+=\S* )*(\./|\.ci/|` +
		`((bin/)?cmrelay|make|go|git|tar|helm|kubectl|docker|docker-compose|kcat|curl|python3|pip3?|mvn|npm|java|promtool|\S+\.sh) )`)
)

// pages lists the README and the manual.
func pages(t *testing.T) []string {
	t.Helper()
	found, err := filepath.Glob("docs/*.md")
	harness.Check(t, err)
	return append(found, "README.md")
}

// block is fenced text. Its intro is the paragraph before it, and is empty after another block.
type block struct{ intro, language, text string }

func blocksOf(page string) (blocks []block) {
	for _, found := range fenced.FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, block{found[1], found[2], found[3]})
	}
	return blocks
}

func textsIn(page, language string) (texts []string) {
	for _, b := range blocksOf(page) {
		if b.language == language {
			texts = append(texts, b.text)
		}
	}
	return texts
}

// mention is a command that stands outside the sh blocks, with the paragraph that tells of it.
type mention struct{ command, paragraph string }

// mentionsIn finds the commands in sentences, in tables and in the other blocks.
func mentionsIn(page string) (mentions []mention) {
	for _, b := range blocksOf(page) {
		if slices.Contains([]string{"sh", "go", "python"}, b.language) {
			continue
		}
		isOutput := slices.Contains([]string{"", "text", "json", "yaml"}, b.language)
		for _, line := range commandLines(b.text) {
			if !isOutput || commandStart.MatchString(line) {
				mentions = append(mentions, mention{line, b.intro})
			}
		}
	}
	for paragraph := range strings.Lines(fenced.ReplaceAllString(page, "$1")) {
		for _, span := range codeSpan.FindAllStringSubmatch(paragraph, -1) {
			if commandStart.MatchString(span[1]) {
				mentions = append(mentions, mention{span[1], paragraph})
			}
		}
	}
	return mentions
}

// commandLines leaves out the prompts and the comments.
func commandLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		command, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "$ "), " # ")
		if command != "" {
			lines = append(lines, strings.TrimSpace(command))
		}
	}
	return lines
}

func TestCommandsAreFoundWhereverTheyStand(t *testing.T) {
	const page = "Run `make a` with `--flag`, or `X=1 ./b`:\n\n```console\n$ c d   # e\n```\n\n```sh\nmake f\n```\n\n```text\ng\nhelm h\n```\n\n" +
		"1. Then:\n\n   ```bash\n   i\n   ```\n\n| `cmrelay j` | `cmrelay_k` |\n"
	var got []string
	for _, m := range mentionsIn(page) {
		got = append(got, m.command)
	}
	if want := []string{"c d", "helm h", "i", "make a", "X=1 ./b", "cmrelay j"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
