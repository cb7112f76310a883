package schema

import "slices"

// Literal is a kind of value that RFC 7951 doesn't write as a string.
type Literal string

// The literals.
const (
	Number  Literal = "number" // an integer of up to 32 bits
	Boolean Literal = "boolean"
	Empty   Literal = "empty"
)

// Encoding says how RFC 7951 writes a value of this key leaf or leaf-list that a path spells: as a string with this
// content, or else as this JSON.
func (n *Node) Encoding(value string) (spelling string, isString bool) {
	if n.values == nil {
		return value, true
	}
	canonical := n.Canonical(value)
	integer, isInteger := number(canonical, false)
	switch literals := n.values.literals; {
	case isInteger && integer == canonical && n.values.isNumber(canonical), (value == "true" || value == "false") && slices.Contains(literals, Boolean):
		return canonical, false
	case value == "" && slices.Contains(literals, Empty):
		return "[null]", false
	case canonical == n.Module.Name+":"+value: // An identity of the leaf's own module may stand alone.
		return value, true
	}
	return canonical, true
}
