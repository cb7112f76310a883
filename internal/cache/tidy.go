package cache

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// maxConversions is how many trees one call asks to convert, so that a new schema doesn't hold up every device's edits.
const maxConversions = 1000

// Untidy lists the inputs that tidy the table. They drop the trees whose epoch is over, convert those whose schema has
// changed, and write again the rows that a stale replica wrote over.
func (c *Store) Untidy(staleRows []string, epochOf func(handle []byte) int64, models Models) []Input {
	const rowsPerRecord = 200
	stale := map[Tree][]string{}
	for _, key := range staleRows {
		if cached, ok := TreeOf(key); ok {
			stale[cached] = append(stale[cached], key)
		}
	}
	var inputs []Input
	for cached, keys := range stale {
		for rows := range slices.Chunk(keys, rowsPerRecord) {
			inputs = append(inputs, Input{Tree: cached, Rewrite: rows})
		}
	}
	_ = c.View(func(rows tree.Rows) error { // The processor reports a file that fails.
		conversions := 0
		for _, cached := range Trees(rows) {
			if cached.Epoch != epochOf([]byte(cached.Handle)) {
				inputs = append(inputs, Input{Tree: cached})
			} else if conversions < maxConversions && !cached.settled(rows, models([]byte(cached.Handle))) {
				inputs, conversions = append(inputs, Input{Tree: cached, Convert: true}), conversions+1
			}
		}
		return nil
	})
	return inputs
}

// settled reports whether a tree has no rows but those of the model's root.
func (t Tree) settled(rows tree.Rows, model schema.Model) bool {
	for key := range tree.Children(rows, t.key()) {
		if key != t.root(model) {
			return false
		}
	}
	return true
}
