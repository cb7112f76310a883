package tables

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/codecs/versioned"
)

// What encloses the entries of a stored row.
const (
	routesStart = `{"format":1,"data":[`
	routesEnd   = `]}`
)

// StoredRoutes is a row of the routes table as it is stored. Its Value is nil if it has no entries.
type StoredRoutes struct {
	Value []byte
	// plain is set if Apply has written the row, and nothing in it is escaped. An entry can then be put in or taken out
	// without decoding the others, which would be most of a subscription's cost.
	plain bool
}

// Apply is Routes.Apply for a stored row. The row that it gives counts only if it is to be written.
func (r StoredRoutes) Apply(change RouteChange, serial int64) (next StoredRoutes, write bool, err error) {
	if entry := change.Add + change.Remove; r.plain && change.DataSync == nil && (change.Add == "") != (change.Remove == "") && isPlain(entry) {
		next.Value, write = splice(r.Value, entry, change.Add != "")
		next.plain = next.Value != nil
		return next, write, nil
	}
	routes, err := versioned.Unmarshal[Routes](r.Value)
	if errors.Is(err, versioned.ErrLaterFormat) {
		return next, false, err
	} else if err != nil { // Junk is written over.
		routes = nil
	}
	if routes, write = routes.Apply(change, serial); !write || len(routes) == 0 {
		return next, write, nil
	}
	next.Value, err = versioned.Marshal(routes)
	next.plain = bytes.IndexByte(next.Value, '\\') < 0
	return next, true, err
}

func isPlain(entry string) bool {
	return !strings.ContainsFunc(entry, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' })
}

// splice puts an entry into a plain row or takes it out, and reports whether that changed the row.
func splice(row []byte, entry string, add bool) ([]byte, bool) {
	// at goes from one entry's opening quote to the next. Each entry is followed by one byte, a comma or the bracket.
	at, last := len(routesStart), len(row)-len(routesEnd)
	for at < last {
		end := at + 1 + bytes.IndexByte(row[at+1:], '"')
		switch other := row[at+1 : end]; {
		case string(other) < entry:
			at = end + 2
		case (string(other) == entry) == add:
			return row, false
		case add:
			return slices.Concat(row[:at], []byte(`"`+entry+`",`), row[at:]), true
		case end+1 < last:
			return slices.Concat(row[:at], row[end+2:]), true
		case at > len(routesStart):
			return slices.Concat(row[:at-1], row[last:]), true
		default:
			return nil, true
		}
	}
	if !add {
		return row, false
	}
	return slices.Concat(row[:last], []byte(`,"`+entry+`"`), row[last:]), true
}
