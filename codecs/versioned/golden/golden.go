// Package golden compares stored records with the files in a test's testdata folder.
package golden

import (
	"bytes"
	"os"
	"reflect"
	"testing"

	"github.com/cmrelay/cmrelay/codecs/versioned"
)

// Read gives a golden file's content.
func Read(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return bytes.TrimSpace(data)
}

// Check fails the test unless the file reads as want, and want is written as the file.
func Check[T any](t *testing.T, name string, want T) {
	t.Helper()
	stored := Read(t, name)
	if got, err := versioned.Unmarshal[T](stored); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s reads as %+v, %v; want %+v", name, got, err, want)
	}
	if written, err := versioned.Marshal(want); err != nil || !bytes.Equal(written, stored) {
		t.Errorf("%s is now written as %s, %v", name, written, err)
	}
}
