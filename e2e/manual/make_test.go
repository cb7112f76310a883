package manual

import (
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

const startKafka = "make kafka"

func TestTheBenchmarkRunsOnTheBrokerOfMakeKafka(t *testing.T) {
	if !harness.Real() {
		t.Skip("the benchmark needs Apache Kafka")
	}
	t.Parallel()
	checkout := terminal{env: []string{"TMPDIR=" + t.TempDir()}}
	kafka := checkout.start(t, startKafka)
	broker := awaitOutput(t, kafka, `listens on (\S+)\. `)

	checkout.env = append(checkout.env, "BROKER="+broker)
	bench := checkout.start(t, strings.TrimSpace(textsIn(steps.RepositoryFile(t, "docs/performance.md"), "sh")[0]))
	if err := bench.Wait(t.Context()); err != nil || !strings.Contains(bench.Log(), "an event took") {
		t.Errorf("%v:\n%s", err, bench.Log())
	}

	kafka.Signal(syscall.SIGINT)
	harness.EventuallyTrue(t, "Ctrl-C has stopped the broker", func() bool { return kafka.Alive() != nil })
}

func TestTheMutantsStillApply(t *testing.T) {
	t.Parallel()
	patches, _ := filepath.Glob("e2e/chaos/testdata/*.patch")
	if len(patches) == 0 {
		t.Fatal("no mutant was found")
	}
	for _, patch := range patches {
		steps.RunTool(t, exec.CommandContext(harness.Context(t), harness.Tool(t, "patch"), "--dry-run", "--force", "-p1", "-i", patch), "")
	}
}
