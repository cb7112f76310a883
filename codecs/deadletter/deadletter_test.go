package deadletter

import (
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestStoredFormat(t *testing.T) {
	text, err := os.ReadFile("testdata/headers.v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	var stored []Header
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		stored = append(stored, Header{Key: key, Value: []byte(value)})
	}
	want := Letter{
		Cause: TooLarge, Detail: "cm-events-A refused it", Source: Source("dmi-cm-events", 2, 40),
		Client: "A", Topic: "cm-events-A", Omitted: OmittedValue,
	}
	if !reflect.DeepEqual(want.Headers(), stored) {
		t.Errorf("now written as %s", want.Headers())
	}
	// The original may have been a dead letter itself.
	original := Letter{Cause: Unreadable, Client: "B"}.Headers()
	if got, n, err := Read(append(original, stored...)); got != want || n != len(original) || err != nil {
		t.Errorf("read as %+v after %d headers, %v", got, n, err)
	}
	for _, foreign := range [][]Header{nil, {{Key: formatHeader, Value: []byte("2")}}} {
		if _, _, err := Read(foreign); err == nil {
			t.Errorf("read %s", foreign)
		}
	}
}
