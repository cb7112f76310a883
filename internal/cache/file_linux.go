package cache

import "syscall"

// releasePages leaves a mapped file's pages to the kernel's page cache, from which the next use maps them again.
func releasePages(address uintptr, size int64) {
	_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, address, uintptr(size), syscall.MADV_DONTNEED) // It is only advice.
}
