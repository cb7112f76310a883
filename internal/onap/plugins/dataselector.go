package plugins

import (
	"encoding/json"
	"slices"
)

// EveryNotification is the dataSelector of a subscription that has none.
const EveryNotification = `{"notificationFilter":"","notificationTypes":[]}`

// maxDataSelectorBytes keeps rows and requests small. Real ones have about a hundred.
const maxDataSelectorBytes = 16 << 10

type dataSelector struct {
	Filter string   `json:"notificationFilter"`
	Types  []string `json:"notificationTypes"`
}

// DataSelectorOf gives what a plugin is told of a job's dataSelector.
func DataSelectorOf(raw []byte) string {
	if len(raw) == 0 || len(raw) > maxDataSelectorBytes {
		return EveryNotification
	}
	return string(raw)
}

// merge gives a dataSelector that takes what either takes. A plugin has only one for a flow, since a request to stop
// doesn't say which.
func merge(a, b string) string {
	if a == b {
		return a
	}
	return union(a, b)
}

func union(a, b string) string {
	var one, other dataSelector
	if json.Unmarshal([]byte(a), &one) != nil || json.Unmarshal([]byte(b), &other) != nil {
		return EveryNotification
	}
	both := dataSelector{Types: []string{}}
	if one.Filter == other.Filter {
		both.Filter = one.Filter
	}
	if len(one.Types) > 0 && len(other.Types) > 0 {
		both.Types = slices.Compact(slices.Sorted(slices.Values(append(one.Types, other.Types...))))
	}
	text, _ := json.Marshal(both) // Strings always encode.
	return DataSelectorOf(text)
}

func covers(wide, narrow string) bool {
	return wide == narrow || union(wide, narrow) == union(wide, wide)
}
