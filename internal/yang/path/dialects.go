package path

import (
	"slices"
	"strings"
)

// This file has the spellings that devices use besides XPath's and RESTCONF's.

// startsWithAttributes reports whether a text starts with the "#" that 3GPP writes between an object and its attributes.
// Any other "#" belongs to a key.
func startsWithAttributes(text string) bool {
	rest, found := strings.CutPrefix(text, "#")
	p := Parser{text: strings.TrimPrefix(rest, "/")}
	name := p.name()
	if p.take(':') {
		name = p.name()
	}
	return found && name == "attributes"
}

// takeOrigin reads gNMI's origin, the "openconfig:" of "openconfig:/interfaces", if that comes next.
func (p *Parser) takeOrigin() {
	start := p.at
	p.take('/')
	rest := p.text[p.at:]
	p.origin = p.name()
	if p.origin == "" || !p.take(':') || IsNamespace(rest) || !p.followsOrigin() {
		p.at, p.origin = start, ""
	}
}

// followsOrigin reports whether the rest of the text shows that the name before it was no module of a step.
func (p *Parser) followsOrigin() bool {
	rest := Parser{text: p.text[p.at:]}
	if IsOrigin(p.origin) {
		return rest.take('/') || rest.name() != "" && rest.take(':')
	}
	// Any other origin may be a module's name, and that module's root is not the device's.
	return rest.take('/') && strings.Trim(rest.text, "/"+spaces) != ""
}

// Origin returns gNMI's origin of the last path, or nothing.
func (p *Parser) Origin() string { return p.origin }

// IsOrigin reports whether what stands in a module's place is one of gNMI's origins for YANG data.
func IsOrigin(module string) bool { return module == "openconfig" || module == "rfc7951" }

// IsNamespace reports whether what stands in a module's place is a module's XML namespace.
func IsNamespace(module string) bool {
	return strings.HasPrefix(module, "urn:") || strings.HasPrefix(module, "http://") || strings.HasPrefix(module, "https://")
}

// leadingNamespace finds the namespace in "{namespace}name" or "namespace:name". length is where the name starts, or 0.
func leadingNamespace(text string) (namespace string, length int) {
	if strings.HasPrefix(text, "{") {
		if end := strings.IndexByte(text, '}'); end > 1 {
			return text[1:end], end + 1
		}
	}
	if !IsNamespace(text) {
		return "", 0
	}
	// A URN has no slash, so it ends within its step. A URL has no second colon.
	scheme := strings.IndexByte(text, ':')
	end := scheme + 1 + strings.IndexByte(text[scheme+1:], ':')
	if text[:scheme] == "urn" {
		if step := strings.IndexAny(text, "/[="); step >= 0 {
			text = text[:step]
		}
		end = strings.LastIndexByte(text, ':')
	}
	if end == scheme {
		return "", 0
	}
	return text[:end], end + 1
}

// ParsePoint reads an edit's point. Some devices make that by adding the point's predicate to the target, as in
// rule[name='new'][name='old']. repeated then has the keys of the first predicate.
func ParsePoint(text string) (point Path, repeated []Key, err error) {
	p := Parser{point: true}
	point, err = p.Parse(text)
	return point, p.repeated, err
}

// startKeysAgain sets the step's keys so far aside, if this is a point and that has not happened yet.
func (p *Parser) startKeysAgain(first int) bool {
	if !p.point || p.repeated != nil {
		return false
	}
	p.repeated, p.keys = slices.Clone(p.keys[first:]), p.keys[:first]
	return true
}
