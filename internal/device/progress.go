package device

import (
	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka/follow"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// progress is a tree's own row. It makes edits apply once, and says whether the tree can be trusted.
type progress struct {
	// Input and Edit name the last edit that was applied, for when the input is read again.
	Input follow.Position `json:"input"`
	Edit  int             `json:"edit"`
	// Events has the last from each source partition, for when the forwarder repeats them.
	Events stream.Origins `json:"events,omitempty"`
	// Load numbers the last load. It is 0 if there was none.
	Load int64 `json:"load,omitempty"`
	// Loading is set between the edits of a load whose data was good. Only an earlier release stored that state.
	Loading bool `json:"loading,omitempty"`
	// Unloaded tells a tree with neither a load nor a whole event from one that the first release loaded.
	Unloaded bool `json:"unloaded,omitempty"`

	// Basis is that of the last load, and Stale the first reason since then to doubt this tree alone.
	Basis Basis `json:"basis,omitzero"`
	Stale *mark `json:"stale,omitempty"`
	// Guessed is set if that load, or an edit since, has guessed for want of a schema.
	Guessed bool `json:"guessed,omitempty"`
	// Changed is when the tree last changed.
	Changed int64 `json:"changed,omitempty"`
	// Failure is why the last load failed, and Verify has the requests that wait for the next.
	Failure string   `json:"failure,omitempty"`
	Verify  []string `json:"verify,omitempty"`
}

// Format gives the versions in which it is stored.
func (progress) Format() versioned.Format { return versioned.Format{Version: 1, Latest: 1} }

func (t Tree) progress(rows tree.Rows) progress {
	p, _ := versioned.Unmarshal[progress](rows.Get(t.key())) // A new tree has none.
	// The first release noted no loads. But data that no event has touched can only have come from one.
	if p.Load == 0 && p.Edit == 1 && !p.Unloaded && len(p.Events) == 0 && rows.Get(t.key()+plainRoot+"/") != nil {
		p.Load = p.Input.Offset + 1
	}
	return p
}
