// Package security turns certificates and passwords into TLS and SASL settings, and follows the files that hold them.
package security

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

const (
	maxFileBytes = 8 << 20
	// certificates, as a file's name, stands for all of a folder's. While Strimzi replaces an authority, its Secret has two.
	certificates = "*.crt"
)

// Files reads secrets from files, and reads them again whenever one is used. Logins and handshakes are rare enough for
// that, and comparing contents notices every way of changing a file, including Kubernetes' swap of a symbolic link.
type Files struct {
	// Log, if set, hears of each change. Set it before the secrets are first used.
	Log *slog.Logger
}

// contents holds the bytes of files, by their paths.
type contents map[string][]byte

// followed is a value that is parsed from files.
type followed[T any] struct {
	files *Files
	parse func(contents) (T, error)
	paths []string // of the files that can be read again, which a pipe can't

	mu      sync.Mutex
	seen    contents
	value   T
	failure string // the last one, so that it is logged once
}

// follow parses the files now, and returns a function that gives their present value. While they can't be used, as
// when a certificate is replaced and its key not yet, that gives the last value that could. Empty paths are skipped.
func follow[T any](files *Files, parse func(contents) (T, error), paths ...string) (current func() T, err error) {
	f := &followed[T]{files: files, parse: parse, seen: contents{}}
	for _, path := range paths {
		if _, known := f.seen[path]; known || path == "" {
			continue
		}
		if f.seen[path], err = readFile(path); err != nil {
			return nil, err
		}
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && path != "-" || filepath.Base(path) == certificates {
			f.paths = append(f.paths, path)
		}
	}
	if f.value, err = parse(f.seen); err != nil {
		return nil, err
	}
	return f.current, nil
}

func (f *followed[T]) current() T {
	f.mu.Lock()
	defer f.mu.Unlock()
	changed, err := f.update()
	if log := f.files.Log; log != nil && err != nil && err.Error() != f.failure {
		log.Warn("a secret's file can't be used, so its last value stays in use", "files", f.paths, "error", err)
	} else if log != nil && changed {
		log.Info("a secret was read again", "files", f.paths)
	}
	if f.failure = ""; err != nil {
		f.failure = err.Error()
	}
	return f.value
}

func (f *followed[T]) update() (changed bool, err error) {
	now := maps.Clone(f.seen)
	for _, path := range f.paths {
		if now[path], err = readFile(path); err != nil {
			return false, err
		}
	}
	if f.failure == "" && maps.EqualFunc(now, f.seen, bytes.Equal) {
		return false, nil
	}
	value, err := f.parse(now)
	if err != nil {
		return false, err
	}
	f.seen, f.value = now, value
	return true, nil
}

func readCertificates(folder string) (all []byte, err error) {
	names, _ := fs.Glob(os.DirFS(folder), certificates) // Only a bad pattern fails.
	if len(names) == 0 {
		return nil, fmt.Errorf("the folder %s has no file named %s", folder, certificates)
	}
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == certificates }) {
		data, err := readFile(filepath.Join(folder, name))
		if err != nil {
			return nil, err
		}
		all = append(append(all, decoded(data)...), '\n')
	}
	return all, nil
}

// readFile takes "-" for standard input.
func readFile(path string) (data []byte, err error) {
	if filepath.Base(path) == certificates {
		return readCertificates(filepath.Dir(path))
	}
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
	}
	if data, err = io.ReadAll(io.LimitReader(file, maxFileBytes+1)); len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", path, maxFileBytes)
	}
	return data, err
}
