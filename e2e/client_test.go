package e2e

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/client"
	"github.com/cmrelay/cmrelay/e2e/harness"
)

func goClient(t *testing.T, d *harness.Deployment) *client.Client {
	t.Helper()
	c, err := client.New(client.Config{
		Brokers: d.Brokers, RequestTopic: d.Requests, ResponseTopic: d.Responses, ClientTopic: d.Topic("{client}"),
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
	harness.Check(t, err)
	t.Cleanup(c.Close)
	return c
}

// watchedMirror is a running mirror, and what its callbacks have been told.
type watchedMirror struct {
	*client.Mirror
	t    *testing.T
	mu   sync.Mutex
	told []string
}

func runMirror(t *testing.T, c *client.Client, sub client.Subscription) *watchedMirror {
	t.Helper()
	m := &watchedMirror{t: t}
	note := func(format string, args ...any) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.told = append(m.told, fmt.Sprintf(format, args...))
	}
	var err error
	m.Mirror, err = c.Mirror(client.MirrorConfig{
		Subscriptions: []client.Subscription{sub},
		OnNotice:      func(n client.Notice) { note("%s %s %s", n.CmHandle, n.Kind, n.Reason) },
		OnChange: func(change client.Change) {
			if change.Snapshot {
				note("%s snapshot", change.CmHandle)
			} else if change.Removed {
				note("%s removed", change.CmHandle)
			}
			for _, edit := range change.Edits {
				note("%s %s %s %s", change.CmHandle, edit.Operation, edit.Target, edit.Value)
			}
		},
	})
	harness.Check(t, err)
	var running sync.WaitGroup
	running.Go(func() { _ = m.Run(t.Context()) }) // Synced gives its error.
	t.Cleanup(running.Wait)
	return m
}

// awaitTold waits for some callbacks in order, and forgets all up to the last of them.
func (m *watchedMirror) awaitTold(want ...string) {
	m.t.Helper()
	harness.Eventually(m.t, func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		rest := m.told
		for _, one := range want {
			i := slices.Index(rest, one)
			if i < 0 {
				return fmt.Errorf("the callbacks were told %q, want %q", m.told, want)
			}
			rest = rest[i+1:]
		}
		m.told = rest
		return nil
	})
}

// syncedTo checks the trees at the moment when Synced returns.
func (m *watchedMirror) syncedTo(want string) {
	m.t.Helper()
	harness.Check(m.t, m.Synced(harness.Context(m.t)))
	var trees []string
	for _, handle := range m.Devices() {
		tree, err := m.Get(handle, "/")
		harness.Check(m.t, err)
		trees = append(trees, handle+" "+string(tree))
	}
	if got := strings.Join(trees, " "); got != want {
		m.t.Fatalf("the mirror holds %s, want %s", got, want)
	}
}

func TestAMirrorFollowsARegionThroughChangesAndGaps(t *testing.T) {
	inBothModes(t, []string{"A"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.Start()
		place := func(devices string) {
			harness.Check(t, resultSays(d.Run("cm-handle,alternate-id\n"+devices, "device", "import", "-f", "-"), 0))
		}
		load := func(handle string) {
			harness.Check(t, resultSays(d.Run(`{"site":{"owner":"z","cell":[{"id":"1","pci":1}]}}`, "cache", "load", handle), 0))
		}
		place("w1,/Net=West/ME=1\nw2,/Net=West/ME=2\n")
		commandSays(t, d, 0, "cache enable w1")
		load("w1")
		c := goClient(t, d)
		sub := client.Subscription{ID: "A:cells", Predicates: []client.Predicate{{Targets: []string{"/Net=West"}, Filters: []string{"/site/cell"}}}}
		m := runMirror(t, c, sub)
		m.syncedTo(`w1 {"site":{"cell":[{"id":"1","pci":1}]}}`)
		if _, err := m.Get("w1", "/site/owner"); !errors.Is(err, client.ErrNotFound) || !slices.Equal(m.Missing(), []string{"w2"}) {
			t.Fatalf("the owner gives %v, and %v are missing", err, m.Missing())
		}
		load("w2")
		m.awaitTold("w1 snapshot", "w2 snapshot")

		// The event's key is the alternate id, and its first value is JSON inside a string.
		d.Publish(harness.Event("/Net=West/ME=1", 1,
			harness.Edit("create", "/site/cell=2", `"{\"cell\":[{\"id\":\"2\",\"pci\":2}]}"`), harness.Edit("merge", "/site/owner", `"y"`), harness.Edit("delete", "/site/cell=1", "")))
		m.awaitTold(`w1 create /site/cell=2 {"cell":[{"id":"2","pci":2}]}`, "w1 delete /site/cell=1 ")
		place("w2,/Net=East/ME=2\n")
		m.awaitTold("w2 removed")
		m.syncedTo(`w1 {"site":{"cell":[{"id":"2","pci":2}]}}`)

		d.Publish(harness.Event("w1", 2, `{"operation":"merge"}`))
		m.awaitTold("w1 gap unreadable", "w1 snapshot")

		// A topic that is made again may have taken records with it.
		mend := breakTopic(t, d, "deleted", d.Topic("A"))
		d.Publish(harness.Event("w1", 3, harness.Edit("merge", "/site/cell=2", `{"pci":3}`)))
		d.Drain()
		mend()
		m.awaitTold("w1 snapshot")
		m.syncedTo(`w1 {"site":{"cell":[{"id":"2","pci":3}]}}`)

		sub.SyncOnStart, sub.Predicates = true, []client.Predicate{{Targets: []string{"w1", "w2"}, Filters: []string{"/site/owner"}}}
		_, err := c.Modify(harness.Context(t), sub)
		harness.Check(t, err)
		const owners = `w1 {"site":{"owner":"y"}} w2 {"site":{"owner":"z"}}`
		m.syncedTo(owners)

		// A program that starts again finds its subscription, and still gets the state.
		again := runMirror(t, goClient(t, d), sub)
		again.syncedTo(owners)
		_, err = c.Delete(harness.Context(t), sub.ID)
		harness.Check(t, err)
		m.awaitTold(" ended deleted")
		harness.EventuallyTrue(t, "the mirror has ended", func() bool { return errors.Is(m.Synced(harness.Context(t)), client.ErrEnded) })
	})
}

func TestTheGoClientReadsEditsSnapshotsAndNotices(t *testing.T) {
	d := deploy(t, "A")
	d.Start()
	c, ctx := goClient(t, d), harness.Context(t)
	commandSays(t, d, 0, "cache enable CH-1")
	harness.Check(t, resultSays(d.Run(`{"n":1}`, "cache", "load", "CH-1"), 0))
	reader, err := c.Read(ctx, "A", time.Time{})
	harness.Check(t, err)
	defer reader.Close()
	var synced []string
	next := func(want client.Message) {
		t.Helper()
		got, err := reader.Next(ctx)
		for ; err == nil && got.Notice != nil; got, err = reader.Next(ctx) {
			synced = append(synced, got.Notice.RequestID)
		}
		if got.Partition, got.Offset, got.Time = 0, 0, (time.Time{}); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("read %+v (%v), want %+v", got, err, want)
		}
	}
	sub := client.Subscription{ID: "A-1", SyncOnStart: true, Predicates: []client.Predicate{{Targets: []string{"CH-1"}}}}
	created, err := c.Create(ctx, sub)
	harness.Check(t, err)
	next(client.Message{CmHandle: "CH-1", Part: 1, Parts: 1, Edits: []client.Edit{{Operation: "replace", Target: "/", Value: []byte(`{"n":1}`)}}})
	harness.EventuallyTrue(t, "the create is answered", func() bool { return len(d.Read(d.Topic("A"))) == 3 })

	before := time.Now().Add(-time.Minute)
	d.Publish(harness.Event("CH-1", 1, `{"operation":"move","target":"/l=1","where":"after","point":"/l=2"}`))
	moved := client.Message{CmHandle: "CH-1", Edits: []client.Edit{{Operation: "move", Target: "/l=1", Where: "after", Point: "/l=2"}}}
	next(moved)
	if !slices.Contains(synced, created.RequestID) {
		t.Errorf("synced answers %q, want %s", synced, created.RequestID)
	}
	_, err = c.Replay(ctx, "A-1", before)
	harness.Check(t, err)
	moved.Repeat = true
	next(moved)

	m := runMirror(t, c, sub)
	m.syncedTo(`CH-1 {"n":1}`)
	sub.SyncOnStart = false
	_, err = c.Modify(ctx, sub)
	harness.Check(t, err)
	if err := m.Synced(ctx); err == nil || !strings.Contains(err.Error(), "without SyncOnStart") {
		t.Errorf("a mirror without snapshots goes on: %v", err)
	}
	sub.Predicates[0].Filters = []string{"/p["}
	if refused, is := errors.AsType[*client.RefusedError](runMirror(t, c, sub).Synced(ctx)); !is || refused.Reason != "invalid-filter" {
		t.Errorf("a bad filter gives %v", refused)
	}
}

// The page's sh blocks run in order. Both programs start at their own blocks, and must print every text block.
func TestWritingAClientWorksAsWritten(t *testing.T) {
	needsNoBroker(t) // but the demo's own
	blocks := regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(repositoryFile(t, "docs/client.md"), -1)
	for language, command := range map[string]string{"go": "./cells", "python": "python3 cells.py"} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			if language == "python" && exec.Command(harness.Tool(t, "python3"), "-c", "import confluent_kafka").Run() != nil {
				harness.Lacks(t, "Python has no confluent-kafka")
			}
			prelude, dir := startDemoForTheManual(t), t.TempDir()
			shell := func(ctx context.Context, script string) *exec.Cmd {
				cmd := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", prelude+script)
				cmd.Dir = dir
				return cmd
			}
			var program *harness.Process
			outputs := 0
			for _, block := range blocks {
				switch kind, text := block[1], block[2]; {
				case kind == "sh":
					runTool(t, shell(harness.Context(t), text), "")
				case kind == language && program == nil:
					harness.Check(t, os.WriteFile(filepath.Join(dir, "cells."+language[:2]), []byte(text), 0o600))
					if language == "go" {
						goAsAUser(t, dir, "build", "-buildvcs=false", "-o", "cells", ".")
					}
					var err error
					program, err = harness.StartProcess(shell(t.Context(), "exec "+command))
					harness.Check(t, err)
					defer program.Kill()
				case kind == "text":
					outputs++
					harness.Eventually(t, func() error {
						for line := range strings.Lines(text) {
							if !strings.Contains(program.Log(), line) {
								return errors.Join(fmt.Errorf("want %q in:\n%s", line, program.Log()), program.Alive())
							}
						}
						return nil
					})
				}
			}
			if outputs < 2 || strings.Contains(program.Log(), "east") {
				t.Errorf("after %d blocks of output, it has printed:\n%s", outputs, program.Log())
			}
		})
	}
}
