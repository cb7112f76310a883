package gokaclient

import (
	"bytes"
	"hash"

	"github.com/cmrelay/cmrelay/internal/kafka"
)

// javaHasher lets goka find a key where kafka.Hash put it. It is never negative, so goka's abs() changes nothing.
type javaHasher struct{ bytes.Buffer }

func newJavaHasher() hash.Hash32 { return &javaHasher{} }

func (h *javaHasher) Sum32() uint32 { return uint32(kafka.Hash(h.Bytes())) }

func (h *javaHasher) Size() int { return 4 }

func (h *javaHasher) BlockSize() int { return 4 }

func (h *javaHasher) Sum(b []byte) []byte {
	sum := h.Sum32()
	return append(b, byte(sum>>24), byte(sum>>16), byte(sum>>8), byte(sum))
}
