package harness

import "golang.org/x/sys/unix"

// FillDisk makes every write of the process to a file fail, as on a full disk, until the returned function is called.
func (p *Process) FillDisk() (free func() error, err error) {
	var before unix.Rlimit
	if err := unix.Prlimit(p.PID(), unix.RLIMIT_FSIZE, nil, &before); err != nil {
		return nil, err
	}
	free = func() error { return unix.Prlimit(p.PID(), unix.RLIMIT_FSIZE, &before, nil) }
	return free, unix.Prlimit(p.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Max: before.Max}, nil)
}
