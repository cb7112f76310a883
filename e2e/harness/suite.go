package harness

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience bounds each wait. It is long because a busy machine must not fail a test.
const Patience = 2 * time.Minute

// Suite holds the cluster that the tests of a package share. It starts when the first test asks for it.
//
// By default it is embedded. E2E_KAFKA=real starts Apache Kafka, and E2E_BROKERS names one that `make kafka` has started.
type Suite struct {
	once    sync.Once
	cluster *Cluster
	err     error
}

// Real says whether this run is on Apache Kafka.
func Real() bool { return os.Getenv("E2E_KAFKA") == "real" || os.Getenv("E2E_BROKERS") != "" }

// Run is the body of a TestMain. The tests run in the repository's folder, and name its files from there.
func (s *Suite) Run(m *testing.M) {
	dir, err := Root()
	if err := errors.Join(err, os.Chdir(dir)); err != nil {
		log.Fatal(err)
	}
	// The tests mostly wait, so more of them run at once than there are cores. But on Apache Kafka a replica that waits
	// keeps the broker busy. -parallel overrides it.
	_ = flag.Set("test.parallel", map[bool]string{false: "5", true: "3"}[Real()])
	m.Run()
	if s.cluster != nil {
		s.cluster.Close()
	}
}

// Cluster returns the shared cluster.
func (s *Suite) Cluster(t testing.TB) *Cluster {
	t.Helper()
	s.once.Do(func() {
		if brokers := os.Getenv("E2E_BROKERS"); brokers != "" {
			s.cluster, s.err = Attach(strings.Split(brokers, ",")...)
			return
		}
		s.cluster, s.err = startInTime(Options{Real: Real(), Heap: "1g"})
	})
	Check(t, s.err)
	return s.cluster
}

// Deploy gives a test its own topics on the shared cluster, and lets it run beside the others.
func (s *Suite) Deploy(t *testing.T, clients ...string) *Deployment {
	t.Helper()
	t.Parallel()
	return Deploy(t, s.Cluster(t), clients...)
}

// InBothModes runs a test with --exactly-once off and on, each on a deployment of its own.
func (s *Suite) InBothModes(t *testing.T, clients []string, test func(t *testing.T, d *Deployment, exactlyOnce bool)) {
	t.Parallel()
	for name, exactlyOnce := range map[string]bool{"at-least-once": false, "exactly-once": true} {
		t.Run(name, func(t *testing.T) {
			d := s.Deploy(t, clients...)
			d.Flags = append(d.Flags, fmt.Sprintf("--exactly-once=%t", exactlyOnce))
			test(t, d, exactlyOnce)
		})
	}
}

// OwnCluster starts a cluster for one test.
func OwnCluster(t testing.TB, opts Options) *Cluster {
	t.Helper()
	cluster, err := startInTime(opts)
	Check(t, err)
	cluster.brief = true
	t.Cleanup(cluster.Close)
	return cluster
}

func startInTime(opts Options) (*Cluster, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*Patience) // Maven may have to fetch Kafka first
	defer cancel()
	cluster, err := Start(ctx, opts)
	if err != nil {
		return nil, fmt.Errorf("start a cluster: %w", err)
	}
	return cluster, nil
}

// Context bounds one step of a test by Patience.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until check returns nil, or ends the test with its last complaint.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	Check(t, Until(Context(t), check))
}

// EventuallyTrue waits until a claim holds.
func EventuallyTrue(t testing.TB, claim string, holds func() bool) {
	t.Helper()
	Eventually(t, func() error {
		if !holds() {
			return fmt.Errorf("still untrue: %s", claim)
		}
		return nil
	})
}

func randomName() string { return strings.ToLower(rand.Text()[:10]) }

// Tool finds the first of these programs. Without any it skips the test or, if E2E_NEED_TOOLS is set, as in CI, fails it.
func Tool(t testing.TB, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Lacks(t, names[0]+" is not installed")
	return ""
}

// Lacks ends a test for something that the machine lacks, as Tool does.
func Lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("E2E_NEED_TOOLS") != "" {
		t.Fatal(what)
	}
	t.Skip(what)
}
