package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/internal/loadtest/workload"
)

const copyLoopCommand = "copy-loop"

// copyLoop shows the least that forwarding can cost. It routes the overlap workload by the number in each key, and parses no value.
// Its arguments are the broker, the group, the source and the clients' topics.
func copyLoop(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	debug.SetGCPercent(400) // with so small a heap, the default would have it collect all the time
	topics := args[3:]
	client, err := kgo.NewClient(kgo.SeedBrokers(args[0]), kgo.ConsumerGroup(args[1]), kgo.ConsumeTopics(args[2]),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.DisableAutoCommit(),
		kgo.ManualFlushing(), kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		return err
	}
	defer client.Close()
	fmt.Println("state RUNNING")
	check := func(_ *kgo.Record, err error) {
		if err != nil && ctx.Err() == nil {
			log.Print(err) // the checker will report the copy as lost
		}
	}
	var copies []kgo.Record
	for {
		fetches := client.PollRecords(ctx, 5000)
		copies = copies[:0]
		fetches.EachRecord(func(r *kgo.Record) {
			handle, _ := workload.HandleIndex(r.Key)
			first, second := workload.OverlapClients(handle)
			copies = append(copies, kgo.Record{Topic: topics[first], Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp})
			if second != first {
				copies = append(copies, kgo.Record{Topic: topics[second], Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp})
			}
		})
		for i := range copies {
			client.Produce(context.Background(), &copies[i], check)
		}
		err := errors.Join(fetches.Err(), client.Flush(ctx), client.CommitUncommittedOffsets(ctx))
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
}
