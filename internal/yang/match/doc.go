// Package match decides which clients get which parts of an event, and cuts their copies.
//
// # Compiling
//
// A [Compiler] turns a list of filters into a [Scope]. The scope stores the filters' steps in a trie, so filters
// that start with the same steps share nodes (trie.go). A [Route] lists the clients of one cm-handle with their
// scopes. A small route runs each scope's trie in turn. A large route that has enough traffic merges them into one
// trie, so that the cost of an event does not grow with the number of clients (largeroute.go).
//
// # Matching
//
// A trie is run as a nondeterministic finite automaton (NFA). Its nodes are the states, and the steps of a path are
// the input. A "*" is a transition on any step, and a "//" is a state that loops on any step. All active states
// advance together, so there is no backtracking, and no filter can make matching exponential (automaton.go).
//
// A [Matcher] handles an event in four stages:
//
//  1. It feeds each edit's target to the NFA. If a filter ends on the way, the whole edit is subscribed. If the
//     target ends first, the edit is above the filter, and the NFA goes on into the edit's JSON value to find the
//     subscribed branches. Each result is a hit, which says how one edit relates to one trie node (walk.go).
//  2. It groups the hits by scope, and then by client (grouping.go).
//  3. It turns a client's hits into the spans of bytes that the client must not see: whole edits (selection.go)
//     and parts of values (cut.go).
//  4. It copies the event without those spans. Clients with the same spans share a copy (matcher.go).
//
// A client's grant is a second cut, which grant.go applies between stages 2 and 3. Its filters share a merged trie
// with the client's own (route.go).
//
// For example, take the filter /site/cell[id=4]/pci and an edit of /site. After the target, the NFA is in the state
// for "site", and the filter has not ended. The value's member "cell" and its entry with id 4 lead to the next
// state, and that entry's "pci" to the last. The copy keeps that leaf, its ancestors and the entry's key.
//
// Package edit says what each edit means, and with a device's YANG schema which node each step is (edit.go). A
// target may have several readings (readings.go). A trie is shared by devices of any schema, so what depends on both is kept beside it (schemacache.go). Without a schema,
// keys are guessed by the rules in docs/schemas.md (keys.go).
//
// # Odd cases of a cut
//
//   - A value is an object, an array, or a string that holds either, and keeps that form. null and "" are no value.
//     Any other value above a filter can't be read, and then only a delete passes, without its value.
//   - A target's step without keys, or with only some of the filter's, stands for several entries. As the last step,
//     the value tells them apart. Earlier in the target nothing does, so the value counts as one that can't be read.
//   - An entry whose keys can't be compared with the filter's counts as absent. So does one whose key has two values.
//   - Of a target outside the grammar, the leading steps that can be read decide. If the rest has "..", "|" or an axis,
//     it reaches only subscriptions to every path.
//   - A cut copy has no "comment". It has an edit's "point" and "where" only if the client would hear of that entry's
//     delete, because they name another entry. An annotation goes where its leaf goes.
//   - The matcher has no tree. Where only that would tell two readings of an edit apart, a client gets the edit if
//     either is subscribed and granted.
//
// # Cost
//
// A route with up to 32 subscribers is small. A larger one is merged once its traffic has cost as much as merging will,
// unless the merged tries already hold too many filters. The cost also grows with the filters on one list that differ
// in module or in key names. The package's benchmarks measure it, and TestAgainstANaiveModel takes -seeds.
//
// # Cached trees
//
// A [Stepper] runs the same NFA on a tree that is read node by node, and takes what the matcher would (stepper.go).
// It alone follows conditions, which test the leaves at and below a node (condition.go).
//
// # Concurrency
//
// A Compiler and its scopes and routes are safe for concurrent use. Equal scopes and equal large routes are shared,
// and the garbage collector frees them. A Matcher reuses its memory between events, so each goroutine needs its own.
package match
