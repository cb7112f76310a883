package path

import (
	"encoding/hex"
	"strings"
	"unsafe"
)

// OwnValue is the name of the key in a target's "[.='v']", which picks an entry of a leaf-list.
const OwnValue = "."

// predicates reads a target's "[a='1' and b='2'][c=3]". The step's keys start at p.keys[first].
func (p *Parser) predicates(first int) error {
	for p.peek() == '[' {
		if err := p.predicate(first); err != nil {
			return err
		}
	}
	return nil
}

func (p *Parser) predicate(first int) error {
	for more := p.take('['); more; more = p.takeAnd() {
		if err := p.namedKey(first); err != nil {
			return err
		}
	}
	if !p.take(']') {
		return p.fail(`expected "]" or "and"`)
	}
	return nil
}

// position reads "[2]", if that comes next. A filter has none, because another entry may take that place at any time.
func (p *Parser) position(s *Step) bool {
	const maxDigits = 9
	start, position := p.at, 0
	if start+1 < len(p.text) && p.text[start+1] > '9' {
		return false // It is a key's name, as it nearly always is.
	}
	p.at++
	p.skipSpace()
	for digits := 0; digits < maxDigits && '0' <= p.peek() && p.peek() <= '9'; digits++ {
		position = 10*position + int(p.peek()-'0')
		p.at++
	}
	if p.skipSpace(); position == 0 || !p.take(']') {
		p.at = start
		return false
	}
	s.Position = position
	return true
}

func (p *Parser) takeAnd() bool {
	p.skipSpace()
	if !startsWithAnd(p.text[p.at:]) {
		return false
	}
	p.at += len("and")
	return true
}

func startsWithAnd(s string) bool {
	return len(s) > 3 && s[:3] == "and" && (isSpace(s[3]) || s[3] == '@')
}

func (p *Parser) namedKey(first int) (err error) {
	if len(p.keys)-first == MaxKeys {
		return p.tooLarge(MaxKeys, "keys in a step")
	}
	p.skipSpace()
	if p.take('@') {
		p.skipSpace()
	}
	start, module, name := p.at, "", OwnValue
	if p.filter || !p.take('.') {
		if module, name, err = p.qualifiedName(); err != nil {
			return err
		}
	}
	for _, earlier := range p.keys[first:] {
		if earlier.Name != name {
			continue
		}
		if !p.startKeysAgain(first) {
			p.at = start
			return p.fail("this key is given twice")
		}
		break
	}
	if p.skipSpace(); !p.take('=') {
		return p.fail(`expected "="; a predicate can only be [key='value']`)
	}
	p.skipSpace()
	key := extend(&p.keys)
	if key.Name = name; p.filter {
		key.Module = module
	}
	if quote := p.peek(); quote == '\'' || quote == '"' {
		key.Value, err = p.quoted(quote)
	} else {
		key.Value, err = p.unquoted()
		key.Any, key.Number = p.filter && key.Value == "*", p.filter && isNumber(key.Value)
	}
	return err
}

// quoted reads a literal, in which a doubled quote stands for one, as in XPath 2 and CPS.
func (p *Parser) quoted(quote byte) (string, error) {
	start, from := len(p.decoded), p.at+1
	for {
		n := strings.IndexByte(p.text[from:], quote)
		if n < 0 {
			return "", p.fail("this quote is never closed")
		}
		piece := p.text[from : from+n]
		from += n + 1
		if from < len(p.text) && p.text[from] == quote {
			p.decoded = append(append(p.decoded, piece...), quote)
			from++
			continue
		}
		p.at = from
		if start == len(p.decoded) {
			return piece, nil
		}
		p.decoded = append(p.decoded, piece...)
		return p.decodedFrom(start), nil
	}
}

// unquoted reads the v of [k=v]. In a filter it is one word, so that no XPath expression passes for a value.
func (p *Parser) unquoted() (string, error) {
	stops := `[]'"`
	if p.filter {
		stops += spaces + "()=<>|$"
	}
	start := p.at
	for p.at < len(p.text) && strings.IndexByte(stops, p.peek()) < 0 {
		if isSpace(p.peek()) && startsWithAnd(p.text[p.at+1:]) {
			break
		}
		p.at++
	}
	if p.at == start {
		return "", p.fail("expected a value")
	}
	return strings.TrimRight(p.text[start:p.at], spaces), nil
}

// positionalKeys reads "=v1,v2".
func (p *Parser) positionalKeys(first int) error {
	for more := p.take('='); more; more = p.take(',') {
		if len(p.keys)-first == MaxKeys {
			return p.tooLarge(MaxKeys, "keys in a step")
		}
		value, err := p.positionalValue()
		if err != nil {
			return err
		}
		extend(&p.keys).Value = value
	}
	return nil
}

func (p *Parser) positionalValue() (string, error) {
	start, encoded := p.at, false
	for ; p.at < len(p.text); p.at++ {
		c := p.text[p.at]
		if c == '/' || c == ',' || p.filter && c == '|' || c == '#' && startsWithAttributes(p.text[p.at:]) {
			break
		}
		if p.filter && (c == '[' || c == ']') {
			return "", p.fail(`in a key after "=", write "[" as %5B and "]" as %5D`)
		}
		if c == '%' {
			// A target may have a bare "%", because devices send it. A filter may not, because its client can correct it.
			if _, ok := percentByte(p.text[p.at:]); !ok && p.filter {
				return "", p.fail(`"%" needs two hexadecimal digits; write the sign itself as %25`)
			}
			encoded = true
		}
	}
	value := p.text[start:p.at]
	if p.filter {
		value = strings.Trim(value, spaces)
	}
	if encoded {
		value = p.percentDecode(value)
	}
	return value, nil
}

// percentDecode stands in for url.PathUnescape, which allocates and gives up at a bare "%".
func (p *Parser) percentDecode(s string) string {
	start := len(p.decoded)
	for s != "" {
		c, size := s[0], 1
		if decoded, ok := percentByte(s); ok {
			c, size = decoded, 3
		}
		p.decoded, s = append(p.decoded, c), s[size:]
	}
	return p.decodedFrom(start)
}

func percentByte(s string) (byte, bool) {
	if len(s) < 3 || s[0] != '%' {
		return 0, false
	}
	var c [1]byte
	_, err := hex.Decode(c[:], []byte{s[1], s[2]})
	return c[0], err == nil
}

// decodedFrom returns the bytes decoded since start. It needs no copy, because nothing writes to them again before
// Reset.
func (p *Parser) decodedFrom(start int) string {
	return unsafe.String(&p.decoded[start], len(p.decoded)-start)
}
