package harness

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

// PeakMemory is the highest resident size so far of a running process. It needs Linux's /proc.
func (p *Process) PeakMemory() (bytes int64, err error) {
	if bytes, err = PeakMemoryOf(p.PID()); err != nil {
		return 0, errors.Join(err, p.Alive())
	}
	return bytes, nil
}

// PeakMemoryOf is PeakMemory for a process that the harness has not started.
func PeakMemoryOf(pid int) (bytes int64, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kib int64
	if _, err := fmt.Sscan(peak, &kib); err != nil {
		return 0, fmt.Errorf("read the peak memory of process %d: %w", pid, err)
	}
	return kib << 10, nil
}
