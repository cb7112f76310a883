//go:build !linux

package harness

import "syscall"

// Only Linux can do it. Elsewhere, children outlive a test run that is killed.
func dieWithParent(*syscall.SysProcAttr) {}
