package path

import (
	"slices"
	"strings"
)

// usualSteps reads on while a target's steps are spelt as nearly all are: [module:]name, with at most one key as
// [@key='value'] or =value. That takes half of the time that step does, to which it leaves anything else.
func (p *Parser) usualSteps(first int) {
	for len(p.steps)-first < maxSteps {
		rest, slash := strings.CutPrefix(p.text[p.at:], "/")
		if !slash && len(p.steps) > first {
			return
		}
		var module, name, key, value string
		if name, rest = cutName(rest); name != "" && strings.HasPrefix(rest, ":") {
			module = name
			name, rest = cutName(rest[1:])
		}
		keyed := true
		switch {
		case strings.HasPrefix(rest, "["):
			if key, rest = cutName(strings.TrimPrefix(rest[1:], "@")); key == "" || !strings.HasPrefix(rest, "='") {
				return
			}
			end := 2 + strings.IndexByte(rest[2:], '\'')
			if end < 2 || !strings.HasPrefix(rest[end:], "']") {
				return
			}
			value, rest = rest[2:end], rest[end+2:]
		case strings.HasPrefix(rest, "="):
			value, rest = cutWord(rest[1:])
		default:
			keyed = false
		}
		if name == "" || rest != "" && rest[0] != '/' {
			return
		}
		p.steps = append(p.steps, Step{})
		step := &p.steps[len(p.steps)-1]
		if step.Module, step.Name = module, name; keyed {
			p.keys = append(p.keys, Key{})
			step.Keys = slices.Clip(p.keys[len(p.keys)-1:])
			step.Keys[0].Name, step.Keys[0].Value = key, value
		}
		p.at = len(p.text) - len(rest)
		p.ends = append(p.ends, p.at)
	}
}

// cutName takes an identifier in ASCII off the start of a text, if there is one.
func cutName(text string) (name, rest string) {
	if strings.HasPrefix(text, ".") {
		return "", text
	}
	return cutWord(text)
}

// cutWord takes the bytes of identifiers off the start of a text. In a key they need no decoding.
func cutWord(text string) (word, rest string) {
	n := 0
	for n < len(text) && nameBytes[text[n]] {
		n++
	}
	return text[:n], text[n:]
}
