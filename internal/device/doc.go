// Package device is the owner of some partitions of the cache. It keeps their devices' trees, and tells each synced
// client how its part of a tree has changed.
//
// # One thing at a time
//
// An owner applies an event, applies a load or writes a snapshot, and never two of these at once. So a snapshot falls
// between two events. A batch's rows, its records for the clients and its offsets are one transaction, so no crash and
// no frozen replica can make them disagree.
//
// # What a client has
//
// Each device has a row with what each client was sent of it (sent.go). While that agrees with the tables, an event
// gives the client a difference (change.go). Otherwise the device is queued for a sweep, which runs between batches and
// brings the row in line with a snapshot or a notice (reconcile.go). A sweep visits only the devices that a change of the
// tables reaches (sweep.go). The queues are in memory, because a new owner visits all its devices.
//
// # Barriers
//
// The forwarder writes a plain client's copies, and the owner a synced client's. Where one takes over from the other, the
// owner first waits for a barrier: until the forwarder has passed where the source ended, and the owner has read what
// came of that (barrier.go). No copy from before the change can then land after the owner's record.
//
// # Notices about no one device
//
// The owner of partition 0 writes them (announcer.go). Before "synced" or "ended", it sends each partition a question.
// A partition answers after a barrier, once it owes that client nothing from before the question (questions.go).
// The same questions, asked at intervals, give "current" (heartbeat.go).
//
// # Whether a tree can be trusted
//
// A tree's row says what its last load is sure to have, and has a mark for the first doubt since (status.go). A loss
// that concerns all trees is one mark for the partition (losses.go). The owner lists the trees that need a load, and
// whoever can read devices calls Load for them (loads.go). A load is a replace of the root, so its difference is the repair.
//
// # Reads
//
// An owner answers them from its store, outside the batches (read.go).
package device
