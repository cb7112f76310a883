// Package edit says what an edit that a device wrote means. The matcher and the cached tree both ask it, so a plain
// client and a synced one are told the same. Each question is answered in one function:
//
//   - Which edits has an event, where values are YANG patches themselves? [Reader.Open]
//   - What does the edit do? [OperationOf] and [Edit.DeletesKey]
//   - Which node does it do that to, and where is that in the schema? [Reader.ReadTarget]
//   - Where is that node in the device's data? [Full.Locate] with its tree, and [Reader.MayStartAt] without
//   - Is its value wrapped in the target's name, or the target's content? [Edit.Unwrap]
//   - Which entry of a list is an object in the value? [KeyLeaf] and [HasOtherKeys]
//   - Which node does a name mean, with its module or without? [SchemaNode.IsWritten], [MemberNamesake] and [Reader.Namesakes]
//   - Which entry is its point? [Full.Placement] and [Reader.ReadPoint]
//
// Some spellings are rare. A delete of an entry's key leaf ends the entry. peer[.='u'], where peer is a leaf, is that leaf
// with the value u. A point may repeat the target's predicate before its own. gNMI's origin names a module or any of
// OpenConfig's, and otherwise counts for nothing. A name that several modules have means the one that alone fits the rest
// of the edit. Failing that, the tree takes the one that it has or that fits best, or sets the edit aside.
//
// Package notification finds the edits in an event, package path knows the grammar of a target, and package schema
// knows how values compare. Nothing that the matcher calls for an ordinary edit allocates, once its buffers have grown.
package edit
