package security

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/client"
	"github.com/cmrelay/cmrelay/e2e/harness"
)

// mirrorVariable makes the test's binary a program with a mirror, which can be killed. It holds a mirrorProgram.
const mirrorVariable = "E2E_MIRROR"

type mirrorProgram struct {
	Brokers                    []string
	Credentials                client.Credentials
	Requests, Responses, Topic string
	Subscription               client.Subscription
	StateDir, Group            string
	Session                    time.Duration
}

// mirrorReport is what the program holds.
type mirrorReport struct {
	Synced         bool
	AsOf           time.Time
	Partitions     []int32
	Missing, Stale []string
	// Trees has a digest of each, by cm-handle.
	Trees map[string]string
}

// digest is the same for two trees that differ only in the order of their members and cells, which no user has ordered.
func digest(tree []byte) string {
	var value map[string]map[string]any
	if err := json.Unmarshal(tree, &value); err != nil {
		return err.Error()
	}
	cells, _ := value["lab:site"]["cell"].([]any)
	slices.SortFunc(cells, func(a, b any) int {
		return strings.Compare(a.(map[string]any)["id"].(string), b.(map[string]any)["id"].(string))
	})
	ordered, _ := json.Marshal(value)
	return fmt.Sprintf("%.6x", sha256.Sum256(ordered))
}

// beMirror runs until SIGTERM, and answers each line of its input with a report.
func beMirror(config string) error {
	var p mirrorProgram
	if err := json.Unmarshal([]byte(config), &p); err != nil {
		return err
	}
	relay, err := client.New(client.Config{Brokers: p.Brokers, Credentials: p.Credentials, RequestTopic: p.Requests, ResponseTopic: p.Responses, ClientTopic: p.Topic})
	if err != nil {
		return err
	}
	told := map[string]bool{}
	mirror, err := relay.Mirror(client.MirrorConfig{
		Subscriptions: []client.Subscription{p.Subscription}, StateDir: p.StateDir, Group: p.Group, SessionTimeout: p.Session,
		OnChange: func(change client.Change) {
			if !change.Snapshot && !told[change.CmHandle] || change.AlternateID != "/ME="+change.CmHandle || change.Time.IsZero() {
				log.Fatalf("a program can't follow the change %.200v", change)
			}
			told[change.CmHandle] = !change.Removed
		},
	})
	if err != nil {
		return err
	}
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			_ = json.NewEncoder(os.Stdout).Encode(reportOf(mirror, lines.Text() == "trees"))
		}
	}()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	return mirror.Run(ctx)
}

func reportOf(mirror *client.Mirror, trees bool) mirrorReport {
	now, cancel := context.WithCancel(context.Background())
	cancel()
	r := mirrorReport{Partitions: mirror.Partitions(), Synced: mirror.Synced(now) == nil, AsOf: mirror.AsOf(), Trees: map[string]string{}}
	r.Missing, r.Stale = mirror.Missing(), mirror.Stale()
	for _, handle := range mirror.Devices() {
		if r.Trees[handle] = ""; trees {
			tree, _ := mirror.Get(handle, "/")
			r.Trees[handle] = digest(tree)
		}
	}
	return r
}

// mirrorProcess is a running mirrorProgram.
type mirrorProcess struct {
	*harness.Process
	t       *testing.T
	asks    io.Writer
	reports *json.Decoder
}

func (p mirrorProgram) start(t *testing.T) *mirrorProcess {
	t.Helper()
	config, _ := json.Marshal(p)
	self, err := os.Executable()
	harness.Check(t, err)
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), mirrorVariable+"="+string(config))
	asks, err := cmd.StdinPipe()
	harness.Check(t, err)
	reports, err := cmd.StdoutPipe()
	harness.Check(t, err)
	process, err := harness.StartProcess(cmd)
	harness.Check(t, err)
	t.Cleanup(func() {
		if process.Kill(); t.Failed() {
			t.Logf("the log of mirror %d:\n%.3000s", process.PID(), process.Log())
		}
	})
	return &mirrorProcess{process, t, asks, json.NewDecoder(reports)}
}

// report has the trees' digests only if what is "trees".
func (m *mirrorProcess) report(what string) (r mirrorReport) {
	m.t.Helper()
	_, _ = fmt.Fprintln(m.asks, what) // Reading tells of any fault.
	if err := m.reports.Decode(&r); err != nil {
		m.t.Fatalf("the mirror %d is gone: %v", m.PID(), err)
	}
	return r
}

// fails waits for the program to end with some words.
func (m *mirrorProcess) fails(want string) {
	m.t.Helper()
	_ = m.Wait(harness.Context(m.t))
	if !strings.Contains(m.Log(), want) || m.Alive() == nil {
		m.t.Fatalf("the mirror says %q, want it to end with %q", m.Log(), want)
	}
}
