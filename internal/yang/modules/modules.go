// Package modules reads YANG modules, and compiles them to a [schema.Outline].
//
// It doesn't use goyang. That takes a gigabyte to parse a module at our limits, can't hold two nodes of one name under
// a parent, searches the working directory for imports, and recurses without bound.
//
// Every feature counts as supported, and every "when" as true. Faults of syntax, missing imports and cycles are always
// refused. Other flaws are refused only where the data tree depends on them, because vendors' modules have many.
package modules

import (
	"fmt"
	"iter"
	"slices"

	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// Read compiles the modules in some files and folders. In a folder and those below it, it reads each file that ends in
// ".yang" and is not hidden. The same modules give the same outline, whatever their order and their files' names.
func Read(paths ...string) (schema.Outline, error) {
	files, err := findFiles(paths)
	if err != nil {
		return schema.Outline{}, err
	}
	return compile(func(yield func(source, error) bool) {
		for _, path := range files {
			if text, err := readText(path); !yield(source{path, text}, err) {
				return
			}
		}
	})
}

// Parse compiles modules from their texts. Errors call the texts 1.yang, 2.yang and so on.
func Parse(texts ...string) (schema.Outline, error) {
	return compile(func(yield func(source, error) bool) {
		for i, text := range texts {
			if !yield(source{fmt.Sprintf("%d.yang", i+1), text}, nil) {
				return
			}
		}
	})
}

func compile(sources iter.Seq2[source, error]) (schema.Outline, error) {
	files, err := parseAll(sources)
	if err != nil {
		return schema.Outline{}, err
	}
	modules, earlier, err := link(files)
	if err != nil {
		return schema.Outline{}, err
	}
	if err := checkDefinitions(slices.Concat(modules, earlier)); err != nil {
		return schema.Outline{}, err
	}
	t, err := expand(modules)
	if err != nil {
		return schema.Outline{}, err
	}
	return outlineOf(t, modules)
}
