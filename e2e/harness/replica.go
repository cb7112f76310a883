package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

// Command makes a cmrelay command that inherits no CMRELAY_ setting from the caller's environment.
func Command(ctx context.Context, args ...string) (*exec.Cmd, error) {
	path, err := Binary()
	if err != nil {
		return nil, err
	}
	return CommandOf(ctx, path, args...), nil
}

// CommandOf is Command for a chosen binary, such as the released one.
func CommandOf(ctx context.Context, binary string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "CMRELAY_") })
	return cmd
}

// Replica is a running `cmrelay run`.
type Replica struct {
	*Process
	Address string // of its HTTP server
}

// StartReplica starts `cmrelay run` with its HTTP server on a free port, and waits until that listens.
// The replica outlives ctx.
func StartReplica(ctx context.Context, env []string, flags ...string) (*Replica, error) {
	path, err := Binary()
	if err != nil {
		return nil, err
	}
	return StartReplicaOf(ctx, path, env, flags...)
}

// StartReplicaOf is StartReplica for a chosen binary, such as the released one.
func StartReplicaOf(ctx context.Context, binary string, env []string, flags ...string) (*Replica, error) {
	cmd := CommandOf(context.WithoutCancel(ctx), binary, append([]string{"run", "--http=127.0.0.1:0"}, flags...)...)
	cmd.Env = append(cmd.Env, env...)
	process, err := StartProcess(cmd)
	if err != nil {
		return nil, err
	}
	r := &Replica{Process: process}
	err = Until(ctx, func() error {
		for line := range strings.Lines(r.Log()) {
			var entry struct{ Msg, Address string }
			if json.Unmarshal([]byte(line), &entry) == nil && entry.Msg == "listening" {
				_, port, err := net.SplitHostPort(entry.Address)
				r.Address = "127.0.0.1:" + port // It may listen on every address.
				return err
			}
		}
		return errors.Join(errors.New("cmrelay is not listening"), r.Alive())
	})
	if err != nil {
		r.Kill()
		return nil, fmt.Errorf("%w\n%s", err, r.Log())
	}
	return r, nil
}

// Get fetches a page.
func (r *Replica) Get(ctx context.Context, path string) (status int, body string, err error) {
	return r.Do(ctx, http.MethodGet, path)
}

// Do sends a request without a body.
func (r *Replica) Do(ctx context.Context, method, path string) (status int, body string, err error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+r.Address+path, nil)
	if err != nil {
		return 0, "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", errors.Join(err, r.Alive())
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// AwaitReady waits until /readyz answers 200.
func (r *Replica) AwaitReady(ctx context.Context) error {
	return Until(ctx, func() error {
		status, body, err := r.Get(ctx, "/readyz")
		if err == nil && status != http.StatusOK {
			return fmt.Errorf("not ready: %s", body)
		}
		return err
	})
}

// Metrics holds a scrape's values by series, each written as Prometheus does: name{label="value"}.
type Metrics map[string]float64

// Metrics scrapes /metrics.
func (r *Replica) Metrics(ctx context.Context) (Metrics, error) {
	status, body, err := r.Get(ctx, "/metrics")
	if err != nil {
		return nil, err
	}
	if status != http.StatusOK {
		return nil, fmt.Errorf("/metrics answered %d: %s", status, body)
	}
	metrics := Metrics{}
	for line := range strings.Lines(body) {
		if space := strings.LastIndexByte(line, ' '); space > 0 && line[0] != '#' {
			if metrics[line[:space]], err = strconv.ParseFloat(strings.TrimSpace(line[space:]), 64); err != nil {
				return nil, fmt.Errorf("/metrics: %w", err)
			}
		}
	}
	return metrics, nil
}

// Sum adds up the series of a metric that have all of these labels, each written as `client="A"`.
func (m Metrics) Sum(name string, labels ...string) float64 {
	var sum float64
	for series, value := range m {
		metric, has, _ := strings.Cut(series, "{")
		if metric == name && !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(has, label) }) {
			sum += value
		}
	}
	return sum
}
