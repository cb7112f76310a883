package modules

import (
	"slices"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// values is what a type says about the spellings of its values.
type values struct {
	forms        []schema.Form
	literals     []schema.Literal
	identityrefs []*statement
	ranges       []schema.Range
	isUnion      bool
	// closed is set once a member takes any string, because a union's later members are then never reached.
	closed bool
	// flaw is why the rest is incomplete. It matters only for keys and leaf-lists.
	flaw error
	// hops is the length of the longest chain of leafrefs.
	hops int
}

func (v *values) add(form schema.Form) {
	if !v.closed && !slices.Contains(v.forms, form) {
		v.forms = append(v.forms, form)
	}
}

func (v *values) addLiteral(literal schema.Literal) {
	if !v.closed && !slices.Contains(v.literals, literal) {
		v.literals = append(v.literals, literal)
	}
}

func (v *values) addRanges(ranges []schema.Range) {
	if !v.closed {
		v.ranges = append(v.ranges, ranges...)
	}
}

func (v *values) addIdentityref(typ *statement) {
	if v.add(schema.Identity); !v.closed && !slices.Contains(v.identityrefs, typ) {
		v.identityrefs = append(v.identityrefs, typ)
	}
}

func (v *values) addFlaw(err error) {
	if !v.closed && v.flaw == nil {
		v.flaw = err
	}
}

func isBuiltIn(name string) bool {
	switch name {
	case "binary", "bits", "boolean", "decimal64", "empty", "enumeration", "identityref", "instance-identifier", "leafref",
		"int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "string", "union":
		return true
	}
	return false
}

// wellKnown gives the form of a typedef whose equal spellings only its description states.
func wellKnown(typedef *statement) (form schema.Form, known bool) {
	switch typedef.file.module.Name + ":" + typedef.argument {
	case "ietf-inet-types:ip-address", "ietf-inet-types:ip-address-no-zone", "ietf-inet-types:ipv6-address",
		"ietf-inet-types:ipv6-address-no-zone", "openconfig-inet-types:ipv6-address", "openconfig-inet-types:ipv6-address-zoned":
		return schema.Address, true
	case "ietf-inet-types:ip-prefix", "ietf-inet-types:ipv4-prefix", "ietf-inet-types:ipv6-prefix":
		return schema.Prefix, true
	case "ietf-inet-types:ipv6-address-and-prefix", "openconfig-inet-types:ipv6-prefix":
		// OpenConfig doesn't say that host bits are zero, so dropping them might fuse two entries.
		return schema.Host, true
	case "ietf-yang-types:mac-address", "ietf-yang-types:phys-address", "ietf-yang-types:hex-string", "ietf-yang-types:uuid",
		"openconfig-yang-types:mac-address", "ieee802-types:mac-address":
		return schema.Hex, true
	case "ietf-yang-types:date-and-time", "openconfig-yang-types:date-and-time":
		return schema.Time, true
	case "ietf-inet-types:domain-name", "openconfig-inet-types:domain-name":
		return schema.Domain, true
	}
	return "", false
}

// typer follows leaves' types through typedefs, unions and leafrefs.
type typer struct {
	*tree
	// targets has the values of the leaves that leafrefs have led to.
	targets map[*node]*values
	trail   []*node
	depth   int
}

// typeWalk is the way through one leaf's type.
type typeWalk struct {
	*typer
	values
	leaf *node
	// seen keeps unions of unions from taking exponential time.
	seen map[typedefUse]bool
}

type typedefUse struct {
	typedef *statement
	restrictions
}

// restrictions are those of the types that were derived from the one at hand.
type restrictions struct {
	patterned bool
	ranges    *rangeChain
}

func (t *typer) valuesOf(leaf *node) (*values, error) {
	if leaf.typ == nil {
		return nil, leaf.definition.errorf("%s has no type", leaf.definition)
	}
	t.trail = append(t.trail, leaf)
	w := &typeWalk{typer: t, leaf: leaf, seen: map[typedefUse]bool{}}
	err := w.follow(leaf.typ, restrictions{})
	t.trail = t.trail[:len(t.trail)-1]
	found := w.values
	return &found, err
}

// follow adds a type.
func (w *typeWalk) follow(typ *statement, derived restrictions) error {
	if err := w.spend(1+len(typ.children)+len(w.identityrefs), typ); err != nil {
		return err
	}
	defer func() { w.depth-- }()
	if w.depth++; w.depth > maxTypeDepth {
		return typ.errorf("typedefs, unions and leafrefs are nested deeper than the limit of %d", maxTypeDepth)
	}
	derived.patterned = derived.patterned || typ.first("pattern") != nil
	if s := typ.first("range"); s != nil {
		derived.ranges = &rangeChain{s, derived.ranges}
	}
	if whole, isNumber := rangeOf(typ.argument); isNumber {
		return w.addNumbers(whole, derived.ranges)
	}
	switch typ.argument {
	case "boolean":
		w.addLiteral(schema.Boolean)
	case "empty":
		w.addLiteral(schema.Empty)
	case "bits":
		w.add(schema.Bits)
	case "identityref":
		w.addIdentityref(typ)
	case "string":
		w.closed = w.closed || !derived.patterned
	case "leafref":
		return w.followLeafref(typ)
	case "union":
		w.isUnion = true
		for member := range typ.all("type") {
			if err := w.follow(member, restrictions{}); err != nil {
				return err
			}
		}
	default:
		if !isBuiltIn(typ.argument) {
			return w.followTypedef(typ, derived)
		}
	}
	return nil
}

func (w *typeWalk) followTypedef(typ *statement, derived restrictions) error {
	typedef, err := typ.definition()
	if err != nil || w.seen[typedefUse{typedef, derived}] {
		return err
	}
	w.seen[typedefUse{typedef, derived}] = true
	if form, known := wellKnown(typedef); known {
		w.add(form)
		return nil
	}
	base := typedef.first("type")
	if base == nil {
		return typedef.errorf("%s has no type", typedef)
	}
	if err := w.spend(len(typedef.children), typ); err != nil {
		return err
	}
	return w.follow(base, derived)
}

func (w *typeWalk) followLeafref(typ *statement) (err error) {
	path := typ.first("path")
	if path == nil {
		w.addFlaw(typ.errorf("the leafref has no path"))
		return nil
	}
	if strings.HasPrefix(path.argument, "deref(") { // Some vendors extend YANG with it. Text is the safe way to compare.
		w.closed = true
		return nil
	}
	if err := w.spend(len(path.argument)/16, path); err != nil {
		return err
	}
	target := w.leafrefTarget(w.leaf, path)
	if target == nil {
		w.addFlaw(path.errorf("the leafref's %s leads to no leaf from %s at %s", path, w.leaf.definition, w.leaf.definition.place()))
		return nil
	}
	if slices.Contains(w.trail, target) {
		return path.errorf("the leafref's %s closes a cycle through %s", path, target.definition)
	}
	if w.targets[target] == nil && len(w.trail) <= maxDepth {
		if w.targets[target], err = w.valuesOf(target); err != nil {
			return err
		}
	}
	theirs := w.targets[target]
	if theirs == nil || theirs.hops >= maxDepth {
		return path.errorf("the chain of leafrefs is longer than the limit of %d", maxDepth)
	}
	for _, form := range theirs.forms {
		w.add(form)
	}
	for _, literal := range theirs.literals {
		w.addLiteral(literal)
	}
	for _, identityref := range theirs.identityrefs {
		w.addIdentityref(identityref)
	}
	w.addRanges(theirs.ranges)
	w.addFlaw(theirs.flaw)
	w.isUnion = w.isUnion || theirs.isUnion
	w.closed, w.hops = w.closed || theirs.closed, max(w.hops, theirs.hops+1)
	return w.spend(len(theirs.identityrefs)*len(w.identityrefs)+len(theirs.ranges), path)
}
