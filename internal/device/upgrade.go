package device

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// This file opens what earlier releases stored, and this one doesn't write: journals, and the streams and snapshots tables.

const journalsSegment = "journal/"

// journalPage is a row of a journal, which has the rows of one edit. The last page has the journal's own key, and makes it whole.
type journalPage struct {
	// Earlier counts, in the last page, the pages before it.
	Earlier int `json:"earlier,omitempty"`
	Rows    []struct {
		Key   string          `json:"key"`
		Value json.RawMessage `json:"value,omitempty"`
	} `json:"rows"`
}

// Format gives the versions in which it is stored.
func (journalPage) Format() versioned.Format { return versioned.Format{Version: 2, Latest: 2} }

// finishJournals completes the edit that a crash broke off, and drops its journal.
func finishJournals(rows *tree.Draft, cached Tree) {
	journals := cached.key() + journalsSegment
	for key, value := range tree.Children(rows, journals) {
		last, err := versioned.Unmarshal[journalPage](value)
		if err != nil { // None of the edit's rows were written yet, or all were.
			continue
		}
		for n := range last.Earlier + 1 {
			page := last
			if n < last.Earlier {
				page, _ = versioned.Unmarshal[journalPage](rows.Get(fmt.Sprintf("%s%06d/", key, n)))
			}
			for _, row := range page.Rows {
				rows.Set(row.Key, row.Value)
			}
		}
		// The key names the edit, which must not be applied again.
		p, done := cached.progress(rows), progress{}
		_, err = fmt.Sscanf(strings.ReplaceAll(key[len(journals):], ".", " "), "%s %d %d/", &done.Input.TopicID, &done.Input.Offset, &done.Edit)
		if later := p.Input.TopicID != done.Input.TopicID || p.Input.Offset < done.Input.Offset; err == nil && (later || p.Input.Offset == done.Input.Offset && p.Edit < done.Edit) {
			// If the record is a load, its data was good. For an event, this has no effect.
			p.Input.TopicID, p.Input.Offset, p.Edit, p.Loading = done.Input.TopicID, done.Input.Offset, done.Edit, p.Loading || later
			p.Unloaded = p.Load == 0 && len(p.Events) == 0
			row, _ := versioned.Marshal(p) // of numbers and strings
			rows.Set(cached.key(), row)
		}
	}
	rows.Drop(journals)
}

// readOldTable gives the rows of a table that an earlier release kept, if its topic is still there.
func readOldTable(ctx context.Context, cluster *kafka.Cluster, topic string) (map[string][]byte, error) {
	found, err := cluster.Describe(ctx, topic)
	if err != nil || found[topic].Fault() == kafka.ReasonMissing {
		return nil, err
	}
	rows := map[string][]byte{}
	_, err = cluster.ReadToEnd(ctx, kafka.Partition{Topic: topic}, 0, func(record *kafka.Record) {
		if rows[string(record.Key)] = bytes.Clone(record.Value); record.Value == nil {
			delete(rows, string(record.Key))
		}
	})
	return rows, err
}

// ServedEarlier gives, by subscription, the requests that the streams table says are served.
func ServedEarlier(ctx context.Context, cluster *kafka.Cluster, names topics.Names) (map[string]stream.Served, error) {
	rows, err := readOldTable(ctx, cluster, names.StreamsTable())
	return servedIn(rows), err
}

func servedIn(rows map[string][]byte) map[string]stream.Served {
	served := map[string]stream.Served{}
	for _, value := range rows {
		row, _ := versioned.Unmarshal[struct{ Served map[string]stream.Served }](value) // Junk has served nothing.
		maps.Copy(served, row.Served)
	}
	return served
}

// inherit gives the rows that carry the snapshots table over into a partition, once.
func (o *Owner) inherit(ctx context.Context, number int32, rows tree.Rows) ([]tree.Change, error) {
	mark := clientKey(fmt.Sprint("#inherited-", number)) // No client has such a name.
	if rows.Get(mark) != nil {
		return nil, nil
	}
	old, err := readOldTable(ctx, o.Cluster, o.Names.SnapshotsTable())
	if err != nil || len(old) == 0 {
		return nil, err
	}
	return inherited(old, mark, number, o.Partitions), nil
}

func inherited(old map[string][]byte, mark string, number, partitions int32) []tree.Change {
	done, _ := versioned.Marshal(clientRow{})
	changes, devices := []tree.Change{{Key: mark, Value: done}}, map[string]sentRow{}
	for key, value := range old {
		client, handle, _ := strings.Cut(key, "/")
		if handle == "" && number == 0 {
			row, _ := versioned.Unmarshal[clientRow](value) // Junk has been told nothing.
			value, _ = versioned.Marshal(row)
			changes = append(changes, tree.Change{Key: clientKey(client), Value: value})
		} else if handle != "" && PartitionOf(handle, partitions) == number {
			row, _ := versioned.Unmarshal[struct {
				Notified []string
				Load     int64
			}](value)
			if devices[handle] == nil {
				devices[handle] = sentRow{}
			}
			devices[handle][client] = &sent{Notified: row.Notified, Holds: row.Load != 0}
		}
	}
	for handle, row := range devices {
		value, _ := versioned.Marshal(row) // Strings always encode.
		changes = append(changes, tree.Change{Key: sentKey(handle), Value: value})
	}
	return changes
}
