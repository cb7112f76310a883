package harness

import (
	"context"
	wire "encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kfake"
)

// LogTail is a partition's batches from an offset on.
type LogTail struct {
	Topic     string
	Partition int32
	From      int64
}

// CutPower restarts a cluster's only broker without some tails, as if those had not reached its disk.
// Apache Kafka then has new leader epochs, and the embedded broker has not. Each partition must have one segment.
func (c *Cluster) CutPower(ctx context.Context, lost ...LogTail) (err error) {
	if c.Real() {
		err = c.cutApache(ctx, lost)
	} else {
		err = c.cutEmbedded(lost)
	}
	if err != nil {
		return err
	}
	return Until(ctx, func() error {
		ends, err := c.Admin.ListEndOffsets(ctx)
		return errors.Join(err, ends.Error())
	})
}

func (c *Cluster) cutApache(ctx context.Context, lost []LogTail) error {
	// After SIGKILL, the controller would wait for the broker's old session to end.
	_ = c.nodes[0].process.Stop(ctx) // The JVM exits with the signal's number.
	c.KillBroker(0)
	logs := filepath.Join(c.dir, "node0")
	// Without these two files, the broker recovers its logs as after a crash.
	err := errors.Join(os.Remove(filepath.Join(logs, ".kafka_cleanshutdown")), os.Remove(filepath.Join(logs, "recovery-point-offset-checkpoint")))
	for _, tail := range lost {
		_, cutErr := cutSegment(filepath.Join(logs, tail.folder(), fmt.Sprintf("%020d.log", 0)), tail.From)
		err = errors.Join(err, cutErr)
	}
	return errors.Join(err, c.RestartBroker(ctx, 0))
}

func (c *Cluster) cutEmbedded(lost []LogTail) (err error) {
	const indexEntryBytes = 15
	c.Fake.Close()
	for _, tail := range lost {
		segment := filepath.Join(c.dir, "partitions", tail.folder(), "0")
		batches, err := cutSegment(segment+".dat", tail.From)
		if err = errors.Join(err, os.Truncate(segment+".idx", batches*indexEntryBytes)); err != nil {
			return err
		}
	}
	fake, err := kfake.NewCluster(c.fakeSettings...)
	if err == nil {
		c.Fake = fake
	}
	return err
}

func (t LogTail) folder() string { return fmt.Sprintf("%s-%d", t.Topic, t.Partition) }

// cutSegment ends a file before the batch that starts at an offset, and counts the batches that stay.
func cutSegment(file string, from int64) (batches int64, err error) {
	const offsetBytes, lengthBytes = 8, 4
	data, err := os.ReadFile(file)
	for at := 0; at < len(data); batches++ {
		if int64(wire.BigEndian.Uint64(data[at:])) == from {
			return batches, os.Truncate(file, int64(at))
		}
		at += offsetBytes + lengthBytes + int(wire.BigEndian.Uint32(data[at+offsetBytes:]))
	}
	return 0, errors.Join(fmt.Errorf("no batch of %s starts at offset %d", file, from), err)
}
