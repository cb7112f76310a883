package match

// orderedMap is a map with string keys that keeps insertion order. While it is short it is searched linearly, because
// most nodes of a trie have one child, and comparing a few strings is faster than hashing one.
type orderedMap[V any] struct {
	items []item[V]
	byKey map[string]int32
}

type item[V any] struct {
	key   string
	value V
}

const maxLinearSearch = 8

// get returns the key's value, or nil. The pointer is valid until the next add.
func (t *orderedMap[V]) get(key string) *V {
	if len(t.items) > maxLinearSearch {
		if i, ok := t.byKey[key]; ok {
			return &t.items[i].value
		}
		return nil
	}
	for i := range t.items {
		if t.items[i].key == key {
			return &t.items[i].value
		}
	}
	return nil
}

// add returns the key's value, which is the zero value if the key is new.
func (t *orderedMap[V]) add(key string) *V {
	if value := t.get(key); value != nil {
		return value
	}
	t.items = append(t.items, item[V]{key: key})
	if len(t.items) > maxLinearSearch {
		if t.byKey == nil {
			t.byKey = map[string]int32{}
		}
		for i := len(t.byKey); i < len(t.items); i++ {
			t.byKey[t.items[i].key] = int32(i)
		}
	}
	return &t.items[len(t.items)-1].value
}

func (t *orderedMap[V]) reset() {
	if len(t.items) > maxLinearSearch {
		clear(t.byKey)
	}
	clear(t.items)
	t.items = t.items[:0]
}
