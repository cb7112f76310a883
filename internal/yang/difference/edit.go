package difference

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

type operation string

const (
	opCreate  operation = "create"
	opReplace operation = "replace"
	opDelete  operation = "delete"
	opMerge   operation = "merge"
)

// step leads to a member or, if it has keys, from a list of that name to one of its entries.
type step struct {
	name string
	keys []tree.Leaf
	// id has the keys as a target spells them.
	id string
}

// stepTo gives the step to a node from its parent. It fails for an entry that no keys tell from the others.
func stepTo(n *node) (_ step, ok bool) {
	if !n.isEntry() {
		return step{name: n.Name}, true
	}
	keys, id := n.parent.KeysOf(n.Node)
	return step{n.Name, keys, id}, keys != nil
}

// appendEdit starts the edit with a number, up to its value.
func appendEdit(out []byte, number int, op operation, path []step) []byte {
	out = strconv.AppendInt(append(appendComma(out), `{"edit-id":"`...), int64(number), 10)
	out = append(append(append(out, `","operation":"`...), op...), `","target":"`...)
	out = append(appendTarget(out, path), `","path":[`...)
	for _, s := range path {
		if out = appendComma(out); s.keys != nil {
			out = append(tree.AppendLeaves(append(out, '{'), s.keys...), '}')
		} else {
			out = appendString(out, s.name)
		}
	}
	return append(out, ']')
}

// appendTarget spells a path as RFC 8040 does.
func appendTarget(out []byte, path []step) []byte {
	if len(path) == 0 {
		out = append(out, '/')
	}
	for _, s := range path {
		if s.keys != nil {
			out = append(out, s.id...)
		} else {
			out = append(append(out, '/'), escapeName(s.name)...)
		}
	}
	return out
}

// escapeName changes no name that YANG allows. Without a schema, a device may have written any.
func escapeName(name string) string { return strings.ReplaceAll(url.PathEscape(name), "=", "%3D") }

func appendComma(out []byte) []byte {
	if last := out[len(out)-1]; last != '{' && last != '[' && last != ':' {
		return append(out, ',')
	}
	return out
}

func appendString(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // what isn't UTF-8 becomes U+FFFD
	return out
}
