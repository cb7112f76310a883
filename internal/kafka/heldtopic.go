package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// A partition's holds are stored as one record in the held topic, and the metadata of the
// partition's committed offset points at it. So they change with the offset, atomically, in both
// modes, and only by the partition's owner. A record that no commit points at means nothing.

const (
	holdsFormat   = 1
	pointerPrefix = "cmrelay-held/"
	pointerFormat = pointerPrefix + "1/%d/%08x" // the record's offset and checksum

	// HeldRetention is the held topic's. Holds are written again long before that.
	HeldRetention = 30 * 24 * time.Hour
	holdsRefresh  = 24 * time.Hour
	// countRefresh is how far the stored counts may trail. They only inform.
	countRefresh = time.Second
)

var errHoldsGone = errors.New("the record is gone")

type holdsRecord struct {
	Format int   `json:"format"`
	Holds  holds `json:"holds"`
}

// savedHolds is what a partition's commit points at.
type savedHolds struct {
	holds   holds
	pointer string
	at      time.Time
}

func (s savedHolds) outdated(now holds) bool {
	if len(now) == 0 {
		return s.pointer != ""
	}
	age := time.Since(s.at)
	return age > holdsRefresh || !maps.EqualFunc(s.holds, now, func(a, b *hold) bool {
		return a.Offset == b.Offset && a.Reason == b.Reason && (a.Events == b.Events || age < countRefresh)
	})
}

func encodeHolds(h holds) ([]byte, error) {
	return json.Marshal(holdsRecord{Format: holdsFormat, Holds: h})
}

func decodeHolds(value []byte) (holds, error) {
	var record holdsRecord
	if err := json.Unmarshal(value, &record); err != nil {
		return nil, err
	}
	if record.Format != holdsFormat {
		return nil, fmt.Errorf("format %d is of a later release", record.Format)
	}
	return record.Holds, nil
}

func (w *worker) saveHolds(ctx context.Context, changed []*partition) error {
	var records []*Record
	var saving []*partition
	for _, p := range changed {
		if !p.saved.outdated(p.holds) {
			continue
		}
		if len(p.holds) == 0 {
			p.saved = savedHolds{}
			continue
		}
		value, err := encodeHolds(p.holds)
		if err != nil {
			return err
		}
		key := fmt.Appendf(nil, "%s/%d", w.group.topic, p.number)
		records, saving = append(records, &Record{Topic: w.group.cfg.Holding.Topic, Key: key, Value: value}), append(saving, p)
	}
	if len(records) == 0 {
		return nil
	}
	if err := w.group.cluster.Write(ctx, records...); err != nil {
		return err
	}
	for i, p := range saving {
		pointer := fmt.Sprintf(pointerFormat, records[i].Offset, crc32.ChecksumIEEE(records[i].Value))
		p.saved = savedHolds{holds: p.holds.clone(), pointer: pointer, at: time.Now()}
	}
	return nil
}

func (w *worker) loadHolds(ctx context.Context, partition int32, metadata *string) (savedHolds, error) {
	if w.group.cfg.Holding == nil || metadata == nil {
		return savedHolds{}, nil
	}
	saved, err := w.group.cluster.readHolds(ctx, w.group.cfg.Holding.Topic, *metadata)
	if errors.Is(err, errHoldsGone) {
		w.group.log.Error("the cursors of suspended clients are lost, and with them the events held", "partition", partition, "error", err)
		return savedHolds{pointer: *metadata}, nil
	}
	return saved, err
}

// readHolds follows a commit's metadata. Metadata that isn't ours, such as NCMP's, holds nothing.
func (c *Cluster) readHolds(ctx context.Context, topic, metadata string) (savedHolds, error) {
	if !strings.HasPrefix(metadata, pointerPrefix) {
		return savedHolds{}, nil
	}
	var offset int64
	var checksum uint32
	if _, err := fmt.Sscanf(metadata, pointerFormat, &offset, &checksum); err != nil {
		return savedHolds{}, fmt.Errorf("the committed offset's metadata %q is of a later release: %w", metadata, err)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	partition := Partition{Topic: topic}
	got, err := (&reader{client: c.client, partition: partition}).read(ctx, offset, 0)
	switch {
	case err != nil && !errors.Is(err, kerr.OffsetOutOfRange):
		return savedHolds{}, err
	case err == nil && len(got.records) == 0 && !c.endsBy(ctx, partition, offset): // throttled, or a new leader
		return savedHolds{}, fmt.Errorf("read %s at offset %d: no record came", topic, offset)
	case len(got.records) == 0 || crc32.ChecksumIEEE(got.records[0].Value) != checksum:
		return savedHolds{}, fmt.Errorf("%s at offset %d: %w", topic, offset, errHoldsGone)
	}
	h, err := decodeHolds(got.records[0].Value)
	if err != nil {
		return savedHolds{}, fmt.Errorf("%s at offset %d: %w", topic, offset, err)
	}
	return savedHolds{holds: h, pointer: metadata, at: got.records[0].Timestamp}, nil
}

// endsBy reports whether a partition surely has no record at offset. A new leader's fetch may show
// an end that is too early, but it lists none until it is up to date.
func (c *Cluster) endsBy(ctx context.Context, partition Partition, offset int64) bool {
	ends, err := c.EndOffsets(ctx, partition)
	return err == nil && ends[partition] <= offset
}
