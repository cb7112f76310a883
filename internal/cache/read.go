package cache

import (
	"errors"
	"fmt"

	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// The errors of a request that is wrong, as opposed to a cache that is broken.
var (
	ErrOff     = errors.New("data sync is off for this cm-handle")
	ErrInvalid = errors.New("not valid")
)

// Query names a cached node.
type Query struct {
	Handle, Path string
	Descendants  bool
}

// Read gives a node in NCMP's shape, from the rows read so far. epoch is the cm-handle's, or 0 while its
// data sync is off. Its own errors are ErrOff, ErrInvalid and tree.ErrNotFound.
func (c *Store) Read(q Query, epoch int64, model schema.Model) (node []byte, err error) {
	steps, err := path.Parse(q.Path, path.ListKeys{}) // The model names positional keys.
	if err != nil {
		return nil, fmt.Errorf("the path is %w: %w", ErrInvalid, err)
	}
	if epoch == 0 {
		return nil, ErrOff
	}
	node, _, err = c.read(Tree{q.Handle, epoch}, steps, q.Descendants, model)
	return node, err
}

// ReadAll gives a whole tree, which may be empty, and its version.
func (c *Store) ReadAll(cached Tree, model schema.Model) ([]byte, Version, error) {
	data, version, err := c.read(cached, nil, true, model)
	if errors.Is(err, tree.ErrNotFound) {
		return []byte("{}"), version, nil
	}
	return data, version, err
}

func (c *Store) read(cached Tree, steps path.Path, descendants bool, model schema.Model) (node []byte, version Version, err error) {
	err = c.View(func(rows tree.Rows) (err error) {
		version = cached.version(rows)
		var files scratch
		files.overflowTo(c.place)
		draft := tree.NewDraft(rows, files.overflow)
		defer draft.Close()
		if node, err = cached.read(draft, steps, descendants, model); files.err != nil {
			return files.err
		} else if err != nil && !errors.Is(err, tree.ErrNotFound) {
			return fmt.Errorf("the path is %w here: %w", ErrInvalid, err)
		}
		return err
	})
	return node, version, err
}
