package tree

import "github.com/cmrelay/cmrelay/codecs/versioned"

// Format gives the versions in which it is stored.
func (node) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }

// CheckRow looks only at the version of a stored node.
func CheckRow(value []byte) error { return versioned.CheckAs[node](value) }
