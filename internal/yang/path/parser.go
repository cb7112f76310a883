package path

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Parser reads targets without allocating, once its memory has grown. The zero value works.
type Parser struct {
	steps   []Step
	keys    []Key
	decoded []byte

	ends   []int // where each step of the last path ends in its text
	shared int

	text   string
	at     int
	filter bool
	origin string
	// tests counts those in a filter's conditions. firstCondition is where a predicate first doesn't read as keys, or 0.
	tests, firstCondition int
	// point is set for an edit's point. repeated then has the keys that came before its last step's own.
	point    bool
	repeated []Key
}

// Reset takes back the memory of every path that the parser has returned.
func (p *Parser) Reset() {
	p.steps, p.keys, p.decoded, p.ends = p.steps[:0], p.keys[:0], p.decoded[:0], p.ends[:0]
}

// Forget keeps the next path from sharing steps with the last.
func (p *Parser) Forget() { p.ends = p.ends[:0] }

// Parse reads the path of one node or list. The path is valid until Reset.
// With an error it returns the leading steps that could be read, which the node lies below.
func (p *Parser) Parse(target string) (path Path, err error) {
	first := len(p.steps)
	p.resume(target)
	p.text = target
	if len(target) > maxTargetBytes {
		p.ends, err = p.ends[:0], p.tooLarge(maxTargetBytes, "bytes")
	} else if path, err = p.path(first); err == nil && p.at < len(p.text) {
		err = p.fail(`expected "/" or the end`)
	}
	if err != nil {
		path = slices.Clip(p.steps[first : first+p.readable()])
		p.ends, p.shared = p.ends[:0], min(p.shared, len(path))
	}
	return path, err
}

// readable counts the leading steps that hold, whatever the rest of an unreadable target means.
func (p *Parser) readable() int {
	n := len(p.ends)
	if n > 0 && !strings.HasPrefix(p.text[p.ends[n-1]:], "/") {
		n--
	}
	if n == 0 || leadsElsewhere(p.text[p.ends[n-1]:]) {
		return 0
	}
	return n
}

// leadsElsewhere reports whether the rest of a path has a "..", an axis or a "|" outside its predicates.
func leadsElsewhere(rest string) bool {
	depth := 0
	for i := range len(rest) {
		switch c := rest[i]; {
		case c == '[':
			depth++
		case c == ']':
			depth--
		case depth > 0:
		case c == '|':
			return true
		case c == '/':
			step := strings.TrimLeft(rest[i+1:], spaces)
			if end := strings.IndexAny(step, "/[="); end >= 0 {
				step = step[:end]
			}
			if strings.HasPrefix(step, "..") || strings.Contains(step, "::") {
				return true
			}
		}
	}
	return false
}

// resume reuses the leading steps that target shares with the previous one, because an event's targets mostly start
// the same way.
func (p *Parser) resume(target string) {
	last := p.steps[len(p.steps)-len(p.ends):]
	p.at, p.shared = 0, 0
	for _, end := range p.ends {
		if end >= len(target) || target[end] != '/' || target[end-1] == '#' || target[p.at:end] != p.text[p.at:end] {
			break
		}
		p.at = end
		p.shared++
	}
	p.steps, p.ends = append(p.steps, last[:p.shared]...), p.ends[:p.shared]
}

// Shared returns how many leading steps the last path is known to have in common with the one parsed before it.
func (p *Parser) Shared() int { return p.shared }

func (p *Parser) alternatives() ([]Path, error) {
	if len(p.text) > maxFilterBytes {
		return nil, p.tooLarge(maxFilterBytes, "bytes")
	}
	for p.at < len(p.text) {
		r, size := utf8.DecodeRuneInString(p.text[p.at:])
		if r == utf8.RuneError && size == 1 {
			return nil, p.fail("this is not UTF-8")
		}
		p.at += size
	}
	p.at = 0
	var paths []Path
	for {
		// An empty side of "|" would mean the root, so a typing mistake would subscribe to everything.
		if p.skipSpace(); p.peek() == '|' || len(paths) > 0 && p.at == len(p.text) {
			return nil, p.fail(`"|" needs a path on each side`)
		}
		path, err := p.path(len(p.steps))
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
		if p.at == len(p.text) {
			return paths, nil
		}
		if !p.take('|') {
			return nil, p.fail(`expected "/", "|" or the end; a step is [module:]name with keys, or "*"`)
		}
	}
}

// path reads steps up to the first thing that is neither a step nor a slash. The path starts at p.steps[first].
func (p *Parser) path(first int) (Path, error) {
	if p.skipSpace(); !p.filter {
		if len(p.steps) == first {
			p.takeOrigin()
		}
		p.usualSteps(first)
	}
	for {
		count := len(p.steps) - first
		slashes := p.separator()
		if count > 0 && slashes == 0 || p.atPathEnd() {
			p.skipSpace()
			return p.steps[first:len(p.steps):len(p.steps)], nil
		}
		switch {
		case p.filter && slashes > 2, !p.filter && slashes > 1 && count > 0:
			p.at--
			return nil, p.fail("one slash too many")
		case count == maxSteps:
			return nil, p.tooLarge(maxSteps, "steps")
		}
		p.skipFilterSpace()
		step := extend(&p.steps)
		step.AnyDepth = p.filter && slashes == 2
		if err := p.step(step); err != nil {
			return nil, err
		}
		p.ends = append(p.ends, p.at)
	}
}

// separator reads what stands between two steps, and counts it in slashes.
func (p *Parser) separator() (slashes int) {
	p.skipFilterSpace()
	for p.take('/') {
		slashes++
	}
	if p.peek() == '#' && startsWithAttributes(p.text[p.at:]) {
		p.at++
		p.take('/')
		return max(slashes, 1)
	}
	return slashes
}

// extend adds a zero item. Filling it in place is much faster than copying one whose fields were just written.
func extend[T any](items *[]T) *T {
	var zero T
	if len(*items) == cap(*items) {
		*items = slices.Grow(*items, 1)
	}
	*items = (*items)[:len(*items)+1]
	added := &(*items)[len(*items)-1]
	*added = zero
	return added
}

func (p *Parser) atPathEnd() bool {
	if nameBytes[p.peek()] {
		return false
	}
	at := p.at
	p.skipSpace()
	end := p.at == len(p.text) || p.peek() == '|'
	p.at = at
	return end
}

func (p *Parser) step(s *Step) (err error) {
	first := len(p.keys)
	if p.filter && p.wildcard(s) {
		p.skipSpace()
		return p.filterPredicates(s, first)
	}
	if s.Module, s.Name, err = p.qualifiedName(); err != nil {
		return err
	}
	switch p.skipFilterSpace(); {
	case p.peek() == '=':
		err = p.positionalKeys(first)
	case p.peek() != '[':
		return nil
	case p.filter:
		err = p.filterPredicates(s, first)
	case p.position(s):
		if p.point && p.peek() == '[' { // That was the target's position.
			p.position(s)
		}
		return nil
	default:
		err = p.predicates(first)
	}
	s.Keys = p.keys[first:len(p.keys):len(p.keys)]
	return err
}

// wildcard reads "*" or "module:*", if that comes next.
func (p *Parser) wildcard(s *Step) bool {
	start := p.at
	if module := p.name(); (module == "" || p.take(':')) && p.take('*') {
		s.Module, s.Name = module, AnyName
		return true
	}
	p.at = start
	return false
}

func (p *Parser) qualifiedName() (module, name string, err error) {
	start := p.at
	if name = p.name(); name != "" && p.take(':') {
		module, name = name, p.name()
	}
	if !p.filter && (name == "" || p.peek() == ':') {
		if namespace, length := leadingNamespace(p.text[start:]); length > 0 {
			p.at = start + length
			module, name = namespace, p.name()
		}
	}
	if name == "" {
		return "", "", p.fail("expected a name")
	}
	return module, name, nil
}

// nameBytes are the bytes of YANG's identifiers.
var nameBytes = func() (is [256]bool) {
	for _, c := range "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-." {
		is[c] = true
	}
	return is
}()

// name reads an identifier, if there is one. None starts with a dot, which keeps ".." out.
func (p *Parser) name() string {
	rest, n := p.text[p.at:], 0
	if strings.HasPrefix(rest, ".") {
		return ""
	}
	for {
		for n < len(rest) && nameBytes[rest[n]] {
			n++
		}
		if n == len(rest) || rest[n] < utf8.RuneSelf {
			break
		}
		r, size := utf8.DecodeRuneInString(rest[n:])
		if !unicode.IsLetter(r) {
			break
		}
		n += size
	}
	p.at += n
	return rest[:n]
}

// peek returns the next byte, or 0 at the end.
func (p *Parser) peek() byte {
	if p.at < len(p.text) {
		return p.text[p.at]
	}
	return 0
}

func (p *Parser) take(c byte) bool {
	if p.peek() != c {
		return false
	}
	p.at++
	return true
}

const spaces = " \t\r\n"

func isSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\t' || c == '\r' || c == '\n') }

func (p *Parser) skipSpace() {
	for p.at < len(p.text) && isSpace(p.text[p.at]) {
		p.at++
	}
}

// skipFilterSpace skips the white space that may stand between a filter's tokens.
func (p *Parser) skipFilterSpace() {
	if p.filter {
		p.skipSpace()
	}
}

func (p *Parser) fail(problem string) error {
	return &pathError{text: p.text, offset: p.at, problem: problem}
}

func (p *Parser) tooLarge(limit int, what string) error {
	return &pathError{text: p.text, problem: fmt.Sprintf("has more than %d %s", limit, what), cause: ErrTooLarge}
}
