// Package delivery reads a topic in batches, writes what comes of each batch, and commits. It knows no goka.
//
// A Group has workers, and each worker is one member of the consumer group. In each turn a worker polls
// a batch (fetch.go) and gives its Handler the records of one partition at a time, as a Run. What the
// handler writes waits in the outbox. The worker sends that in rounds (flush.go), and then commits
// (commit.go). Copies for a suspended topic are not written: a cursor remembers where to read the input
// again (cursors.go, catchup.go). The same goes for copies that would make a batch too large or too
// slow (pace.go), and for those of a topic that refuses them all (refusals.go).
//
// A commit has a bookmark, which shows whether the input has lost its last records since (truncation.go).
// A copy of it is kept as a checkpoint, which outlasts the group's offsets (checkpoints.go).
//
// A group may instead have a State, whose rows it writes in each batch's transaction (state.go).
//
// # Invariants
//
//   - An offset is committed only when all output of the records before it is acknowledged or held.
//   - A round has at most one batch for each partition of a topic, and the next round starts when all of
//     them are answered. So a refused batch is never overtaken.
//   - A topic with a cursor gets no live copy from that input partition. The cursor moves only past
//     acknowledged copies, and goes only when nothing is held after it.
//   - Cursors and the offset are committed together, because the commit's metadata points at the cursors.
//   - Nothing is counted before it is committed.
//   - After any other fault the worker is thrown away with its clients, and a new one starts from the
//     last commit. So recovery has one path, the one that a crash takes.
//
// # Locks
//
// worker.mu guards all of a worker's state. The worker holds it for a whole batch, and the consumer's
// rebalance callbacks take it too, so partitions move only between batches. It is never held while the
// worker polls or runs BeforeBatch, which may wait for long.
//
// While holding worker.mu, a worker may take the handler's locks, and then any one of assignment.mu,
// faults.mu, progress.mu and producer.mu. None of those four, nor ticker.mu, is held while taking another, or while
// waiting for a broker, so metrics and pages never wait for Kafka. checkpointer.mu comes between worker.mu and those.
package delivery
