package match

// table is a map by string that keeps insertion order, and is a plain list while it is short:
// most nodes of an index have one child, and comparing beats hashing.
type table[V any] struct {
	rows  []row[V]
	byKey map[string]int32
}

type row[V any] struct {
	key   string
	value V
}

const shortTable = 8

// get returns the key's value, or nil. The pointer is valid until the next add.
func (t *table[V]) get(key string) *V {
	if len(t.rows) > shortTable {
		if i, ok := t.byKey[key]; ok {
			return &t.rows[i].value
		}
		return nil
	}
	for i := range t.rows {
		if t.rows[i].key == key {
			return &t.rows[i].value
		}
	}
	return nil
}

// add returns the key's value, which is the zero value if the key is new.
func (t *table[V]) add(key string) *V {
	if value := t.get(key); value != nil {
		return value
	}
	t.rows = append(t.rows, row[V]{key: key})
	if len(t.rows) > shortTable {
		if t.byKey == nil {
			t.byKey = map[string]int32{}
		}
		for i := len(t.byKey); i < len(t.rows); i++ {
			t.byKey[t.rows[i].key] = int32(i)
		}
	}
	return &t.rows[len(t.rows)-1].value
}

func (t *table[V]) reset() {
	if len(t.rows) > shortTable {
		clear(t.byKey)
	}
	clear(t.rows)
	t.rows = t.rows[:0]
}
