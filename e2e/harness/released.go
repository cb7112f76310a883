package harness

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// The commits that were released. Users upgrade from the last, and may still have what the first has stored.
const (
	FirstRelease = "4f25d535cbb157e56f7d723603e1c3dbac1eaedd"
	LastRelease  = "ecf11e53f0f4be6f102edce0b47ff3c390052271"
)

// ErrNoHistory says that the released commit is out of reach, as it is in a source archive or a shallow clone.
var ErrNoHistory = errors.New("there is no git history with the released commit")

// buildingRelease keeps parallel tests from each building the same binary.
var buildingRelease sync.Mutex

// Released returns the path of a released commit's binary. It builds that from git history the first time, and keeps it in .cache/.
func Released(commit string) (string, error) {
	buildingRelease.Lock()
	defer buildingRelease.Unlock()
	dir, err := Root()
	if err != nil {
		return "", err
	}
	cache := filepath.Join(dir, ".cache", "released", commit)
	path := filepath.Join(cache, "cmrelay")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	source, err := SourceAt(commit)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	// Each process builds in a folder of its own and renames the result, so no other can see half a binary.
	scratch, err := os.MkdirTemp(cache, "build-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	if err := os.CopyFS(scratch, source); err != nil {
		return "", fmt.Errorf("unpack the released commit: %w", err)
	}
	built := filepath.Join(scratch, "cmrelay")
	// A go.work above the folder would not list this copy of the module.
	if err := build(scratch, built, "GOWORK=off"); err != nil {
		return "", err
	}
	return path, os.Rename(built, path)
}

// SourceAt returns the files of one of the repository's commits.
func SourceAt(commit string) (fs.FS, error) {
	dir, err := Root()
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Join(dir, ".git")); errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoHistory
	}
	// Git exits with 1 for an unknown commit. Its other faults must not pass for a missing history.
	var exit *exec.ExitError
	err = exec.Command("git", "-C", dir, "rev-parse", "--verify", "--quiet", commit+"^{commit}").Run()
	if errors.Is(err, exec.ErrNotFound) || errors.As(err, &exit) && exit.ExitCode() == 1 {
		return nil, ErrNoHistory
	}
	var stderr bytes.Buffer
	git := exec.Command("git", "-C", dir, "archive", "--format=zip", commit)
	git.Stderr = &stderr
	archive, err := git.Output()
	if err != nil {
		return nil, fmt.Errorf("read the commit %s: %w\n%s", commit, err, &stderr)
	}
	return zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
}
