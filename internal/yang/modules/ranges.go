package modules

import (
	"math"
	"strconv"
	"strings"

	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// rangeChain has the range statements of a type and of those that were derived from it, in that order.
type rangeChain struct {
	*statement
	derived *rangeChain
}

// rangeOf gives the numbers that a built-in type takes, if it takes any.
func rangeOf(typ string) (whole schema.Range, isNumber bool) {
	form, bits := schema.Integer, 64
	switch typ {
	case "int8", "uint8":
		bits = 8
	case "int16", "uint16":
		bits = 16
	case "int32", "uint32":
		bits = 32
	case "int64", "uint64":
	case "decimal64":
		form = schema.Decimal
	default:
		return whole, false
	}
	whole = schema.Range{Form: form, Min: "0", Max: strconv.FormatUint(math.MaxUint64>>(64-bits), 10), Quoted: bits == 64}
	if typ[0] != 'u' {
		whole.Min, whole.Max = strconv.FormatInt(math.MinInt64>>(64-bits), 10), strconv.FormatInt(math.MaxInt64>>(64-bits), 10)
	}
	return whole, true
}

// addNumbers adds what some range statements leave of a built-in type.
func (w *typeWalk) addNumbers(whole schema.Range, chain *rangeChain) error {
	if w.add(whole.Form); !whole.Quoted {
		w.addLiteral(schema.Number)
	}
	ranges := []schema.Range{whole}
	for ; chain != nil && len(ranges) > 0; chain = chain.derived {
		if err := w.spend(len(ranges)*len(chain.argument)/4, chain.statement); err != nil {
			return err
		}
		ranges = restrict(ranges, chain.argument)
	}
	w.addRanges(ranges)
	return nil
}

// restrict applies a range statement's argument, such as "min..5 | 9", to ranges that are in ascending order.
func restrict(ranges []schema.Range, argument string) (left []schema.Range) {
	bound := func(written string) string {
		switch written = strings.TrimSpace(written); written {
		case "min":
			return ranges[0].Min
		case "max":
			return ranges[len(ranges)-1].Max
		}
		return written
	}
	for part := range strings.SplitSeq(argument, "|") {
		least, most, isSpan := strings.Cut(part, "..")
		if !isSpan {
			most = least
		}
		for _, r := range ranges {
			if r, some := r.Within(bound(least), bound(most)); some {
				left = append(left, r)
			}
		}
	}
	return left
}
