package admin

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/user"
	"strconv"
	"time"

	"github.com/cmrelay/cmrelay/codecs/audit"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
)

// commandSource names whoever runs a command, as their machine knows them. Kafka doesn't tell a reader who wrote a record.
func commandSource() string {
	name := strconv.Itoa(os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname() // The name alone still says something.
	return name + "@" + host
}

// writeAudit adds changes to the audit trail. It is called before they are made, so that none goes without a trace.
func (d Deployment) writeAudit(ctx context.Context, entries ...audit.Entry) error {
	records := make([]*kafka.Record, len(entries))
	for i, entry := range entries {
		entry.At, entry.Source = time.Now().UTC(), d.Source
		records[i] = entry.Record(d.Names)
	}
	found, err := d.Cluster.Describe(ctx, d.Names.Audit())
	if err == nil && found[d.Names.Audit()].Fault() == kafka.ReasonMissing { // No replica of this release has run yet.
		err = d.Cluster.Ensure(ctx, d.Names.Source, d.Names.OwnAudit())
	}
	if err != nil {
		return err
	}
	return d.Cluster.WriteAll(ctx, kafka.SafeBatchBytes, records)
}

// AuditQuery picks entries of the audit trail. Its zero value picks all.
type AuditQuery struct {
	Client, Subject string
	Since           time.Time
	// Last keeps only so many of the newest. Within looks only at so many of the newest.
	Last, Within int
}

// Audit lists entries of the audit trail, oldest first.
func (d Deployment) Audit(ctx context.Context, q AuditQuery) (entries []audit.Entry, err error) {
	partition := kafka.Partition{Topic: d.Names.Audit()}
	ends, err := d.Cluster.EndOffsets(ctx, partition)
	if kafka.ReasonFor(err) == kafka.ReasonMissing {
		return nil, nil
	}
	var from int64
	if err == nil && !q.Since.IsZero() {
		from, err = d.Cluster.OffsetAt(ctx, partition, q.Since)
	}
	if err != nil || from < 0 {
		return nil, err
	}
	if q.Within > 0 {
		from = max(from, ends[partition]-int64(q.Within))
	}
	var later error
	err = d.Cluster.ReadRange(ctx, partition, from, ends[partition], func(record *kafka.Record) {
		entry, err := versioned.Unmarshal[audit.Entry](record.Value)
		if errors.Is(err, versioned.ErrLaterFormat) {
			later = err
		}
		if err == nil && cmp.Or(q.Client, entry.Client) == entry.Client && cmp.Or(q.Subject, entry.Subject) == entry.Subject {
			if entries = append(entries, entry); q.Last > 0 && len(entries) > q.Last {
				entries = entries[1:]
			}
		}
	})
	return entries, errors.Join(err, later)
}
