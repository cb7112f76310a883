package plugins

// queue is a set of ids, in the order in which they came.
type queue struct {
	items []string
	has   map[string]struct{}
}

func (q *queue) add(items ...string) {
	if q.has == nil {
		q.has = map[string]struct{}{}
	}
	for _, item := range items {
		if _, found := q.has[item]; !found {
			q.has[item], q.items = struct{}{}, append(q.items, item)
		}
	}
}

// filter visits items from the front while more says so, and drops those that keep refuses.
func (q *queue) filter(more func() bool, keep func(string) bool) {
	var kept []string
	seen := 0
	for ; seen < len(q.items) && more(); seen++ {
		if item := q.items[seen]; keep(item) {
			kept = append(kept, item)
		} else {
			delete(q.has, item)
		}
	}
	q.items = q.items[seen-len(kept):]
	if copy(q.items, kept); len(q.items) == 0 {
		*q = queue{} // A map never gives its memory back.
	}
}
