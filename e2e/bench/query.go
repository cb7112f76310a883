package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

const (
	queryStep  = "query"
	queryTrial = "cmrelay, queries of a network"
)

// queryCost compares queries of the whole network with a read of each device.
type queryCost struct {
	// list is for one list's entries, and search for a few of the cells, which are nearly all of a device.
	list, search, reading time.Duration
	usual, during         time.Duration // the p99 delay of a synced client's changes
	commandMemory         float64       // in MB
}

// queryNetwork has the same changes go on beside the queries and the reads.
func queryNetwork(ctx context.Context, s *trialRun) error {
	handles, cost := s.networkHandles(), &s.query
	return s.withChanges(ctx, handles[:len(s.changingHandles())], func(c *subscriber, traffic *changes) error {
		warm := time.Now()
		if err := traffic.readUpTo(ctx, c, warm.Add(10*time.Second)); err != nil {
			return err
		}
		asked := time.Now()
		err := traffic.readDuring(ctx, c, func() (err error) {
			defer s.running[0].record(ctx, s.profile, s.trial.name)()
			if cost.list, err = s.timeQuery(ctx, "/site/link", deviceLinks*len(handles)); err == nil {
				cost.search, err = s.timeQuery(ctx, "/site/cell[setting-0='none']", 0)
			}
			return err
		})
		if err != nil {
			return err
		}
		usual, during := traffic.between(warm, asked), traffic.between(asked, asked.Add(cost.list+cost.search))
		if float64(min(len(usual), len(during))) < max(1, leastChanges*s.scale) {
			return fmt.Errorf("%d changes before the queries and %d during them are too few for a p99", len(usual), len(during))
		}
		cost.usual, cost.during = quantile(usual, 0.99), quantile(during, 0.99)

		err = traffic.readDuring(ctx, c, func() (err error) {
			start := time.Now()
			for i := 0; i < len(handles) && err == nil; i++ {
				err = s.running[0].readDevice(ctx, handles[i])
			}
			cost.reading = time.Since(start)
			return err
		})
		s.note("Of %d devices, a query for the links took %.1f s, a search of the cells %.1f s, and reading all %.1f s. The p99 delay was %.0f ms for %d changes before the queries, and %.0f ms for %d meanwhile.",
			len(handles), cost.list.Seconds(), cost.search.Seconds(), cost.reading.Seconds(), millis(cost.usual), len(usual), millis(cost.during), len(during))
		return err
	})
}

// readDuring reads the changes that are due until a job has ended.
func (c *changes) readDuring(ctx context.Context, from *subscriber, job func() error) error {
	done := make(chan error, 1)
	go func() { done <- job() }()
	for ended := false; !ended; {
		ended = len(done) > 0
		if err := c.readUpTo(ctx, from, time.Now().Add(100*time.Millisecond)); err != nil {
			return errors.Join(err, <-done)
		}
	}
	return <-done
}

// timeQuery runs the command from its start to its end, and fails unless that prints so many nodes.
func (s *trialRun) timeQuery(ctx context.Context, filter string, want int) (time.Duration, error) {
	cmd, err := harness.Command(ctx, "query", "-o", "json", "--brokers="+s.cluster.Brokers[0], "--group="+s.fixture.Names.Group, filter)
	if err != nil {
		return 0, err
	}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return 0, err
	}
	start, nodes := time.Now(), 0
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if !bytes.HasPrefix(lines.Bytes(), []byte(`{"cmHandle":`)) {
			continue
		}
		if nodes++; nodes%1000 == 1 {
			peak, _ := harness.PeakMemoryOf(cmd.Process.Pid) // It may have ended.
			s.query.commandMemory = max(s.query.commandMemory, float64(peak)/1e6)
		}
	}
	if err := cmd.Wait(); err != nil || nodes != want {
		return 0, errors.Join(fmt.Errorf("the query %s gave %d of %d nodes: %.500s", filter, nodes, want, &stderr), err)
	}
	return time.Since(start), nil
}
