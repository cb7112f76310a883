package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

func TestMain(m *testing.M) {
	if err := withDemo(func() { m.Run() }); err != nil {
		log.Fatal(err)
	}
}

// withDemo gives the examples a running demo, in which gnb-1 has data.
func withDemo(run func()) error {
	cmd, err := harness.Command(context.Background(), "demo", "--rate=0", "--broker-port=0", "--http-port=0")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	demo, err := harness.StartProcess(cmd)
	if err != nil {
		return err
	}
	defer func() { _ = demo.Stop(context.Background()) }()
	var export []string
	if err := harness.Until(ctx, func() error {
		if export = regexp.MustCompile(`CMRELAY_BROKERS=(\S+)\n`).FindStringSubmatch(demo.Log()); export == nil {
			return errors.Join(fmt.Errorf("the demo has printed only %q", demo.Log()), demo.Alive())
		}
		return nil
	}); err != nil {
		return err
	}
	for _, verb := range []string{"enable", "load"} {
		step := harness.CommandOf(ctx, cmd.Path, "cache", verb, "gnb-1", "--brokers="+export[1])
		step.Stdin = strings.NewReader(`{"site":{"owner":"ops","cell":[{"id":"1","pci":17},{"id":"2","pci":18}]}}`)
		if out, err := step.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
	}
	if err := os.Setenv("CMRELAY_BROKERS", export[1]); err != nil {
		return err
	}
	run()
	return nil
}
