package store

import "github.com/cockroachdb/pebble/v2/vfs"

// watchedDisk reports a failed sync of a directory to fail, and not to Pebble. Pebble returns or reports every other
// error of the disk, but panics at this one, in a goroutine of its own, which would end the forwarder too.
type watchedDisk struct {
	vfs.FS
	fail func(error)
}

func (d watchedDisk) OpenDir(name string) (vfs.File, error) {
	dir, err := d.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return watchedDir{dir, d.fail}, nil
}

type watchedDir struct {
	vfs.File
	fail func(error)
}

func (d watchedDir) Sync() error {
	if err := d.File.Sync(); err != nil {
		d.fail(err)
	}
	return nil
}
