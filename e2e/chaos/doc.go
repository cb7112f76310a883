// Chaos runs cmrelay under load and faults on three Apache Kafka brokers, and checks what every
// client got against the replies that it was given. It uses none of the product's matching or delivery code.
// docs/chaos.md has the method in short. These are the checker's rules.
//
// # What a client is owed
//
// A client is owed a subscription's edits in every event that was sent after the accepting reply was read. A delete cancels
// what is not yet delivered, but an event stays owed if a later one of its key had arrived when the delete was sent.
// A client may get edits once the create is sent, and none from an event that was sent after the delete's reply was read.
// Repeats fail a run only in exactly-once mode, and so do a wrong order among events that were not owed, and a plain copy
// after a snapshot.
//
// # What excuses a missing copy
//
// Deleting a topic destroys the copies that nobody has read, and that could hide a loss. So one client's topic is read to
// its end before it is deleted, and has no excuse. Another's is deleted while replicas write to it. There a missing event
// is excused if it is newer than the last one read of its key, and was sent at most a second after the topic was gone.
//
// A dead letter excuses a copy only if the run had made that topic refuse copies at the time, and the letter has the
// event's bytes and its place in the source. More than 100 from one time of refusing mean that the topic was not suspended.
//
// An event has expired only if the run deleted its offset, and no later event of its key had reached the client before.
// Counters die with their replicas, so the reports are taken from the losses topic. Every expired event must be in a
// reported range, and no range may claim more than was deleted. Exactly once, no event in a range may have been delivered.
//
// # Synced clients
//
// A strict client applies each topic in order, and follows only the edits' paths. It refuses a create of what exists, a
// replace or delete of what doesn't, an edit that changes nothing, a wrong old value, a change without a snapshot before it,
// and anything of a device between a snapshot's parts.
//
// The run works out every state of every device from the events' numbers. It reads the cache's input to learn what only
// that can tell, such as where a load fell. Around a change or a repair, the client must hold the states just before and
// after it. After a snapshot, it must hold some state that is no older than its last, cut to terms that it had then.
//
// # Stale devices
//
// The stand-in for NCMP serves each device's own data, which has every committed event and every withheld change. After a
// corrupt event, a device can't be read until a heartbeat has spoken for that time, so that no load hides a missing stale mark.
// Each synced or current notice that counts no stale or missing device is checked: every leaf must have a value that the
// device has had since that leaf's last reported change before asOf. At the end every device changes without an event,
// so that only --verify-interval can make the copies right. A run without a checked heartbeat or without a repair fails.
package main
