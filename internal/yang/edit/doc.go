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
// Package notification finds the edits in an event, package path knows the grammar of a target, and package schema
// knows how values compare. Nothing that the matcher calls for an ordinary edit allocates, once its buffers have grown.
package edit
