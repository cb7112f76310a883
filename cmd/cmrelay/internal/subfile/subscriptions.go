// Package subfile reads subscriptions, targets and devices from the files that people write.
package subfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cmrelay/cmrelay/codecs/request"
	"github.com/cmrelay/cmrelay/internal/settings/textfile"
	"github.com/cmrelay/cmrelay/internal/subscription"
)

const (
	maxFileBytes = 32 << 20
	maxDepth     = 32
	// maxItems bounds what takes hundreds of bytes for each item: YAML, and the rows of a file of targets.
	maxItems = 750_000
)

// Load reads subscriptions from a YAML or JSON file, or from standard input if the path is "-". Each is the body of a
// create request. Several may be given as a list, as a list under "subscriptions", or as consecutive documents. A
// subscription that a replica would refuse is an error.
func Load(path string) ([]subscription.Request, error) {
	text, err := textfile.Read(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	requests, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return requests, nil
}

func parse(text []byte) ([]subscription.Request, error) {
	documents, err := documentsOf(text)
	if err != nil {
		return nil, err
	}
	var requests []subscription.Request
	seen := map[string]bool{}
	for _, document := range documents {
		for _, body := range bodies(document) {
			r, err := request.DecodeBody(body)
			switch {
			case err != nil:
				return nil, fmt.Errorf("subscription %d: %w", len(requests)+1, err)
			case r.Refusal != nil:
				return nil, fmt.Errorf("subscription %.80q: %s: %s", r.ID, r.Refusal.Reason, r.Refusal.Detail)
			case seen[r.ID]:
				return nil, fmt.Errorf("the id %q is there twice", r.ID)
			}
			requests, seen[r.ID] = append(requests, r), true
		}
	}
	if len(requests) == 0 {
		return nil, errors.New("there is no subscription in it")
	}
	return requests, nil
}

func bodies(document json.RawMessage) []json.RawMessage {
	var members map[string]json.RawMessage
	if json.Unmarshal(document, &members) == nil && len(members) == 1 && members["subscriptions"] != nil {
		document = members["subscriptions"]
	}
	var list []json.RawMessage
	if json.Unmarshal(document, &list) == nil { // also for an empty document
		return list
	}
	return []json.RawMessage{document}
}

// documentsOf tries JSON first, because the YAML parser refuses some of its escapes.
func documentsOf(text []byte) ([]json.RawMessage, error) {
	documents, jsonErr := jsonDocuments(text)
	if jsonErr == nil {
		return documents, nil
	}
	documents, err := yamlDocuments(text)
	if syntax, ok := errors.AsType[*json.SyntaxError](jsonErr); ok && err != nil && bytes.IndexAny(bytes.TrimSpace(text), "{[") == 0 {
		line := 1 + bytes.Count(text[:min(int(syntax.Offset), len(text))], []byte("\n"))
		return nil, fmt.Errorf("line %d is not valid JSON: %w", line, syntax)
	}
	return documents, err
}

func jsonDocuments(text []byte) (documents []json.RawMessage, err error) {
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var document json.RawMessage
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

func yamlDocuments(text []byte) (documents []json.RawMessage, err error) {
	if err := checkYAMLSize(text); err != nil {
		return nil, err
	}
	room := maxFileBytes
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			if strings.Contains(err.Error(), "alphabetic or numeric") {
				return nil, fmt.Errorf(`%w: in YAML, put quotes around text that starts with *, as in "*"`, err)
			}
			return nil, err
		}
		document, err := appendJSON(nil, root.Content[0], room, 0)
		if err != nil {
			return nil, err
		}
		documents, room = append(documents, document), room-len(document)
	}
}

// checkYAMLSize counts what parts values from each other.
func checkYAMLSize(text []byte) error {
	if max(bytes.Count(text, []byte("\n")), bytes.Count(text, []byte("\r")))+bytes.Count(text, []byte(",")) > maxItems {
		return fmt.Errorf("it is past the limit of %d lines and commas: split it", maxItems)
	}
	return nil
}

func isSwitch(member string) bool {
	return member == "syncOnStart" || member == "oldValues" || member == "notices"
}

// appendJSON keeps every scalar but a switch as the text that was written, because 007, 1e3 and no are all cm-handle ids.
func appendJSON(out []byte, node *yaml.Node, room, depth int) (_ []byte, err error) {
	switch {
	case len(out) > room || depth > maxDepth:
		return nil, fmt.Errorf("line %d: with its aliases followed, the file is past %d bytes or %d levels", node.Line, maxFileBytes, maxDepth)
	case node.Kind == yaml.AliasNode:
		return appendJSON(out, node.Alias, room, depth+1)
	case node.ShortTag() == "!!null":
		return append(out, "null"...), nil
	case node.Kind == yaml.ScalarNode:
		text, err := json.Marshal(node.Value)
		return append(out, text...), err
	}
	brackets, separators := "[]", ",,"
	if node.Kind == yaml.MappingNode {
		brackets, separators = "{}", ",:"
	}
	out = append(out, brackets[0])
	for i, child := range node.Content {
		if i > 0 {
			out = append(out, separators[i%2])
		}
		var on bool
		if node.Kind == yaml.MappingNode && i%2 == 1 && isSwitch(node.Content[i-1].Value) && child.Decode(&on) == nil {
			out = strconv.AppendBool(out, on)
		} else if out, err = appendJSON(out, child, room, depth+1); err != nil {
			return nil, err
		}
	}
	return append(out, brackets[1]), nil
}
