package delivery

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

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// A partition's cursors are stored as one record in the held topic, and the metadata of the
// partition's committed offset points at it. So they change with the offset, atomically, in both
// modes, and only by the partition's owner. A record that no commit points at means nothing.

const (
	cursorsFormat = 1
	replaysFormat = 2 // for a record with replays
	pointerPrefix = kafka.CommitMetadata + "-held/"
	pointerFormat = pointerPrefix + "1/%d/%08x" // the record's offset and checksum

	// cursorsRefresh is how often cursors are written again, so that the held topic's retention never takes them.
	cursorsRefresh = time.Hour
	// countRefresh is how far the stored counts may trail. They only inform.
	countRefresh = time.Second
)

var errCursorsGone = errors.New("the record is gone")

type cursorsRecord struct {
	Format  int     `json:"format"`
	Cursors cursors `json:"holds"`
	Replays replays `json:"replays,omitempty"`
}

// savedCursors is what a partition's commit points at.
type savedCursors struct {
	cursors cursors
	replays replays
	pointer string
	at      time.Time
}

func (s savedCursors) outdated(now state) bool {
	if now.nothingToSave() {
		return s.pointer != ""
	}
	age := time.Since(s.at)
	return age > cursorsRefresh || !maps.Equal(s.replays, now.replays) || !maps.EqualFunc(s.cursors, now.cursors, func(a, b *cursor) bool {
		return a.Offset == b.Offset && a.Reason == b.Reason && (a.Events == b.Events || age < countRefresh)
	})
}

func (s state) nothingToSave() bool { return len(s.cursors) == 0 && len(s.replays) == 0 }

func encodeCursors(s state) ([]byte, error) {
	record := cursorsRecord{Format: cursorsFormat, Cursors: s.cursors, Replays: s.replays}
	if len(s.replays) > 0 {
		record.Format = replaysFormat
	}
	return json.Marshal(record)
}

func decodeCursors(value []byte) (record cursorsRecord, err error) {
	if err = json.Unmarshal(value, &record); err == nil && record.Format != cursorsFormat && record.Format != replaysFormat {
		err = fmt.Errorf("format %d is of a later release", record.Format)
	}
	return record, err
}

func (w *worker) saveCursors(ctx context.Context, changed []*partition) error {
	var records []*kafka.Record
	var saving []*partition
	for _, p := range changed {
		if !p.saved.outdated(p.state) {
			continue
		}
		if p.nothingToSave() {
			p.saved = savedCursors{}
			continue
		}
		value, err := encodeCursors(p.state)
		if err != nil {
			return err
		}
		key := fmt.Appendf(nil, "%s/%d", w.group.topic, p.number)
		records, saving = append(records, &kafka.Record{Topic: w.group.cfg.HeldTopic, Key: key, Value: value}), append(saving, p)
	}
	if len(records) == 0 {
		return nil
	}
	if err := w.group.cluster.Write(ctx, records...); err != nil {
		return err
	}
	for i, p := range saving {
		pointer := fmt.Sprintf(pointerFormat, records[i].Offset, crc32.ChecksumIEEE(records[i].Value))
		p.saved = savedCursors{cursors: p.cursors.clone(), replays: p.replays, pointer: pointer, at: time.Now()}
	}
	return nil
}

func (w *worker) loadCursors(ctx context.Context, partition int32, metadata string) (savedCursors, error) {
	if w.group.cfg.HeldTopic == "" || metadata == kafka.CommitMetadata {
		return savedCursors{}, nil
	} else if w.group.cfg.Holding == nil { // A state's cursors only inform, and the next batch sets them anew.
		return savedCursors{pointer: metadata}, nil
	}
	saved, err := readCursors(ctx, w.group.cluster, w.group.cfg.HeldTopic, metadata)
	if errors.Is(err, errCursorsGone) {
		w.group.log.Error("the cursors of suspended clients are lost, and with them the events held", "partition", partition, "error", err)
		return savedCursors{pointer: metadata}, w.noteLoss(ctx, "", Gap{Topic: w.group.topic, Partition: partition})
	}
	return saved, err
}

// readCursors follows a commit's metadata. Metadata that isn't ours, such as NCMP's, holds nothing, and nor does
// a group without a held topic.
func readCursors(ctx context.Context, c *kafka.Cluster, topic, metadata string) (savedCursors, error) {
	if topic == "" || !strings.HasPrefix(metadata, pointerPrefix) {
		return savedCursors{}, nil
	}
	var offset int64
	var checksum uint32
	if _, err := fmt.Sscanf(metadata, pointerFormat, &offset, &checksum); err != nil {
		return savedCursors{}, fmt.Errorf("the committed offset's metadata %q is of a later release: %w", metadata, err)
	}
	ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	partition := kafka.Partition{Topic: topic}
	got, err := c.Reader(partition).Read(ctx, offset, kafka.StorageWait)
	switch {
	case err != nil && !errors.Is(err, kerr.OffsetOutOfRange):
		return savedCursors{}, err
	case err == nil && len(got.Records) == 0 && !endsBy(ctx, c, partition, offset): // throttled, or a new leader
		return savedCursors{}, fmt.Errorf("read %s at offset %d: no record came", topic, offset)
	case len(got.Records) == 0 || crc32.ChecksumIEEE(got.Records[0].Value) != checksum:
		return savedCursors{}, fmt.Errorf("%s at offset %d: %w", topic, offset, errCursorsGone)
	}
	record, err := decodeCursors(got.Records[0].Value)
	if err != nil {
		return savedCursors{}, fmt.Errorf("%s at offset %d: %w", topic, offset, err)
	}
	return savedCursors{cursors: record.Cursors, replays: record.Replays, pointer: metadata, at: got.Records[0].Timestamp}, nil
}

// endsBy reports whether a partition surely has no record at offset. A fetch from a new leader may
// report an end that is too early, whereas ListOffsets fails until that leader is up to date.
func endsBy(ctx context.Context, c *kafka.Cluster, partition kafka.Partition, offset int64) bool {
	ends, err := c.EndOffsets(ctx, partition)
	return err == nil && ends[partition] <= offset
}
