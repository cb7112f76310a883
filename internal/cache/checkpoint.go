package cache

import (
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/follow"
)

const (
	// checkpointKey sorts before firstRowKey, and so is out of every reader's sight.
	checkpointKey = "\x00checkpoint"
	firstRowKey   = "\x01"
)

// checkpoint says what a kept folder is a copy of. It is written in one batch with the rows, so it is true after a crash.
type checkpoint struct {
	TopicID string `json:"topicId"`
	// Complete is a time up to which the folder lacks no tombstone: when it was empty, or had last caught up.
	Complete   time.Time `json:"complete"`
	Partitions []reached `json:"partitions"`
}

// reached is how far one partition has been read.
type reached struct {
	// Last is the offset of the last row, or -1, and Sum is that row's checksum.
	Last int64  `json:"last"`
	Sum  uint32 `json:"sum"`
	// Resume is where the next start reads on. That is at the last row and not after it, because a reader tells a stale
	// replica's row by the one before. It stays behind while such a row awaits repair, so that it is found again.
	Resume int64 `json:"resume"`
}

// Format gives the versions in which it is stored. A release that adds a version of the rows must raise this one too,
// since the rows of a kept folder aren't checked again.
func (checkpoint) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }

func sumOf(key string, value []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE([]byte(key)), crc32.IEEETable, value)
}

// TableState is what the brokers say of the cache table now.
type TableState struct {
	Topic, ID    string
	Starts, Ends follow.Offsets
	// Tombstones is how long the topic keeps them.
	Tombstones time.Duration
	// RowAt gives the record at an offset, unless compaction has removed it.
	RowAt func(partition int32, offset int64) (key string, value []byte, found bool, err error)
}

// maxAge is how old a checkpoint may be. The other half of the time is for catching up, and for clocks that differ.
func (t TableState) maxAge() time.Duration { return t.Tombstones / 2 }

// errUnasked is for a checkpoint that could not be judged, through no fault of its own.
var errUnasked = errors.New("compare the kept cache with its topic")

// distrust says why reading on from the checkpoint might not lead to the table's rows, or gives nil.
func (c checkpoint) distrust(table TableState, now time.Time) error {
	switch age := now.Sub(c.Complete); {
	case table.ID == "":
		return errors.New("the brokers give topics no ids")
	case c.TopicID != table.ID:
		return errors.New("the topic was made again, or is another cluster's")
	case len(c.Partitions) != len(table.Ends):
		return fmt.Errorf("it has %d partitions, and the topic %d", len(c.Partitions), len(table.Ends))
	case age < 0:
		return errors.New("its time is in the future")
	case age > table.maxAge():
		return fmt.Errorf("it is %s old, and the topic keeps tombstones for %s", age.Round(time.Second), table.Tombstones)
	}
	for i, at := range c.Partitions {
		switch {
		case at.Last >= table.Ends[i]:
			return fmt.Errorf("it is ahead of partition %d", i)
		case at.Resume < table.Starts[i]:
			return fmt.Errorf("it is behind the start of partition %d", i)
		case at.Last < 0:
			continue
		}
		// A partition that lost its tail may have grown again since.
		if key, value, found, err := table.RowAt(int32(i), at.Last); err != nil {
			return fmt.Errorf("%w: %w", errUnasked, err)
		} else if found && sumOf(key, value) != at.Sum {
			return fmt.Errorf("partition %d has another row at offset %d", i, at.Last)
		}
	}
	return nil
}
