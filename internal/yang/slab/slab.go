// Package slab lends memory for values that all end at the same time, such as the nodes that one edit looks at.
// Memory that is used again costs neither an allocation nor the garbage collector's time.
package slab

// Slab has room for a fixed number of values, and allocates any more as usual. The zero value has no room.
type Slab[T any] struct{ taken []T }

// WithRoom makes a slab for so many values.
func WithRoom[T any](values int) Slab[T] { return Slab[T]{make([]T, 0, values)} }

// Take gives n zero values, or nil for none. Appending to them never reaches others.
func (s *Slab[T]) Take(n int) []T {
	if n == 0 {
		return nil
	}
	start := len(s.taken)
	if start+n > cap(s.taken) {
		return make([]T, n)
	}
	s.taken = s.taken[:start+n]
	return s.taken[start : start+n : start+n]
}

// New gives one zero value.
func (s *Slab[T]) New() *T { return &s.Take(1)[0] }

// Reset takes all values back. Nothing may use them afterwards.
func (s *Slab[T]) Reset() {
	clear(s.taken)
	s.taken = s.taken[:0]
}
