package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"syscall"
)

// ErrExited says that a process which should be running is not. Until gives up on it at once.
var ErrExited = errors.New("the process has exited")

// Process is a child whose output is kept. On Linux it dies with its parent.
type Process struct {
	cmd  *exec.Cmd
	log  lockedBuffer
	done chan struct{}
	err  error // set before done is closed
}

// StartProcess starts cmd. Whichever of its outputs is unset goes to Log.
func StartProcess(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.log
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.log
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	dieWithParent(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	return p, nil
}

// PID is the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log is the output so far.
func (p *Process) Log() string { return p.log.String() }

// Race gives the first data race that a binary built with -race has reported, or nil.
func (p *Process) Race() error {
	if _, report, found := strings.Cut(p.Log(), "WARNING: DATA RACE"); found {
		report, _, _ = strings.Cut(report, "==================")
		return errors.New("there was a data race:" + report)
	}
	return nil
}

// Alive returns nil, or ErrExited with the exit status.
func (p *Process) Alive() error {
	select {
	case <-p.done:
		return fmt.Errorf("%w: %s", ErrExited, p.cmd.ProcessState)
	default:
		return nil
	}
}

// Wait waits for the end, and returns nil for exit status 0.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		return fmt.Errorf("process %d has not exited: %w", p.PID(), ctx.Err())
	}
}

// Stop sends SIGTERM and waits.
func (p *Process) Stop(ctx context.Context) error {
	p.Signal(syscall.SIGTERM)
	return p.Wait(ctx)
}

// Kill sends SIGKILL and waits.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Freeze halts the process, as a long pause of its machine would.
func (p *Process) Freeze() { p.Signal(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (p *Process) Thaw() { p.Signal(syscall.SIGCONT) }

// Signal sends a signal, unless the process has exited. If it was started with Setpgid, its children get the signal too.
func (p *Process) Signal(signal syscall.Signal) {
	if !p.cmd.SysProcAttr.Setpgid {
		_ = p.cmd.Process.Signal(signal)
	} else if p.Alive() == nil {
		_ = syscall.Kill(-p.PID(), signal)
	}
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
