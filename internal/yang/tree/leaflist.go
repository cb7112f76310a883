package tree

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/path"
)

func (l leaf) isList() bool { return l.value[0] == '[' }

// elements yields an array's elements as JSON, one at a time, as there may be millions. Anything else has none.
func elements(array string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if !strings.HasPrefix(array, "[") {
			return
		}
		decoder := jsontext.NewDecoder(strings.NewReader(array), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
		_, _ = decoder.ReadToken() // it was valid when it was stored
		for decoder.PeekKind() != ']' {
			value, err := decoder.ReadValue()
			if end := int(decoder.InputOffset()); err != nil || !yield(array[end-len(value):end]) {
				return
			}
		}
	}
}

// item is an entry of a leaf-list, with its annotation or without.
type item struct{ value, annotation string }

// items pairs the values with the annotations, which RFC 7952 puts at the same places of a second array.
func (l leaf) items() iter.Seq[item] {
	return func(yield func(item) bool) {
		annotations := slices.Collect(elements(l.annotation))
		for value := range elements(l.value) {
			one := item{value: value}
			if len(annotations) > 0 {
				one.annotation, annotations = strings.TrimPrefix(annotations[0], "null"), annotations[1:]
			}
			if !yield(one) {
				return
			}
		}
	}
}

// setItems reports whether there are any.
func (l *leaf) setItems(items iter.Seq[item]) bool {
	values, annotations, skipped := []byte{'['}, []byte{'['}, 0
	for one := range items {
		if len(values) > 1 {
			values = append(values, ',')
		}
		if values = append(values, one.value...); one.annotation == "" {
			skipped++
			continue
		}
		annotations = append(appendComma(annotations), strings.Repeat("null,", skipped)+one.annotation...)
		skipped = 0
	}
	if l.value = string(values) + "]"; len(annotations) > 1 {
		l.annotation = string(annotations) + strings.Repeat(",null", skipped) + "]"
	} else if strings.HasPrefix(l.annotation, "[") {
		l.annotation = ""
	}
	return len(values) > 1
}

// addValues appends those of an array's values that the leaf-list lacks. A value that the array has twice counts twice.
func (l *leaf) addValues(c child, array string) {
	old, existing := *l, map[string]int{}
	l.setItems(func(yield func(item) bool) {
		for one := range old.items() {
			existing[c.compared(one.value)]++
			yield(one)
		}
		for value := range elements(array) {
			if compared := c.compared(value); existing[compared] > 0 {
				existing[compared]--
			} else {
				yield(item{value: value})
			}
		}
	})
}

// picks gives a test for the entries of a leaf-list that a step names. Each must be tested once, in order.
func picks(c child, step path.Step) func(item) bool {
	if step.Position > 0 {
		position := 0
		return func(item) bool { position++; return position == step.Position }
	}
	wanted := c.Node.Canonical(step.Keys[0].Value)
	return func(one item) bool { return c.compared(one.value) == wanted }
}

// keep leaves a leaf-list with the entries that a step names, or with the others. It reports whether any are left.
func (l *leaf) keep(c child, step path.Step, named bool) bool {
	old, picked := *l, picks(c, step)
	return l.setItems(func(yield func(item) bool) {
		for one := range old.items() {
			if picked(one) == named {
				yield(one)
			}
		}
	})
}

// annotateValues gives entries the annotations that they have in another leaf-list.
func (l *leaf) annotateValues(c child, from leaf) {
	old, annotations := *l, map[string][]string{}
	for one := range from.items() {
		compared := c.compared(one.value)
		annotations[compared] = append(annotations[compared], one.annotation)
	}
	l.setItems(func(yield func(item) bool) {
		for one := range old.items() {
			if compared := c.compared(one.value); len(annotations[compared]) > 0 {
				one.annotation = cmp.Or(annotations[compared][0], one.annotation)
				annotations[compared] = annotations[compared][1:]
			}
			yield(one)
		}
	})
}

// placeValues moves the picked entries to a place, and keeps their order.
func (t *tree) placeValues(l *leaf, c child, picked func(item) bool, to placement) {
	var moved, others []item
	at, isPoint := -1, func(item) bool { return false }
	if to.hasPoint() {
		isPoint = picks(c, to.point)
	}
	for one := range l.items() {
		point, moves := isPoint(one) && at < 0, picked(one)
		if point {
			at = len(others)
		}
		if moves {
			moved = append(moved, one)
			continue
		}
		if others = append(others, one); point && to.where == edit.After {
			at++
		}
	}
	switch {
	case len(moved) == 0:
		return
	case to.where == edit.First:
		at = 0
	case to.where == edit.Last:
		at = len(others)
	case at < 0:
		t.failWithoutPoint(c.Name)
		return
	}
	l.setItems(slices.Values(slices.Insert(others, at, moved...)))
}
