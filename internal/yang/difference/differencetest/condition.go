package differencetest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// Condition is a random condition with its meaning, which is worked out on decoded JSON and by none of the product's code.
type Condition struct {
	// Text has the square brackets. It never reads as keys.
	Text  string
	Holds func(object map[string]any) bool
	// Leaves has the paths that it tests.
	Leaves []string
}

type expression struct {
	text  string
	holds func(object map[string]any) bool
}

// Tested is a leaf that a condition may test, and some values to compare it with. Its path is as in "radio/power".
type Tested struct {
	Path   string
	Values []any
}

// RandomCondition makes a condition on some leaves.
func RandomCondition(r *rand.Rand, leaves []Tested) Condition {
	var tested []string
	c := randomExpression(r, r.IntN(3), func() expression {
		leaf := leaves[r.IntN(len(leaves))]
		tested = append(tested, leaf.Path)
		return randomTest(r, leaf)
	})
	if !strings.ContainsAny(c.text, "(<>!") {
		c.text = "(" + c.text + ")"
	}
	return Condition{"[" + c.text + "]", c.holds, tested}
}

func randomExpression(r *rand.Rand, depth int, test func() expression) expression {
	if depth == 0 {
		return test()
	}
	a, kind := randomExpression(r, depth-1, test), r.IntN(4)
	if kind == 0 {
		return expression{"not(" + a.text + ")", func(o map[string]any) bool { return !a.holds(o) }}
	}
	b := randomExpression(r, r.IntN(depth), test)
	switch kind {
	case 1:
		return expression{"(" + a.text + ") and (" + b.text + ")", func(o map[string]any) bool { return a.holds(o) && b.holds(o) }}
	case 2:
		return expression{a.text + " or " + b.text, func(o map[string]any) bool { return a.holds(o) || b.holds(o) }}
	}
	c := test()
	return expression{a.text + " or " + c.text + " and (" + b.text + ")", func(o map[string]any) bool { return a.holds(o) || c.holds(o) && b.holds(o) }}
}

func randomTest(r *rand.Rand, leaf Tested) expression {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	steps, value := strings.Split(leaf.Path, "/"), leaf.Values[r.IntN(len(leaf.Values))]
	last := len(steps) - 1
	written := strings.Join(append(slices.Clone(steps[:last]), pick("", "@")+steps[last]), pick("/", "/", " / "))
	named := fmt.Sprint(value)
	literal := "'" + named + "'"
	if _, isText := value.(string); !isText && isNumber(named) {
		literal = pick(named, named, named+".0", literal)
	}
	on := func(passes func(value any) bool) func(map[string]any) bool {
		return func(o map[string]any) bool { return slices.ContainsFunc(valuesAt(o, steps), passes) }
	}
	onText := func(passes func(text string) bool) func(map[string]any) bool {
		return on(func(value any) bool {
			_, isObject := value.(map[string]any)
			return !isObject && passes(fmt.Sprint(value))
		})
	}
	operator := pick("=", "=", "!=", "<", "<=", ">", ">=", "contains", "exists")
	switch operator {
	case "exists":
		return expression{written, on(func(any) bool { return true })}
	case "contains":
		piece := string([]rune(named + "x")[0])
		return expression{"contains(" + written + pick(",", " , ") + "'" + piece + "')", onText(func(text string) bool { return strings.Contains(text, piece) })}
	}
	return expression{written + pick("", " ") + operator + pick("", " ") + literal, onText(func(text string) bool { return compare(text, operator, named) })}
}

// valuesAt lists the values of a leaf or a leaf-list, or a container. It goes through no list.
func valuesAt(object map[string]any, steps []string) (values []any) {
	for member, value := range object {
		if member != steps[0] && (!strings.HasSuffix(member, ":"+steps[0]) || member[0] == '@') {
			continue
		}
		elements, isArray := value.([]any)
		switch container, _ := value.(map[string]any); {
		case len(steps) > 1:
			values = append(values, valuesAt(container, steps[1:])...)
		case !isArray:
			values = append(values, value)
		case len(elements) == 1 && elements[0] == nil:
			values = append(values, "")
		default:
			values = append(values, slices.DeleteFunc(slices.Clone(elements), func(element any) bool {
				_, isEntry := element.(map[string]any)
				return isEntry
			})...)
		}
	}
	return values
}

func isNumber(text string) bool {
	_, err := strconv.ParseFloat(text, 64)
	return err == nil
}

func compare(a, operator, b string) bool {
	order := strings.Compare(a, b)
	if isNumber(a) != isNumber(b) {
		return operator == "!="
	} else if isNumber(a) {
		x, _ := strconv.ParseFloat(a, 64)
		y, _ := strconv.ParseFloat(b, 64)
		order = cmp.Compare(x, y)
	}
	return map[string]bool{"=": order == 0, "!=": order != 0, "<": order < 0, "<=": order <= 0, ">": order > 0, ">=": order >= 0}[operator]
}
