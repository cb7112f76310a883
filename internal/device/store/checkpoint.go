package store

import (
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka"
)

// ErrTruncated means that the store has rows which are no longer in the topic.
var ErrTruncated = errors.New("the topic has lost its last rows")

// checkpoint says what the store has of one partition. It is written after the rows, so it is true after a crash.
type checkpoint struct {
	TopicID string `json:"topicId"`
	// CaughtUp is a time up to which the partition lacks no tombstone.
	CaughtUp time.Time `json:"complete"`
	// Last is the offset of the last row, or -1, and Sum is that row's checksum.
	Last int64  `json:"last"`
	Sum  uint32 `json:"sum"`
}

// Format gives the versions in which it is stored. A release that adds a version of the rows must raise this one too,
// since the rows of a kept folder aren't checked again.
func (checkpoint) Format() versioned.Format { return versioned.Format{Version: 3, Latest: 3} }

func sumOf(row *kafka.Record) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(row.Key), crc32.IEEETable, row.Value)
}

// maxAge is how old a checkpoint may be. The other half of the time is for catching up, and for clocks that differ.
func (t Table) maxAge() time.Duration { return t.Tombstones / 2 }

// distrust says why reading on from the checkpoint might not lead to the table's rows, or gives nil. last is the
// topic's record at the checkpoint, unless compaction has removed that.
func (c checkpoint) distrust(table Table, start, end int64, last *kafka.Record, now time.Time) error {
	switch age := now.Sub(c.CaughtUp); {
	case c.Last >= end, last != nil && sumOf(last) != c.Sum: // A partition that lost its tail may have grown again since.
		return ErrTruncated
	case age < 0:
		return errors.New("its time is in the future")
	case age > table.maxAge():
		return fmt.Errorf("it is %s old, and the topic keeps tombstones for %s", age.Round(time.Second), table.Tombstones)
	case c.Last+1 < start && c.Last >= 0:
		return errors.New("it is behind the topic's start")
	}
	return nil
}
