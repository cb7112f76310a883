package schema

import (
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Form is a kind of value that has several spellings.
type Form string

// The forms.
const (
	Integer  Form = "integer"
	Decimal  Form = "decimal"
	Identity Form = "identity"
	Address  Form = "ip-address" // with or without a zone
	Prefix   Form = "ip-prefix"
	Host     Form = "ip-address-and-prefix" // a prefix whose host bits count
	Hex      Form = "hex"                   // a MAC address, a hex string or a UUID, whose letters may be in either case
	Bits     Form = "bits"
	Time     Form = "date-and-time"
	Domain   Form = "domain-name"
)

// Type says how the values of a key or a leaf-list are compared.
type Type struct {
	// Forms has more than one for a union. The first that fits a value decides, and a value that fits none is text.
	Forms []Form `json:"forms"`
	// Identities lists the values of an identityref, as "module:name".
	Identities []string `json:"identities,omitempty"`
	// Literals lists the values that JSON doesn't write as strings. The cache needs it for a key that only a path spells.
	Literals []Literal `json:"literals,omitempty"`
	// Ranges has, for a union, the numbers that its members take, in their order. Without it they take all.
	Ranges []Range `json:"ranges,omitempty"`
}

type values struct {
	forms    []Form
	literals []Literal
	ranges   []Range
	// identities has every spelling that is clear.
	identities map[string]string
}

func newValues(t Type, modules []Module) *values {
	v := &values{forms: t.Forms, literals: t.Literals, ranges: t.Ranges, identities: map[string]string{}}
	short := map[string][]string{}
	for _, identity := range t.Identities {
		module, name, _ := strings.Cut(identity, ":")
		short[name] = append(short[name], identity)
		if i := slices.IndexFunc(modules, func(m Module) bool { return m.Name == module }); i >= 0 {
			short[modules[i].Prefix+":"+name] = append(short[modules[i].Prefix+":"+name], identity)
		}
	}
	for spelling, meanings := range short {
		if len(meanings) == 1 {
			v.identities[spelling] = meanings[0]
		}
	}
	for _, identity := range t.Identities {
		v.identities[identity] = identity
	}
	return v
}

// Canonical gives the one spelling by which a value of this key leaf or leaf-list is compared. Without a
// node it is text.
func (n *Node) Canonical(value string) string {
	if n == nil || n.values == nil {
		return value
	}
	for _, form := range n.values.forms {
		if canonical, fits := n.spell(form, value); fits {
			return canonical
		}
	}
	return value
}

func (n *Node) spell(form Form, value string) (canonical string, fits bool) {
	switch form {
	case Integer, Decimal:
		canonical, fits = number(value, form == Decimal)
		return canonical, fits && (n.values.ranges == nil || slices.ContainsFunc(n.values.ranges, func(r Range) bool { return r.Form == form && r.has(canonical) }))
	case Time:
		return instant(value)
	case Domain:
		if strings.Trim(value, domainBytes) == "" {
			return strings.ToLower(value), true
		}
	case Identity:
		if canonical, fits = n.values.identities[value]; !fits && !strings.Contains(value, ":") {
			// RFC 7951 lets a name stand alone if its module is the leaf's.
			canonical, fits = n.values.identities[n.Module.Name+":"+value]
		}
		return canonical, fits
	case Address:
		if address, err := netip.ParseAddr(value); err == nil && address.Is6() { // IPv4 has only one spelling.
			return address.String(), true
		}
	case Prefix:
		if prefix, err := netip.ParsePrefix(value); err == nil {
			return prefix.Masked().String(), true
		}
	case Host:
		if prefix, err := netip.ParsePrefix(value); err == nil {
			return prefix.String(), true
		}
	case Hex:
		if isOctets(value) || isUUID(value) {
			return strings.ToLower(value), true
		}
	case Bits:
		// A bit's name can't start as a number does, and a union may go on to one.
		if strings.IndexAny(value, "+-0123456789") != 0 {
			return strings.Join(slices.Sorted(strings.FieldsSeq(value)), " "), true
		}
	}
	return "", false
}

const (
	digitBytes  = "0123456789"
	domainBytes = digitBytes + "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ._-"
)

// instant spells a date and time in UTC, without zeros at the end. The seconds stay text, because package time knows
// no leap second, and only nine digits.
func instant(value string) (canonical string, fits bool) {
	const minutes = "2006-01-02T15:04"
	if len(value) < len(minutes+":05Z") || value[len(minutes)] != ':' {
		return "", false
	}
	rest := value[len(minutes)+1:]
	zone := strings.TrimLeft(rest, digitBytes+".")
	seconds := rest[:len(rest)-len(zone)]
	if whole, fraction, hasPoint := strings.Cut(seconds, "."); len(whole) != 2 || hasPoint && !allDigits(fraction) {
		return "", false
	} else if hasPoint {
		seconds = strings.TrimSuffix(strings.TrimRight(seconds, "0"), ".")
	}
	if zone == "Z" && len(seconds)+len(zone) == len(rest) {
		return value, true
	}
	at, err := time.Parse(minutes+"Z07:00", value[:len(minutes)]+zone)
	return at.UTC().Format(minutes) + ":" + seconds + "Z", err == nil
}

// number drops a plus sign and the zeros that change nothing. It allocates only for a negative number.
func number(value string, decimal bool) (canonical string, fits bool) {
	digits, negative := strings.CutPrefix(value, "-")
	if !negative {
		digits = strings.TrimPrefix(digits, "+")
	}
	whole, fraction, hasPoint := strings.Cut(digits, ".")
	if !allDigits(whole) || hasPoint && (!decimal || !allDigits(fraction)) {
		return "", false
	}
	if hasPoint {
		digits = strings.TrimSuffix(strings.TrimRight(digits, "0"), ".")
	}
	digits = digits[min(len(whole)-1, len(whole)-len(strings.TrimLeft(whole, "0"))):]
	if negative && digits != "0" {
		return "-" + digits, true
	}
	return digits, true
}

// IsPlainNumber reports whether a value is digits with no leading zero, which no type spells otherwise.
func IsPlainNumber(value string) bool {
	return allDigits(value) && (len(value) == 1 || value[0] != '0')
}

func allDigits(text string) bool {
	for i := range len(text) {
		if text[i] < '0' || text[i] > '9' {
			return false
		}
	}
	return text != ""
}

// isOctets wants pairs of digits with separators, so that a union's names and addresses are not taken for them.
func isOctets(value string) bool {
	return len(value)%3 == 2 && isHex(value, func(i int) bool { return i%3 == 2 })
}

func isUUID(value string) bool {
	return len(value) == 36 && isHex(value, func(i int) bool { return i == 8 || i == 13 || i == 18 || i == 23 })
}

func isHex(value string, separatorAt func(i int) bool) bool {
	for i := range len(value) {
		allowed := "0123456789abcdefABCDEF"
		if separatorAt(i) {
			allowed = ":-"
		}
		if strings.IndexByte(allowed, value[i]) < 0 {
			return false
		}
	}
	return true
}
