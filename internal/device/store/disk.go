package store

import (
	"context"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// faults keeps a database's first fault.
type faults struct {
	// working ends with that fault, which is its cause.
	working context.Context
	fail    context.CancelCauseFunc
}

// unlessFailed changes something on disk, unless there has been a fault.
func (f faults) unlessFailed(change func() error) {
	if f.working.Err() == nil {
		if err := change(); err != nil {
			f.fail(err)
		}
	}
}

// quietDisk notes a write that fails, and from then on only pretends to write. If Pebble saw the error, it would try
// some writes again for ever and end the process for others, and either would reach the forwarder.
type quietDisk struct {
	vfs.FS
	faults
}

func (d quietDisk) Create(name string, category vfs.DiskWriteCategory) (file vfs.File, err error) {
	d.unlessFailed(func() (err error) {
		file, err = d.FS.Create(name, category)
		return err
	})
	if file == nil {
		file, err = vfs.NewMem().Create("nothing", category)
	}
	return quietFile{file, d.faults}, err
}

func (d quietDisk) OpenDir(name string) (vfs.File, error) {
	dir, err := d.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return quietFile{dir, d.faults}, nil
}

func (d quietDisk) Rename(from, to string) error {
	d.unlessFailed(func() error { return d.FS.Rename(from, to) })
	return nil
}

func (d quietDisk) Remove(name string) error {
	d.unlessFailed(func() error { return d.FS.Remove(name) })
	return nil
}

type quietFile struct {
	vfs.File
	faults
}

func (f quietFile) Write(data []byte) (int, error) {
	f.unlessFailed(func() error {
		_, err := f.File.Write(data)
		return err
	})
	return len(data), nil
}

func (f quietFile) Sync() error {
	f.unlessFailed(f.File.Sync)
	return nil
}

func (f quietFile) SyncData() error {
	f.unlessFailed(f.File.SyncData)
	return nil
}

func (f quietFile) SyncTo(length int64) (whole bool, _ error) {
	f.unlessFailed(func() (err error) {
		whole, err = f.File.SyncTo(length)
		return err
	})
	return whole, nil
}

func (f quietFile) Close() error {
	if err := f.File.Close(); err != nil {
		f.fail(err)
	}
	return nil
}
