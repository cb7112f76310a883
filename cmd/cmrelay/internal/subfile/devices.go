package subfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/settings/textfile"
	"github.com/cmrelay/cmrelay/internal/yang/fdn"
)

// maxDevicesBytes has room for NCMP's search result of 500,000 devices.
const maxDevicesBytes = 512 << 20

// The headings that are no properties.
const (
	handleHeading      = "cm-handle"
	alternateIDHeading = "alternate-id"
	tagHeading         = "module-set-tag"
	pluginHeading      = "plugin"
)

// headings has each of them, and how else people spell it, in lower-case letters.
var headings = map[string]string{
	"cmhandle": handleHeading, "cmhandleid": handleHeading, "cmhandles": handleHeading,
	"alternateid": alternateIDHeading, "modulesettag": tagHeading, "plugin": pluginHeading, "dmiplugin": pluginHeading,
}

var (
	betweenWords = regexp.MustCompile(`[\pZ\s_:-]`)
	startsAsJSON = regexp.MustCompile(`^\s*[\[{]`)
)

// Devices reads NCMP's search result, or a table with a column headed cm-handle, as changes by cm-handle id. They have
// no times yet, and have passed their Check.
func Devices(path string) (map[string]inventory.Change, error) {
	text, err := textfile.Read(path, maxDevicesBytes)
	if err != nil {
		return nil, err
	}
	all := devices{changes: map[string]inventory.Change{}, byAlternateID: map[string]string{}}
	if startsAsJSON.Match(text) {
		err = inventory.DecodeSearch(bytes.NewReader(text), func(found inventory.Found) error { return all.add(found.Handle, found.Change()) })
	} else {
		err = all.readTable(withPlainLineEnds(string(text)))
	}
	if err == nil && len(all.changes) == 0 {
		err = errors.New("there is no device in it")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return all.changes, nil
}

type devices struct {
	changes       map[string]inventory.Change
	byAlternateID map[string]string
}

func (d devices) add(handle string, change inventory.Change) error {
	if err := change.Check(handle); err != nil {
		return err
	}
	if earlier, found := d.changes[handle]; found && (inventory.Device{}).Apply(stamped(earlier)) != (inventory.Device{}).Apply(stamped(change)) {
		return fmt.Errorf("the cm-handle %.80q is there twice, with other values", handle)
	}
	d.changes[handle] = change
	if change.AlternateID == nil || *change.AlternateID == "" {
		return nil
	}
	id := *change.AlternateID
	if steps := fdn.Parse(id); steps != nil {
		id = steps.String()
	}
	if other, found := d.byAlternateID[id]; found && other != handle {
		return fmt.Errorf("%.80q and %.80q both have the alternate id %.200q", other, handle, *change.AlternateID)
	}
	d.byAlternateID[id] = handle
	return nil
}

func stamped(change inventory.Change) inventory.Change {
	change.Written = 1
	return change
}

func (d devices) readTable(text string) error {
	text = excelHint.ReplaceAllString(text, "\n")
	head, separator, err := findHeadings(text)
	if err != nil {
		return err
	}
	// A quote that is never closed would take in the rows after it.
	wellQuoted := sync.OnceValue(func() bool { _, err := newReader(text, separator).ReadAll(); return err == nil })
	for r := range readRows(text, separator) {
		// Exports that were joined repeat the headings.
		if r.line <= head.line || strings.HasPrefix(r.cells[0], "#") || slices.Equal(r.cells, head.cells) {
			continue
		}
		if slices.ContainsFunc(r.cells, func(cell string) bool { return strings.Contains(cell, "\n") }) && !wellQuoted() {
			return fmt.Errorf("line %d has a quote that is not closed", r.line)
		}
		if err := d.addRow(head.names, r.cells); err != nil {
			return fmt.Errorf("line %d: %w", r.line, err)
		}
	}
	return nil
}

type headingRow struct {
	row
	// names has the cells, with each of our headings in its one spelling.
	names []string
}

// findHeadings tries each separator, because a title above the headings may hold another.
func findHeadings(text string) (head headingRow, separator rune, err error) {
	for _, tried := range separators {
		n := 0
		for r := range readRows(text, tried) {
			names := slices.Clone(r.cells)
			for i, cell := range names {
				if name, ours := headings[strings.ToLower(betweenWords.ReplaceAllString(cell, ""))]; ours {
					names[i] = name
				}
			}
			if slices.Contains(names, handleHeading) && len(names) > len(head.names) {
				head, separator = headingRow{r, names}, tried
			}
			if n++; n == titleRows || slices.Contains(names, handleHeading) {
				break
			}
		}
	}
	if head.names == nil {
		return head, 0, errors.New("no column is headed cm-handle: give a table with that heading, or NCMP's search result in JSON")
	}
	for i, name := range head.names {
		if name != "" && slices.Contains(head.names[:i], name) {
			return head, 0, fmt.Errorf("line %d has the heading %.80q twice", head.line, name)
		}
	}
	return head, separator, nil
}

// addRow sets what the table has columns for. An empty cell takes a value away.
func (d devices) addRow(names, cells []string) error {
	for i, cell := range cells {
		if cell != "" && (i >= len(names) || names[i] == "") {
			return fmt.Errorf("%.80q is in a column without a heading: head it, or put quotes around a value that has the separator in it", cell)
		}
	}
	var handle string
	var change inventory.Change
	set, unset := map[string]string{}, map[string]string{}
	for i, name := range names {
		var cell string
		if i < len(cells) {
			cell = cells[i]
		}
		switch {
		case name == handleHeading:
			handle = cell
		case name == alternateIDHeading:
			change.AlternateID = &cell
		case name == tagHeading:
			change.ModuleSetTag = &cell
		case name == pluginHeading:
			change.Plugin = &cell
		case cell != "":
			set[name] = cell
		case name != "":
			unset[name] = ""
		}
	}
	if UnlikelyTarget(handle) {
		return fmt.Errorf("%.80q doesn't look like one cm-handle id: start the line with # to skip it, or give the device in JSON", handle)
	}
	if len(set)+len(unset) > 0 {
		change.Properties, change.Replaced = new(inventory.NewProperties(set)), new(inventory.NewProperties(unset))
	}
	return d.add(handle, change)
}
