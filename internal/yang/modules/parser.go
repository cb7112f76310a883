package modules

import (
	"crypto/sha256"
	"fmt"
	"io"
	"iter"
	"strings"
	"unique"
)

// parser reads texts into statements, and stops at the first fault. It keeps only what bears on the outline, and
// nothing of a text, so large modules take little memory.
type parser struct {
	file *file
	// rest is the text after the present token, which starts on line.
	rest, token string
	line        int
	// These count what was kept of all texts.
	statements, argumentBytes, definitions int
}

func parseAll(sources iter.Seq2[source, error]) (files []*file, _ error) {
	var p parser
	for from, err := range sources {
		if err == nil {
			files, err = p.parse(files, from)
		}
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// parse appends a text's modules and submodules.
func (p *parser) parse(files []*file, from source) ([]*file, error) {
	text := strings.ReplaceAll(strings.ReplaceAll(from.text, "\r\n", "\n"), "\r", "\n")
	blank, before := file{path: from.path, digest: digestOf(text)}, len(files)
	p.file, p.rest, p.token, p.line = &blank, text, "", 1
	if at := strings.IndexByte(text, 0); at >= 0 {
		return nil, p.errorAt(1+strings.Count(text[:at], "\n"), "this is not text: save the module as UTF-8")
	}
	for {
		switch err := p.next(); {
		case err != nil:
			return nil, err
		case p.token == "" && len(files) == before:
			return nil, p.errorAt(1, "the file has no module")
		case p.token == "":
			return files, nil
		case p.token != "module" && p.token != "submodule":
			return nil, p.errorAt(p.line, `expected "module" or "submodule", found %.40q`, p.token)
		case len(files) == maxFiles:
			return nil, p.errorAt(p.line, "there are more than the limit of %d modules", maxFiles)
		}
		var err error
		p.file = new(blank)
		if p.file.root, err = p.statement(nil, true, 0); err != nil {
			return nil, err
		}
		files = append(files, p.file)
	}
}

func digestOf(text string) [sha256.Size]byte {
	hash := sha256.New()
	_, _ = io.Copy(hash, io.LimitReader(strings.NewReader(text), int64(len(text)))) // This copies it in pieces, and can't fail.
	return [sha256.Size]byte(hash.Sum(nil))
}

func (p *parser) errorAt(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", p.file.path, line, fmt.Sprintf(format, args...))
}

// statement reads the one whose keyword is the present token. It gives nil for one that is not wanted, or doesn't bear
// on the outline.
func (p *parser) statement(parent *statement, wanted bool, depth int) (s *statement, err error) {
	keyword, line := p.token, p.line
	if !isWord(keyword) {
		return nil, p.errorAt(line, "expected a keyword, found %.40q", keyword)
	}
	argument, err := p.argument()
	switch {
	case err != nil:
		return nil, err
	case p.token == "":
		return nil, p.errorAt(line, "the file ends within the statement %.40q", keyword)
	case p.token != ";" && p.token != "{":
		return nil, p.errorAt(line, `expected ";" or "{" to end the statement %.40q, found %.40q`, keyword, p.token)
	}
	if wanted {
		s, err = p.keep(statement{keyword: keyword, argument: strings.TrimSpace(argument), line: line, file: p.file, parent: parent})
	}
	if err == nil && p.token == "{" {
		err = p.block(s, depth+1)
	}
	return s, err
}

// keep copies a statement out of the text, if it bears on the outline.
func (p *parser) keep(s statement) (*statement, error) {
	if keep, err := s.vet(); !keep || err != nil {
		return nil, err
	}
	if p.statements, p.argumentBytes = p.statements+1, p.argumentBytes+len(s.argument); s.isDefinition() {
		p.definitions++
	}
	switch {
	case p.statements > maxStatements || p.argumentBytes > maxArgumentBytes:
		return nil, s.errorf("the statements that shape the tree are past the limit of %d, or %d MiB", maxStatements, maxArgumentBytes>>20)
	case p.definitions > maxDefinitions:
		return nil, s.errorf("the modules have more than the limit of %d groupings, typedefs and identities", maxDefinitions)
	}
	s.keyword, s.argument = unique.Make(s.keyword).Value(), strings.Clone(s.argument)
	return new(s), nil
}

// block reads from a "{" to its "}". The statement is nil if it isn't kept.
func (p *parser) block(s *statement, depth int) error {
	line := p.line
	if depth > maxBraces {
		return p.errorAt(line, "statements are nested deeper than the limit of %d", maxBraces)
	}
	for {
		if err := p.next(); err != nil || p.token == "}" {
			return err
		} else if p.token == "" {
			return p.errorAt(line, `this "{" is never closed`)
		}
		child, err := p.statement(s, s != nil, depth)
		if err != nil {
			return err
		}
		if child != nil {
			s.adopt(child)
		}
	}
}

// argument reads a statement's argument, which may be absent, and the token after it.
func (p *parser) argument() (string, error) {
	if err := p.next(); err != nil || !isWord(p.token) && !isQuoted(p.token) {
		return "", err
	}
	if word := p.token; isWord(word) {
		return word, p.next()
	}
	first := unquote(p.token)
	if err := p.next(); err != nil || p.token != "+" {
		return first, err
	}
	var joined strings.Builder
	joined.WriteString(first)
	for p.token == "+" {
		if err := p.next(); err != nil {
			return "", err
		} else if !isQuoted(p.token) {
			return "", p.errorAt(p.line, `expected a string in quotes after "+"`)
		}
		joined.WriteString(unquote(p.token))
		if err := p.next(); err != nil {
			return "", err
		}
	}
	return joined.String(), nil
}

// escapes leaves any other backslash as it is, as YANG 1.0 allows.
var escapes = strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\"`, `"`, `\\`, `\`)

// unquote keeps the indent of a string's later lines, which means nothing in the arguments that are kept.
func unquote(token string) string {
	content := token[1 : len(token)-1]
	if token[0] == '\'' || !strings.Contains(content, `\`) {
		return content
	}
	return escapes.Replace(content)
}

func isQuoted(token string) bool { return token != "" && (token[0] == '"' || token[0] == '\'') }

func isWord(token string) bool { return token != "" && !endsWord(token[0]) }

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\n' }

func endsWord(c byte) bool {
	return isSpace(c) || c == ';' || c == '{' || c == '}' || c == '"' || c == '\''
}

// next moves on to the next token, which has its quotes, and is empty at the end of the text.
func (p *parser) next() error {
	if isQuoted(p.token) {
		p.line += strings.Count(p.token, "\n")
	}
	for p.token = ""; p.rest != ""; {
		length, isToken := measure(p.rest)
		if length == 0 {
			return p.errorAt(p.line, "this string or comment is never closed")
		}
		found := p.rest[:length]
		if p.rest = p.rest[length:]; isToken {
			p.token = found
			break
		}
		p.line += strings.Count(found, "\n")
	}
	return nil
}

// measure gives the length of the token, comment or white space that a text starts with, or 0 if it is never closed.
func measure(text string) (length int, isToken bool) {
	switch first := text[0]; {
	case isSpace(first):
		for length < len(text) && isSpace(text[length]) {
			length++
		}
		return length, false
	case strings.HasPrefix(text, "/*"):
		return lengthThrough(text, "*/"), false
	case strings.HasPrefix(text, "//"):
		comment, _, _ := strings.Cut(text, "\n")
		return len(comment), false
	case first == '\'':
		return lengthThrough(text, "'"), true
	case first == '"':
		return doubleQuotedLength(text), true
	}
	for length < len(text) && !endsWord(text[length]) {
		length++
	}
	return max(1, length), true
}

// lengthThrough is for a text whose opener is as long as its closer.
func lengthThrough(text, closer string) int {
	if at := strings.Index(text[len(closer):], closer); at >= 0 {
		return at + 2*len(closer)
	}
	return 0
}

func doubleQuotedLength(text string) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '"':
			return i + 1
		case '\\':
			i++
		}
	}
	return 0
}
