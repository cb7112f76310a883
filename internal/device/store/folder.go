package store

import (
	"cmp"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// temporaryKind starts the names of the folders that no later start wants.
const temporaryKind = "cmrelay-scratch"

// stateDir is where databases get their folders.
type stateDir struct {
	dir  string
	disk vfs.FS
}

func stateDirAt(dir string) stateDir { return stateDir{dir, vfs.Default} }

// folder is one database's, and is locked against all others. Its name is its kind, a plus and a random number. Pebble
// opens files by name, so a name that came back after a folder was deleted would let two replicas mix their files.
type folder struct {
	path string
	disk vfs.FS
	lock *pebble.Lock
}

func (p stateDir) claim(path string) (*folder, error) {
	lock, err := pebble.LockDirectory(path, p.disk)
	return &folder{path, p.disk, lock}, err
}

func (f *folder) release() { _ = f.lock.Close() } // The lock ends with its file, whatever the error.

func (f *folder) delete() {
	_ = os.RemoveAll(f.path) // What is left is found unused, and deleted then.
	f.release()
}

// removeLogs removes the empty write-ahead log that Pebble makes even when that is turned off. Pebble would flush after
// reading it, and on a full disk it would repeat that flush for ever, before there is a database to close.
func (f *folder) removeLogs() error {
	names, err := f.disk.List(f.path)
	for _, name := range names {
		if filepath.Ext(name) == ".log" {
			err = cmp.Or(err, f.disk.Remove(filepath.Join(f.path, name)))
		}
	}
	return err
}

// unused claims, one by one, the folders of a kind that no process has.
func (p stateDir) unused(kind string) iter.Seq[*folder] {
	return func(yield func(*folder) bool) {
		entries, _ := os.ReadDir(p.dir) // Making a new folder reports what is wrong.
		for _, entry := range entries {
			if !entry.IsDir() || !strings.HasPrefix(entry.Name(), kind+"+") {
				continue
			}
			path := filepath.Join(p.dir, entry.Name())
			if files, _ := os.ReadDir(path); len(files) == 0 {
				continue // Its maker may be about to lock it.
			}
			if found, err := p.claim(path); err == nil && !yield(found) {
				return
			}
		}
	}
}

// deleteLeftovers deletes the temporary folders that crashes have left.
func (p stateDir) deleteLeftovers() {
	for left := range p.unused(temporaryKind) {
		left.delete()
	}
}

// create makes an empty database.
func (p stateDir) create(kind string) (db *database, err error) {
	p.deleteLeftovers()
	var path string
	var made *folder
	if err = os.MkdirAll(p.dir, 0o700); err == nil {
		path, err = os.MkdirTemp(p.dir, kind+"+")
	}
	if err == nil {
		if made, err = p.claim(path); err != nil {
			_ = os.RemoveAll(path)
		}
	}
	if err == nil {
		db, err = openDatabase(made, tuningFor(kind))
	}
	if err != nil {
		return nil, fmt.Errorf("make the cache's files: check --state-dir: %w", err)
	}
	return db, nil
}
