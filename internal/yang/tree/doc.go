// Package tree keeps a device's YANG data in a sorted key-value table, applies edits to it, and reads it as JSON.
//
// # Rows
//
// There is one row for each container, list and list entry, and a leaf is stored in its parent's row, with its
// annotation. The cost of an edit therefore depends on what it changes, and not on how much the device holds.
//
// A row's key is its parent's key, one more segment and a slash. So a subtree is a range of keys, and parents sort
// before their children. The leaf /site/cell[id=4]/pci needs these rows below the root:
//
//	site/          a container
//	site/cell/     a list
//	site/cell/=4/  an entry, with the leaves id and pci
//
// # Edits
//
// [Apply] takes an edit as package edit has read it. It follows the target's steps from the root (tree.go), and then
// drops the subtree there or merges the value into it (edit.go, merge.go).
//
// It writes to a [Draft] on top of the table, which then yields the rows that differ. So an edit that fails changes
// nothing, and the caller decides how the changes are stored. A large draft moves out of memory, to a place that the
// caller gives it. [Read] follows a path in the same way, and writes out the rows below it (read.go). Both ask a
// [schema.Model] about each name on the way (child.go). [Open] is for a reader that decides node by node where to go on
// (view.go), and tells entries apart by their leaves (keys.go).
//
// # Nodes that the schema has
//
// Their kind says what a value must be (known.go). An entry's segment has the canonical values of its keys, or a serial
// number in a list without keys (exact.go). Where order counts, each entry's row names its neighbours, so a move
// changes a few rows however long the list is (order.go).
//
// The rows say enough about themselves to be read without their schema, so [Convert] needs only the new one.
//
// # Nodes that it lacks
//
// A value's shape says what they are (guessed.go), and a list's keys may be unknown. One entry may be addressed as
// cell=4, as cell[id=4], or by an object in a value. The key names that an edit uses for this are its key scheme.
//
// An entry's segment is made from the key values with which it was first addressed, so a later edit with the same
// values finds it with one look-up. The list's row records the key schemes that were used. Only if those differ
// from an edit's own is the list searched for an entry with matching leaves (entries.go).
//
// Where a guess could put data beside the right entry, the edit is set aside. That holds for:
//
//   - a merge that would add an entry with neither id nor name, and leaves out others of its list;
//   - a merge that would add an entry with a new name, whose first leaf equals that of just one other entry;
//   - a merge of a new entry whose first leaves are the keys of one that only list=a,b has named;
//   - an edit of list=v that finds no entry, while one whose keys are in doubt has a leaf with the value v;
//   - an edit that names an id or a name which several entries have;
//   - an edit by position, other than a create or an insert, since no order is kept.
//
// A single entry that is written as an object is taken for a container. A conversion can't undo a wrong guess: it merges
// entries that turn out to have the same keys, and keeps what doesn't fit the schema as it is.
//
// # Limits
//
// Each row's key holds its whole path, so many small entries below a very long target would take memory out of all
// proportion. The paths that one edit writes may therefore have only 4 MiB plus 32 times the size of its target and
// value, and at most 256 MiB.
package tree
