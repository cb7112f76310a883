// Command kafka fetches Apache Kafka and runs one broker on loopback until it is interrupted.
// Given a command, it runs that with the broker's address in E2E_BROKERS, and then stops.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

func main() {
	fetchOnly := flag.Bool("fetch", false, "only fetch the jars")
	flag.Parse()
	if err := run(*fetchOnly, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(fetchOnly bool, command []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if _, err := harness.Classpath(ctx); err != nil || fetchOnly {
		return err
	}
	cluster, err := harness.Start(ctx, harness.Options{Real: true, FullJIT: len(command) == 0, Heap: "1g"})
	if err != nil {
		return err
	}
	defer cluster.Close()
	if len(command) > 0 {
		cmd := exec.CommandContext(ctx, command[0], command[1:]...)
		cmd.Env = append(cmd.Environ(), "E2E_BROKERS="+cluster.Brokers[0])
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		return cmd.Run()
	}
	fmt.Printf("Apache Kafka listens on %[1]s. Ctrl-C stops it and deletes its data.\n"+
		"To test against it: E2E_BROKERS=%[1]s go test -count=1 ./e2e/forwarding\n", cluster.Brokers[0])
	if err := cluster.Broker(0).Wait(ctx); ctx.Err() == nil {
		return fmt.Errorf("the broker stopped: %w\n%s", err, cluster.Broker(0).Log())
	}
	return nil
}
