package diagnose

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/cmrelay/cmrelay/codecs/audit"
	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/kafka"
)

// NCMP discards a whole batch if one edit doesn't fit its cache. So it can take its place back only if it has read each
// event once, in a group of its own, and if cmrelay has forwarded all that NCMP has read there.

// checkWayBack says nothing of a deployment that has no NCMP in that group, unless it is about to take over.
func (d *doctor) checkWayBack(ctx context.Context) error {
	const subject = "way back"
	names := d.cfg.Names
	ours, _ := d.admin.FetchOffsets(ctx, names.Group) // The faults of groups are reported apart.
	theirs, _ := d.admin.FetchOffsets(ctx, names.NCMPGroup())
	takingOver := len(ours[names.Source]) > 0 && !d.exists(ctx, names.RegistryTable())
	copyOffsets := fmt.Sprintf("stop NCMP, and copy the offsets of %s to %s", names.Group, names.NCMPGroup())
	if len(theirs[names.Source]) == 0 {
		if takingOver {
			d.report(subject, Warning, "NCMP has no offsets in "+names.NCMPGroup()+", so its cache would stand still, and going back could lose events", copyOffsets)
		}
		return ctx.Err()
	}
	group, groupErr := kafka.DescribeGroup(ctx, d.admin, names.NCMPGroup())
	starts, startsErr := d.admin.ListStartOffsets(ctx, names.Source)
	held, heldErr := d.heldFor(ctx)
	if err := errors.Join(groupErr, startsErr, starts.Error(), heldErr); err != nil {
		d.report(subject, Warning, "it could not be checked: "+err.Error(), "")
		return ctx.Err()
	}
	ahead, behind, missed := compareOffsets(theirs[names.Source], ours[names.Source], starts[names.Source])
	switch {
	case missed > 0:
		d.report(subject, Warning, fmt.Sprintf("in %s of %s, the offset of %s is missing or expired, so NCMP's cache misses edits", count(missed, "partition"), names.Source, names.NCMPGroup()),
			"before a takeover, "+copyOffsets+"; after one, have NCMP read its cached devices anew")
	case len(group.Readers(names.Source)) > 0 || !group.Settled():
		d.report(subject, OK, fmt.Sprintf("NCMP reads %s in %s, and is %s behind cmrelay", names.Source, names.NCMPGroup(), count(behind, "event")), "")
	case takingOver && ahead+behind > 0:
		d.report(subject, Warning, fmt.Sprintf("the offsets of %s are not those of %s, so NCMP would skip or repeat edits", names.NCMPGroup(), names.Group), copyOffsets)
	case len(held) > 0:
		d.report(subject, Fault, "NCMP must not start: going back loses the events that are held for "+audit.Some(held),
			"mend their topics, and keep cmrelay running until cmrelay status shows none of them as suspended")
	case ahead > 0:
		d.report(subject, Warning, fmt.Sprintf("NCMP is stopped, and has read %s that cmrelay has not forwarded", count(ahead, "event")),
			"keep cmrelay running until it has, or going back loses them")
	default:
		d.report(subject, OK, fmt.Sprintf("NCMP is stopped, and may start: it would forward %s again", count(behind, "event")), "")
	}
	return nil
}

// heldFor names those for whom events are held. The group's offsets have passed these events, so no lag shows them.
func (d *doctor) heldFor(ctx context.Context) (labels []string, err error) {
	if !d.exists(ctx, d.cfg.Names.RegistryTable()) {
		return nil, nil
	}
	suspensions, err := admin.ReadSuspensions(ctx, d.cfg)
	for _, s := range suspensions {
		labels = append(labels, d.cfg.Names.Label(s.Topic))
	}
	return labels, err
}

// compareOffsets sums how far NCMP is ahead of cmrelay and behind it, and counts the partitions where it has lost its place.
func compareOffsets(ncmp, cmrelay map[int32]kadm.OffsetResponse, starts map[int32]kadm.ListedOffset) (ahead, behind, missed int) {
	for partition, start := range starts {
		ours := max(cmrelay[partition].At, start.Offset)
		theirs, known := ncmp[partition]
		switch {
		case known && theirs.At >= start.Offset:
			ahead, behind = ahead+int(max(0, theirs.At-ours)), behind+int(max(0, ours-theirs.At))
		case ours > 0: // Otherwise the partition may never have had an event.
			missed++
		}
	}
	return ahead, behind, missed
}
