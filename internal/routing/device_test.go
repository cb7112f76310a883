package routing

import (
	"reflect"
	"testing"

	"github.com/cmrelay/cmrelay/internal/onap/inventory"
)

// It goes through the fields, so that it fails for one that is added to the row alone.
func TestADeviceKeepsItsWholeRow(t *testing.T) {
	var row inventory.Device
	for i, field := range reflect.VisibleFields(reflect.TypeOf(row)) {
		switch value := reflect.ValueOf(&row).Elem().FieldByIndex(field.Index); {
		case field.Anonymous:
		case value.CanInt():
			value.SetInt(int64(i%5)<<40 + int64(i))
		case value.CanUint():
			value.SetUint(uint64(i))
		case value.Kind() == reflect.Bool:
			value.SetBool(true)
		default:
			value.SetString(field.Name)
		}
	}
	if d := newDevice("ch-1", row); d.row() != row || d.handle != "ch-1" {
		t.Errorf("got %+v, want %+v", d.row(), row)
	}
}
