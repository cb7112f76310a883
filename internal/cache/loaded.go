package cache

import (
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// LoadOf says by which load a tree got its data, from the rows read so far. It is 0 if the tree was never loaded, and
// grows with each load once that is whole, with its events on top. A load that was set aside doesn't count.
func (c *Store) LoadOf(cached Tree) (load int64, err error) {
	err = c.View(func(rows tree.Rows) error {
		load = cached.progress(rows).Load
		return nil
	})
	return load, err
}

func (t Tree) progress(rows tree.Rows) treeProgress {
	p, _ := versioned.Unmarshal[treeProgress](rows.Get(t.key())) // A new tree has none.
	// The last release noted no loads. But data that no event has touched can only have come from one.
	if p.Load == 0 && p.Edit == 1 && !p.Unloaded && len(p.Events) == 0 && rows.Get(t.key()+plainRoot+"/") != nil {
		p.Load = p.Input.Offset + 1
	}
	return p
}

// advance notes that an edit of the record at p.Input is done. The first edit of a load is its data.
func (p *treeProgress) advance(record Input, edit, edits int, applied bool) {
	if p.Edit = edit; edit == 1 {
		p.Loading = record.Load && applied
	}
	if edit >= edits && record.Event != nil {
		p.add(*record.Event)
	} else if edit >= edits && p.Loading {
		p.Load, p.Loading = max(p.Input.Offset, p.Load)+1, false // The input may have been made again, with lower offsets.
	}
	p.Unloaded = p.Load == 0 && len(p.Events) == 0
}
