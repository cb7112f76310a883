package tree

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/cmrelay/cmrelay/codecs/versioned"
)

// Format gives the versions in which it is stored. Only a schema leads to version 2, which the first release would
// misread: it knows one root, and neither canonical keys nor links.
func (n node) Format() versioned.Format {
	if n.Schema != "" || n.Exact || n.Prev != "" || n.Next != "" {
		return versioned.Format{Version: 2, Latest: 2}
	}
	return versioned.Format{Version: 1, Latest: 2}
}

// CheckRow looks only at the version of a stored node.
func CheckRow(value []byte) error { return versioned.CheckAs[node](value) }

// decodeRow reads a stored node in one pass, where versioned.Unmarshal takes three. A snapshot spends most of its time here.
func decodeRow(value []byte) (*node, error) {
	var row struct {
		Data node `json:"data"`
	}
	err := CheckRow(value)
	if err == nil {
		err = json.Unmarshal(value, &row, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	}
	return &row.Data, err
}
