//go:build !linux

package harness

import "errors"

// FillDisk needs Linux.
func (*Process) FillDisk() (free func() error, err error) { return nil, errors.ErrUnsupported }
