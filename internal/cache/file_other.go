//go:build !linux

package cache

func releasePages(uintptr, int64) {}
