package tables

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/cmrelay/cmrelay/codecs/versioned"
)

// What encloses the entries of a stored row.
const (
	routesStart = `{"format":1,"data":[`
	routesEnd   = `]}`
)

// OwnRoutes is the routes table as its owner has it. The zero value is empty.
type OwnRoutes struct {
	mu   sync.Mutex
	rows map[string]*ownRow
}

type ownRow struct {
	stored []byte
	// plain is set if Apply has written the row, and nothing in it is escaped. An entry can then be put in or taken out
	// without decoding the others, which would be most of a subscription's cost.
	plain bool
}

// Get gives a row as it is stored.
func (o *OwnRoutes) Get(handle string) []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	if row := o.rows[handle]; row != nil {
		return row.stored
	}
	return nil
}

// Set takes a row that was read from the topic.
func (o *OwnRoutes) Set(handle string, stored []byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.set(handle, ownRow{stored: stored})
	return nil
}

func (o *OwnRoutes) set(handle string, next ownRow) {
	if next.stored == nil {
		delete(o.rows, handle)
	} else if o.rows == nil {
		o.rows = map[string]*ownRow{handle: &next}
	} else {
		o.rows[handle] = &next
	}
}

// Apply is Routes.Apply for a stored row. It gives nil for a row without entries.
func (o *OwnRoutes) Apply(handle []byte, change RouteChange, serial int64) (stored []byte, write bool, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var next ownRow
	row := o.rows[string(handle)]
	if row != nil {
		next = *row
	}
	if entry := change.Add + change.Remove; next.plain && change.DataSync == nil && (change.Add == "") != (change.Remove == "") && isPlain(entry) {
		next.stored, write = splice(next.stored, entry, change.Add != "")
	} else if next, write, err = recode(next.stored, change, serial); err != nil {
		return nil, false, err
	}
	if write && row != nil && next.stored != nil {
		*row = next
	} else if write {
		o.set(string(handle), next)
	}
	return next.stored, write, nil
}

func recode(stored []byte, change RouteChange, serial int64) (next ownRow, write bool, err error) {
	routes, err := versioned.Unmarshal[Routes](stored)
	if errors.Is(err, versioned.ErrLaterFormat) {
		return next, false, err
	} else if err != nil { // Junk is written over.
		routes = nil
	}
	if routes, write = routes.Apply(change, serial); !write || len(routes) == 0 {
		return next, write, nil
	}
	next.stored, err = versioned.Marshal(routes)
	next.plain = bytes.IndexByte(next.stored, '\\') < 0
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
