// Package difference says how a client's part of a device's tree changed, as edits that any program can apply.
//
// A [Part] is a client's filters and its grant. The part of a tree is never stored. It is worked out node by node, as
// far as a question needs it, by stepping the matcher's NFA down the tree's rows (cut.go).
//
// [Between] finds the rows that an event changed. [Difference.Edits] goes down to those rows in the trees before and
// after the event, and compares what the client sees of each (compare.go, lists.go). On the way back up, a node that
// has lost or gained something is asked whether it holds anything else of the client's. If not, one delete or create
// of that node takes the place of the edits below it. Where a predicate holds on only one side, rows that didn't
// change may enter or leave the part, so all below that node is compared. That is all that a condition needs: each edit
// passes the nodes whose conditions it may concern, because they test only what lies below them (containers.go). What a
// search of a list has ruled out is remembered (searches.go).
//
// [Snapshot] writes a whole part, and starts a new record wherever one is full (snapshot.go). A [Query] goes down the
// same way, and gives the nodes that a filter's last step takes one by one (query.go).
package difference
