package tree

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/slab"
)

// A row is JSON in the envelope of package versioned. Each edit reads a dozen rows, so they are read and written
// without reflection, and a node's strings share the row's bytes.

var errNoNode = errors.New("it is no node")

const (
	// A decoder keeps up to keptRows rows of at most smallRow bytes. Most rows on the way to a leaf are that small,
	// and many devices have the same: lists, and entries with only a key.
	keptRows, smallRow = 2048, 128
)

// decoder has the memory for reading rows.
type decoder struct {
	parsed jsontree.Tree
	// small has nodes by the text of their rows, so it can never be out of date.
	small map[string]*node
}

var decoders = sync.Pool{New: func() any { return &decoder{parsed: jsontree.Tree{Cached: true}, small: map[string]*node{}} }}

// Format gives the versions in which it is stored. Only a schema leads to version 2, which the first release would
// misread: it knows one root, and neither canonical keys nor links.
func (n *node) Format() versioned.Format {
	if n != nil && (n.Schema != "" || n.Exact || n.Prev != "" || n.Next != "") {
		return versioned.Format{Version: 2, Latest: 2}
	}
	return versioned.Format{Version: 1, Latest: 2}
}

// CheckRow looks only at the version of a stored node.
func CheckRow(value []byte) error { return versioned.CheckAs[*node](value) }

// decodeRow reads a stored node into an empty one. The row must never change afterwards.
func decodeRow(n *node, row []byte, room *slab.Slab[leaf]) error {
	d := decoders.Get().(*decoder)
	defer decoders.Put(d)
	if len(row) > smallRow {
		return d.decode(n, row, room)
	}
	known := d.small[string(row)]
	if known == nil {
		known = new(node)
		if err := d.decode(known, row, new(slab.Slab[leaf])); err != nil {
			return err
		}
		if len(d.small) == keptRows {
			clear(d.small)
		}
		d.small[jsontree.View(row)] = known
	}
	*n = *known // The names of keys are only ever replaced or appended to.
	n.Leaves, n.Keys, n.KeySchemes = room.Take(len(known.Leaves)), slices.Clip(n.Keys), slices.Clip(n.KeySchemes)
	copy(n.Leaves, known.Leaves)
	return nil
}

func (d *decoder) decode(n *node, row []byte, room *slab.Slab[leaf]) error {
	if err := CheckRow(row); err != nil {
		return err
	}
	if err := d.parsed.Parse(jsontree.View(row)); err != nil {
		return err
	}
	data := value{&d.parsed, d.parsed.Next(d.parsed.First(jsontree.Root))}
	if data.node == jsontree.None || !data.is(jsontree.Object) {
		return errNoNode
	}
	escaped := bytes.IndexByte(row, '\\') >= 0
	for field := range data.children() {
		if !n.set(field, escaped, room) {
			return errNoNode
		}
	}
	return nil
}

// set takes one member of a row, and reports whether that is of the right kind. A string with escapes is decoded
// into the parser's memory, and so must be copied.
func (n *node) set(field value, escaped bool, room *slab.Slab[leaf]) bool {
	own := func(text string) string {
		if escaped {
			return strings.Clone(text)
		}
		return text
	}
	text := func(to *string) bool {
		*to = own(field.Text(field.node))
		return field.is(jsontree.String)
	}
	texts := func(to *[]string) bool {
		for element := range field.children() {
			*to = append(*to, own(element.Text(element.node)))
		}
		return field.is(jsontree.Array)
	}
	flag := func(to *bool) bool {
		*to = field.Raw(field.node) == "true"
		return field.is(jsontree.Literal)
	}
	switch field.Name(field.node) {
	case "schema":
		return text(&n.Schema)
	case "module":
		return text(&n.Module)
	case "leaves":
		if !field.is(jsontree.Object) {
			return false
		}
		count := 0
		for range field.children() {
			count++
		}
		n.Leaves = room.Take(count)[:0]
		for one := range field.children() {
			n.Leaves.add(own(one.Name(one.node)), one.Raw(one.node))
		}
	case "list":
		return flag(&n.List)
	case "exact":
		return flag(&n.Exact)
	case "keys":
		return texts(&n.Keys)
	case "namedBy":
		return texts(&n.KeySchemes)
	case "key":
		n.Key = new(string)
		return text(n.Key)
	case "serial":
		var err error
		n.Serial, err = strconv.Atoi(field.Raw(field.node))
		return err == nil
	case "ordered":
		return flag(&n.Ordered)
	case "prev":
		return text(&n.Prev)
	case "next":
		return text(&n.Next)
	}
	return true
}

// rowText is a row that is being written. It leaves out empty members.
type rowText []byte

func (r rowText) member(name string) rowText {
	return append(append(append(appendComma(r), '"'), name...), `":`...)
}

func (r rowText) text(name, text string) rowText {
	if text == "" {
		return r
	}
	return appendString(r.member(name), text)
}

func (r rowText) texts(name string, texts []string) rowText {
	if len(texts) == 0 {
		return r
	}
	r = append(r.member(name), '[')
	for _, text := range texts {
		r = appendString(appendComma(r), text)
	}
	return append(r, ']')
}

func (r rowText) flag(name string, set bool) rowText {
	if !set {
		return r
	}
	return append(r.member(name), "true"...)
}

// leaves writes an annotation after its leaf and without a module, which the first release would take for the leaf's.
func (r rowText) leaves(all leaves) rowText {
	if len(all) == 0 {
		return r
	}
	r = append(r.member("leaves"), '{')
	for _, one := range all {
		if r = appendCompact(appendName(r, one.module, one.name), one.value); one.annotation != "" {
			r = appendCompact(appendName(r, "", "@"+one.name), one.annotation)
		}
	}
	return append(r, '}')
}

// appendCompact leaves out a value's white space.
func appendCompact(out []byte, value string) []byte {
	if nests(value) && strings.ContainsAny(value, " \t\r\n") {
		if compact := bytes.NewBuffer(out); json.Compact(compact, []byte(value)) == nil {
			return compact.Bytes()
		}
	}
	return append(out, value...)
}

// encodeRow writes what decodeRow reads.
func encodeRow(n *node) []byte {
	const envelopeBytes, bytesPerLeaf = 72, 4
	r := make(rowText, 0, envelopeBytes+n.Leaves.size()+bytesPerLeaf*len(n.Leaves))
	r = append(strconv.AppendInt(append(r, `{"format":`...), int64(n.Format().Version), 10), `,"data":{`...)
	r = r.text("schema", n.Schema).text("module", n.Module).leaves(n.Leaves)
	r = r.flag("list", n.List).flag("exact", n.Exact).texts("keys", n.Keys).texts("namedBy", n.KeySchemes)
	if n.Key != nil {
		r = appendString(r.member("key"), *n.Key)
	}
	if n.Serial != 0 {
		r = strconv.AppendInt(r.member("serial"), int64(n.Serial), 10)
	}
	return append(r.flag("ordered", n.Ordered).text("prev", n.Prev).text("next", n.Next), "}}"...)
}
