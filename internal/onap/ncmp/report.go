package ncmp

import (
	"fmt"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned"
)

// Report says how the reads of NCMP's inventory went. One is stored after each, for the commands and the next reader.
type Report struct {
	// LastWhole is when the last read ended that had no failure, and Devices is how many it found.
	LastWhole time.Time `json:"lastWholeRead,omitzero"`
	Devices   int       `json:"devices"`
	LastTry   time.Time `json:"lastTry"`
	// Failure is why the last try failed, if it did.
	Failure string `json:"failure,omitempty"`
	// Follows is the end offset of the reports' topic when the last try began. A command asks for a read by writing
	// the last report again, and this tells it which one answers.
	Follows int64 `json:"follows,omitempty"`
}

// Format gives the versions in which it is stored.
func (Report) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }

// After is the report once another read has ended.
func (r Report) After(devices int, err error) Report {
	now := time.Now().UTC().Truncate(time.Second)
	if err != nil {
		r.LastTry, r.Failure = now, fmt.Sprintf("%.1000v", err)
		return r
	}
	return Report{LastWhole: now, Devices: devices, LastTry: now}
}

func (r Report) String() string {
	text := "no whole read yet"
	if !r.LastWhole.IsZero() {
		text = fmt.Sprintf("last whole read at %s, devices: %d", r.LastWhole.Format(time.RFC3339), r.Devices)
	}
	if r.Failure != "" {
		text += fmt.Sprintf("; the read at %s failed: %s", r.LastTry.Format(time.RFC3339), r.Failure)
	}
	return text
}
