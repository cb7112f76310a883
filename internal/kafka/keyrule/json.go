package keyrule

import (
	"bytes"
	"strconv"

	"github.com/romshark/jscan/v2"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
)

// step is one step of a JSON path. It selects an object's member by name, or an array's element by index.
type step struct {
	name  string
	index int // -1 if the name is not a number
}

func newStep(name string) step {
	if index, err := strconv.ParseUint(name, 10, 31); err == nil {
		return step{name, int(index)}
	}
	return step{name, -1}
}

func (s step) selects(it *jscan.Iterator[string]) bool {
	if name := it.Key(); name != "" {
		return jsontree.Unquote(name) == s.name
	}
	return it.ArrayIndex() == s.index
}

// findInJSON returns the first value at the path if it is a string or a number, and otherwise nil.
// It stops reading there, so an event that is invalid further on still has a cm-handle id for its dead letter.
func findInJSON(value []byte, path []step) (id []byte) {
	// For the same reason, a byte order mark or any other prefix is skipped.
	start := bytes.IndexAny(value, "{[")
	if start < 0 {
		return nil
	}
	matched := 0 // how many steps of the path the current value's ancestors match
	_ = jscan.Scan(jsontree.View(value[start:]), func(it *jscan.Iterator[string]) (stop bool) {
		depth := it.Level()
		if depth == 0 || depth > matched+1 {
			return false
		}
		if matched = depth - 1; !path[matched].selects(it) {
			return false
		}
		if matched++; matched < len(path) {
			return false
		}
		if kind := it.ValueType(); kind == jscan.ValueTypeString {
			id = []byte(jsontree.Unquote(it.Value()))
		} else if kind == jscan.ValueTypeNumber {
			id = []byte(it.Value())
		}
		return true
	})
	return id
}
