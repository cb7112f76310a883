package cache

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// Untidy lists the inputs that tidy the table. They drop the trees whose epoch is over, and write again
// the rows that a stale replica wrote over.
func (c *Store) Untidy(staleRows []string, epochOf func(handle []byte) int64) []Input {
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
		for _, cached := range Trees(rows) {
			if cached.Epoch != epochOf([]byte(cached.Handle)) {
				inputs = append(inputs, Input{Tree: cached})
			}
		}
		return nil
	})
	return inputs
}
