package stream

import (
	"encoding/json"
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// Split cuts a device's tree into parts of at most limit bytes, which merge into it again when they are applied in order.
// A part is larger only for what a merge can't continue: a leaf, a leaf-list, or a list whose entries have no keys.
func Split(data *jsontree.Tree, model schema.Model, limit int) [][]byte {
	s := splitter{data: data, model: model, limit: limit, levels: []level{{"{", '}'}}}
	s.members(jsontree.Root, model.Root(), nil)
	if len(s.parts) == 0 && s.opened == 0 {
		return [][]byte{[]byte("{}")}
	}
	s.endPart()
	return s.parts
}

type splitter struct {
	data  *jsontree.Tree
	model schema.Model
	limit int
	// levels lead from the root to the node at hand. The first opened of them are written in part.
	levels []level
	opened int
	part   []byte
	parts  [][]byte
}

// level is how a container, a list or an entry starts and ends. An entry's start has its keys.
type level struct {
	start string
	end   byte
}

func (s *splitter) members(object jsontree.Node, parent schema.Info, keys []jsontree.Node) {
	for n := s.data.First(object); n != jsontree.None; n = s.data.Next(n) {
		name, info := s.data.Name(n), childOf(s.model, parent, s.data.Name(n))
		whole := s.fits(len(name)+len(s.data.Raw(n))) || path.Annotates(name) ||
			info.Node != nil && info.Node.Kind != schema.Container && info.Node.Kind != schema.List
		switch kind := s.data.Kind(n); {
		case slices.Contains(keys, n):
		case !whole && kind == jsontree.Object && s.data.First(n) != jsontree.None:
			s.below(level{label(name) + "{", '}'}, func() { s.members(n, info, nil) })
		case !whole && kind == jsontree.Array && s.keyed(n, info):
			s.below(level{label(name) + "[", ']'}, func() { s.entries(n, info) })
		default:
			s.write(label(name)+s.data.Raw(n), !path.Annotates(name)) // An annotation stays with its leaf.
		}
	}
}

func (s *splitter) entries(list jsontree.Node, info schema.Info) {
	for entry := s.data.First(list); entry != jsontree.None; entry = s.data.Next(entry) {
		keys, start := s.keys(entry, info), []byte{'{'}
		for _, key := range keys {
			start = append(comma(start), label(s.data.Name(key))+s.data.Raw(key)...)
		}
		if raw := s.data.Raw(entry); s.fits(len(raw)) || len(raw) <= len(start)+1 {
			s.write(raw, true)
		} else {
			s.below(level{string(start), '}'}, func() { s.members(entry, info, keys) })
		}
	}
}

// fits reports whether something is worth writing whole, in this part or the next.
func (s *splitter) fits(size int) bool {
	return size <= s.limit/8 || s.sizeWith(size+len(`"":`)) <= s.limit
}

func (s *splitter) sizeWith(more int) int {
	size := len(s.part) + more + 1 + len(s.levels)
	for _, l := range s.levels[s.opened:] {
		size += len(l.start) + 1
	}
	return size
}

func (s *splitter) keyed(list jsontree.Node, info schema.Info) bool {
	for entry := s.data.First(list); entry != jsontree.None; entry = s.data.Next(entry) {
		if s.data.Kind(entry) != jsontree.Object || s.keys(entry, info) == nil {
			return false
		}
	}
	return s.data.First(list) != jsontree.None
}

// keys finds an entry's key leaves, or gives nil if it lacks any.
func (s *splitter) keys(entry jsontree.Node, list schema.Info) (keys []jsontree.Node) {
	find := func(leaf string) jsontree.Node {
		for n := s.data.First(entry); n != jsontree.None; n = s.data.Next(n) {
			if _, name := path.SplitName(s.data.Name(n)); name == leaf && !s.data.Nests(n) && !path.Annotates(s.data.Name(n)) {
				return n
			}
		}
		return jsontree.None
	}
	names := list.Keys
	if list.Guessed() {
		names = []string{schema.GuessKey(func(leaf string) bool { return find(leaf) != jsontree.None })}
	}
	for _, name := range names {
		if keys = append(keys, find(name)); name == "" || keys[len(keys)-1] == jsontree.None {
			return nil
		}
	}
	return keys
}

func (s *splitter) below(l level, fill func()) {
	s.levels = append(s.levels, l)
	fill()
	if s.levels = s.levels[:len(s.levels)-1]; s.opened > len(s.levels) {
		s.part, s.opened = append(s.part, l.end), len(s.levels)
	}
}

func (s *splitter) write(text string, mayBreak bool) {
	if mayBreak && s.opened > 0 && s.sizeWith(len(text)) > s.limit {
		s.endPart()
	}
	for ; s.opened < len(s.levels); s.opened++ {
		s.part = append(comma(s.part), s.levels[s.opened].start...)
	}
	s.part = append(comma(s.part), text...)
}

func (s *splitter) endPart() {
	for _, l := range slices.Backward(s.levels[:s.opened]) {
		s.part = append(s.part, l.end)
	}
	s.parts, s.part, s.opened = append(s.parts, s.part), nil, 0
}

func comma(text []byte) []byte {
	if n := len(text); n == 0 || text[n-1] == '{' || text[n-1] == '[' {
		return text
	}
	return append(text, ',')
}

func label(name string) string {
	quoted, _ := json.Marshal(name) // A string always encodes.
	return string(quoted) + ":"
}

func childOf(model schema.Model, parent schema.Info, member string) schema.Info {
	module, name := path.SplitName(member)
	return model.Child(parent, module, name)
}

// Ordered reports whether a tree has a list in which applying an edit twice differs from applying it once.
func Ordered(data *jsontree.Tree, model schema.Model) bool {
	var within func(n jsontree.Node, info schema.Info) bool
	within = func(n jsontree.Node, info schema.Info) bool {
		if node := info.Node; node == nil || !data.Nests(n) {
			return false
		} else if node.UserOrdered || node.Kind == schema.List && len(node.Keys) == 0 || node.Kind == schema.LeafList && node.State {
			return true
		}
		for child := data.First(n); child != jsontree.None; child = data.Next(child) {
			below := info
			if data.Kind(n) == jsontree.Object && data.Nests(child) {
				below = childOf(model, info, data.Name(child))
			}
			if within(child, below) {
				return true
			}
		}
		return false
	}
	return within(jsontree.Root, model.Root())
}
