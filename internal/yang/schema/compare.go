package schema

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Operand is one side of a comparison.
type Operand struct {
	Text string
	// Bare is set if it was written without quotes, and so may be a number whatever its type is.
	Bare bool
}

// number gives its canonical spelling as a number. JSON may write one with an exponent.
func (o Operand) number() (canonical string, fits bool) {
	if canonical, fits = number(o.Text, true); fits || !o.Bare || !strings.ContainsAny(o.Text, "eE") {
		return canonical, fits
	}
	float, err := strconv.ParseFloat(o.Text, 64)
	if err != nil {
		return "", false
	}
	return number(strconv.FormatFloat(float, 'f', -1, 64), true)
}

// Equal reports whether a value of this leaf or leaf-list is the one that a condition names. Without a node, a number
// on either side makes both numbers, as in XPath 1.0.
func (n *Node) Equal(value, named Operand) bool {
	if value.Text == named.Text {
		return true
	}
	if value.Bare || n == nil && named.Bare || n.takesAsNumber(value.Text) {
		a, aFits := value.number()
		b, bFits := named.number()
		return aFits && bFits && a == b
	}
	if n == nil {
		a, aFits := instant(value.Text)
		b, bFits := instant(named.Text)
		return aFits && bFits && a == b
	}
	return n.Canonical(value.Text) == n.Canonical(named.Text)
}

// takesAsNumber reports whether the first of the node's forms that fits a value is a number's.
func (n *Node) takesAsNumber(value string) bool {
	if n == nil || n.values == nil {
		return false
	}
	forms := n.values.forms
	i := slices.IndexFunc(forms, func(form Form) bool { _, fits := n.spell(form, value); return fits })
	return i >= 0 && (forms[i] == Integer || forms[i] == Decimal)
}

// Order compares two numbers, times or addresses by their value, and other texts by their bytes. It fails for a number
// and anything else, as XPath 1.0 does.
func Order(a, b Operand) (order int, ok bool) {
	aNumber, aFits := a.number()
	bNumber, bFits := b.number()
	if aFits || bFits {
		return compareNumbers(aNumber, bNumber), aFits && bFits
	}
	if bAddress, err := netip.ParseAddr(b.Text); err == nil {
		aAddress, err := netip.ParseAddr(a.Text)
		return aAddress.Compare(bAddress), err == nil && aAddress.Is4() == bAddress.Is4()
	}
	return strings.Compare(sortable(a.Text), sortable(b.Text)), true
}

// sortable spells a time so that an earlier one sorts first, and leaves any other text as it is.
func sortable(text string) string {
	if canonical, fits := instant(text); fits {
		return strings.TrimSuffix(canonical, "Z")
	}
	return text
}
