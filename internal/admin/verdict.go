package admin

import (
	"encoding/json"
	"fmt"

	"github.com/cmrelay/cmrelay/internal/device"
)

// Repair is an edit that led from a cached tree to its device's.
type Repair struct {
	Operation, Target string
	Value             json.RawMessage
	OldValue          json.RawMessage `json:"old-value"`
}

// Verdict puts into words what came of verifying a device.
func Verdict(found device.Verified) (verdict string, repairs []Repair) {
	_ = json.Unmarshal(found.Edits, &repairs) // There may be none.
	switch {
	case found.Error != "":
		return "not read: " + found.Error, nil
	case found.Was == device.Unloaded:
		verdict, repairs = "loaded for the first time", nil
	case found.TooLarge:
		verdict = "repaired, with too many differences to list"
	case len(repairs) == 0:
		verdict = "no difference"
	case len(repairs) == 1:
		verdict = "repaired 1 difference"
	default:
		verdict = fmt.Sprintf("repaired %d differences", len(repairs))
	}
	if found.State == device.Stale {
		verdict += ", and it has turned stale again"
	}
	return verdict, repairs
}
