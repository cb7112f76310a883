package modules

import (
	"fmt"
	"strings"
)

// prechecker checks a text before goyang sees it. goyang recurses once for each brace, keeps a message for each syntax
// error, and gives no line for some. So the prechecker splits the text as goyang does, and stops at the first fault.
type prechecker struct {
	source
	*tally
	start, end int // of the present token
	// mended is the text up to copied, with each backslash doubled that escapes nothing. YANG 1.0 allows those, and
	// goyang doesn't.
	mended strings.Builder
	copied int
}

// tally is what all texts so far will cost goyang.
type tally struct{ statements, joinedBytes int }

// precheck gives the text that goyang may parse.
func precheck(from source, total *tally) (string, error) {
	from.text = strings.ReplaceAll(strings.ReplaceAll(from.text, "\r\n", "\n"), "\r", "\n")
	s, before := &prechecker{source: from, tally: total}, total.statements
	if at := strings.IndexByte(s.text, 0); at >= 0 {
		return "", s.errorAt(at, "this is not text: save the module as UTF-8")
	}
	if err := s.check(); err != nil {
		return "", err
	}
	if total.statements == before {
		return "", s.errorAt(0, "the file has no module")
	}
	return s.mended.String() + s.text[s.copied:], nil
}

func (s *prechecker) errorAt(at int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", s.path, 1+strings.Count(s.text[:at], "\n"), fmt.Sprintf(format, args...))
}

func (s *prechecker) check() error {
	var open []int
	for {
		token, err := s.next()
		switch {
		case err != nil:
			return err
		case token == "" && len(open) > 0:
			return s.errorAt(open[len(open)-1], `this "{" is never closed`)
		case token == "":
			return nil
		case token == "}" && len(open) > 0:
			open = open[:len(open)-1]
			continue
		case len(open) == 0 && token != "module" && token != "submodule":
			return s.errorAt(s.start, `expected "module" or "submodule", found %.40q`, token)
		case !isWord(token):
			return s.errorAt(s.start, "expected a keyword, found %.40q", token)
		}
		if s.statements++; s.statements > maxStatements {
			return s.errorAt(s.start, "the modules have more than the limit of %d statements", maxStatements)
		}
		opens, err := s.finishStatement(token)
		if err != nil {
			return err
		}
		if opens {
			if open = append(open, s.start); len(open) > maxDepth {
				return s.errorAt(s.start, "statements are nested deeper than the limit of %d", maxDepth)
			}
		}
	}
}

// finishStatement reads from a keyword to its ";" or "{".
func (s *prechecker) finishStatement(keyword string) (opens bool, err error) {
	start := s.start
	token, err := s.next()
	if isWord(token) {
		token, err = s.next()
	} else if isQuoted(token) {
		token, err = s.skipJoined()
	}
	switch {
	case err != nil:
		return false, err
	case token == "":
		return false, s.errorAt(start, "the file ends within the statement %.40q", keyword)
	case token != ";" && token != "{":
		return false, s.errorAt(start, `expected ";" or "{" to end the statement %.40q, found %.40q`, keyword, token)
	}
	return token == "{", nil
}

// skipJoined gives the token after a string and those that are joined to it.
func (s *prechecker) skipJoined() (string, error) {
	start := s.start
	for {
		token, err := s.next()
		if token != "+" {
			return token, err
		}
		if token, err = s.next(); err != nil {
			return "", err
		}
		if !isQuoted(token) {
			return "", s.errorAt(s.start, `expected a string in quotes after "+"`)
		}
		if s.joinedBytes += s.end - start; s.joinedBytes > maxJoinedBytes {
			return "", s.errorAt(start, `too many strings are joined with "+"`)
		}
	}
}

func isQuoted(token string) bool { return token != "" && (token[0] == '"' || token[0] == '\'') }

func isWord(token string) bool { return token != "" && !strings.ContainsAny(token[:1], `;{}"'`) }

// next gives the next token with its quotes, or nothing at the end of the text.
func (s *prechecker) next() (string, error) {
	for {
		rest := strings.TrimLeft(s.text[s.end:], " \t\n")
		s.start = len(s.text) - len(rest)
		length, comment := 1, strings.HasPrefix(rest, "//") || strings.HasPrefix(rest, "/*")
		switch {
		case rest == "":
			return "", nil
		case strings.HasPrefix(rest, "/*"):
			length = lengthThrough(rest, "*/")
		case comment:
			length = lengthBefore(rest, "\n")
		case rest[0] == '\'':
			length = lengthThrough(rest, "'")
		case rest[0] == '"':
			length = s.doubleQuotedLength()
		case isWord(rest):
			length = lengthBefore(rest, " \t\n;{}\"'")
		}
		if length == 0 {
			return "", s.errorAt(s.start, "this string or comment is never closed")
		}
		if s.end = s.start + length; !comment {
			return rest[:length], nil
		}
	}
}

func lengthThrough(text, closer string) int {
	if at := strings.Index(text[1:], closer); at >= 0 {
		return 1 + at + len(closer)
	}
	return 0
}

func lengthBefore(text, delimiters string) int {
	if at := strings.IndexAny(text, delimiters); at >= 0 {
		return at
	}
	return len(text)
}

func (s *prechecker) doubleQuotedLength() int {
	for i := s.start + 1; i < len(s.text); i++ {
		switch s.text[i] {
		case '"':
			return i + 1 - s.start
		case '\\':
			if i++; i < len(s.text) && strings.IndexByte(`nt"\`, s.text[i]) < 0 {
				s.mended.WriteString(s.text[s.copied:i])
				s.copied = i - 1
			}
		}
	}
	return 0
}
