package inventory

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

// maxFoundBytes is how much JSON one device may take in a search result. It bounds the decoder's memory.
const maxFoundBytes = 4 << 20

// Found is a cm-handle as NCMP describes it. A fact that NCMP left out is nil.
type Found struct {
	Handle       string      `json:"cmHandle"`
	AlternateID  *string     `json:"alternateId"`
	ModuleSetTag *string     `json:"moduleSetTag"`
	Properties   *Properties `json:"publicCmHandleProperties"`
	// Plugin is never in NCMP's answers, but is in what `cmrelay device list` prints.
	Plugin *string `json:"plugin"`
	// Private is there only if the search asked for it. It must never be logged or shown.
	Private *Properties `json:"cmHandleProperties"`
	State   struct {
		// Name is ADVISED, READY, LOCKED or DELETING, or empty if NCMP left it out.
		Name       string `json:"cmHandleState"`
		DataSync   bool   `json:"dataSyncEnabled"`
		LastUpdate string `json:"lastUpdateTime"`
	} `json:"state"`
}

// Change has the facts, without any times. Its Check says whether they can be stored.
func (f Found) Change() Change {
	return Change{AlternateID: f.AlternateID, ModuleSetTag: f.ModuleSetTag, Plugin: f.Plugin, Properties: f.Properties, Private: f.Private}
}

// Updated is when NCMP last changed the device's state, in Unix milliseconds by its own clock, or 0.
func (f Found) Updated() int64 { return eventTime(f.State.LastUpdate, time.UnixMilli(0)).UnixMilli() }

// DecodeSearch reads the result of one of NCMP's searches for cm-handles, a JSON array, one device at a time. It stops
// at visit's first error. It returns nil only if the array was whole, and its errors quote no property.
func DecodeSearch(r io.Reader, visit func(Found) error) error {
	limited := &io.LimitedReader{R: r, N: maxFoundBytes}
	decoder := json.NewDecoder(limited)
	fault := func(place string, err error) error {
		if limited.N <= 0 {
			err = fmt.Errorf("a device takes more than %d bytes", maxFoundBytes)
		} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errors.New("it is cut short")
		}
		return fmt.Errorf("the search result, at %s: %w", place, inJSONTerms(err))
	}
	if token, err := decoder.Token(); err != nil {
		return fault("its start", err)
	} else if token != json.Delim('[') {
		return errors.New("the search result is not a JSON array")
	}
	for n := 1; decoder.More(); n++ {
		var found Found
		if err := decoder.Decode(&found); err != nil {
			return fault(fmt.Sprint("device ", n), err)
		}
		if found.Handle == "" {
			return fmt.Errorf("device %d of the search result has no cmHandle", n)
		}
		if err := visit(found); err != nil {
			return err
		}
		limited.N = maxFoundBytes
	}
	if _, err := decoder.Token(); err != nil {
		return fault("its end", err)
	}
	if _, err := decoder.Token(); err == nil {
		return errors.New("the search result goes on after its array")
	} else if !errors.Is(err, io.EOF) {
		return fault("its end", err)
	}
	return nil
}
