package edit

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// NameKeys gives positional keys the names of their list's, if there are enough of those. It returns the same slice.
func NameKeys(keys []path.Key, names []string) []path.Key {
	if len(keys) > 0 && keys[0].Name == "" && len(keys) <= len(names) {
		for i := range keys {
			keys[i].Name = names[i]
		}
	}
	return keys
}

// Canonical spells the value of a list's key, or of a leaf-list, as it is compared. If list is nil, because the
// schema lacks it, that is as text.
func Canonical(list *schema.Node, key, value string) string {
	if list == nil || schema.IsPlainNumber(value) {
		return value
	}
	if i := slices.Index(list.Keys, key); i >= 0 {
		return list.KeyLeaves[i].Canonical(value)
	}
	return list.Canonical(value)
}

// Encode gives the JSON for a value of a leaf or a leaf-list that a path spells.
func Encode(n *schema.Node, value string) string {
	spelling, isString := n.Encoding(value)
	if !isString {
		return spelling
	}
	quoted, _ := jsontext.AppendQuote(nil, spelling) // What isn't UTF-8 becomes U+FFFD.
	return string(quoted)
}

// SameKey compares a key in a value with the same key in the target. Unless the schema has given both their
// spelling, either may be an identity that lacks its module.
func SameKey(a, b string, list *schema.Node) bool {
	return a == b || list == nil && (hasName(a, b) || hasName(b, a))
}

// KeyLeaf returns the entry's leaf with that name, or None. A leaf that occurs twice with different values is not a
// key. Without a list, a leaf without a module is preferred, because one with a module is then an augmentation.
func KeyLeaf(t *jsontree.Tree, entry jsontree.Node, name string, list *schema.Node) jsontree.Node {
	if t.Kind(entry) != jsontree.Object {
		return jsontree.None
	}
	found, plain, ambiguous := jsontree.None, false, false
	for n := t.First(entry); n != jsontree.None; n = t.Next(n) {
		member := t.Name(n)
		if !strings.HasSuffix(member, name) || path.Annotates(member) {
			continue
		}
		module, local := path.SplitName(member)
		if list != nil && module != "" {
			if list.Child(module, local) != list.Child("", local) {
				continue
			}
			module = ""
		}
		switch {
		case local != name || plain && module != "" || !IsLeaf(t, n) && (list == nil || !IsEmpty(t.Raw(n))):
		case found == jsontree.None || !plain && module == "":
			found, plain, ambiguous = n, module == "", false
		case t.Text(n) != t.Text(found):
			ambiguous = true
		}
	}
	if ambiguous {
		return jsontree.None
	}
	return found
}

// IsLeaf reports whether n is a string, a number or a boolean.
func IsLeaf(t *jsontree.Tree, n jsontree.Node) bool {
	kind := t.Kind(n)
	return kind == jsontree.String || kind == jsontree.Literal
}

// IsEmpty reports whether a JSON value is [null], the one of YANG's type "empty".
func IsEmpty(value string) bool {
	return value[0] == '[' && strings.TrimSpace(value[1:len(value)-1]) == "null"
}

// KeyText is a key leaf's value as a path has it.
func KeyText(t *jsontree.Tree, leaf jsontree.Node) string {
	if t.Nests(leaf) {
		return ""
	}
	return t.Text(leaf)
}

// EntryKeys returns those of the schema's keys that an entry has.
func EntryKeys(t *jsontree.Tree, entry jsontree.Node, list *schema.Node) (keys []path.Key) {
	for _, name := range list.Keys {
		if leaf := KeyLeaf(t, entry, name, list); leaf != jsontree.None {
			keys = append(keys, path.Key{Name: name, Value: KeyText(t, leaf)})
		}
	}
	return keys
}

// HasOtherKeys reports whether an entry in a value is another than the one that a target's keys name.
func HasOtherKeys(t *jsontree.Tree, entry jsontree.Node, keys []path.Key, list *schema.Node) bool {
	var holder string
	for n := t.First(entry); n != jsontree.None && len(keys) == 1 && keys[0].Name == "" && t.Kind(entry) == jsontree.Object; n = t.Next(n) {
		if IsLeaf(t, n) && SameKey(t.Text(n), keys[0].Value, nil) { // Any leaf may be a positional key.
			_, holder = path.SplitName(t.Name(n))
		}
	}
	return Contradicts(keys, holder, func(name, value string) (present, equal bool) {
		leaf := KeyLeaf(t, entry, name, list)
		if leaf == jsontree.None || list != nil && !slices.Contains(list.Keys, name) {
			return false, false
		}
		return true, SameKey(Canonical(list, name, KeyText(t, leaf)), Canonical(list, name, value), list)
	})
}

// Contradicts is HasOtherKeys for an entry in any form. compare tests one of its leaves, and candidate names one that may
// be a positional key.
func Contradicts(keys []path.Key, candidate string, compare func(leaf, value string) (present, equal bool)) bool {
	if len(keys) != 1 || keys[0].Name != "" {
		return slices.ContainsFunc(keys, func(key path.Key) bool {
			present, equal := compare(key.Name, key.Value)
			return present && !equal
		})
	}
	// Only the likeliest guess is sure enough to speak against a positional key. Even that may not be the key.
	holdsKey := func(leaf string) bool { _, equal := compare(leaf, keys[0].Value); return equal }
	present, equal := compare(schema.LikeliestKey, keys[0].Value)
	return present && !equal && schema.GuessKey(holdsKey) == "" && !holdsKey(candidate)
}
