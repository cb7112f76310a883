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
}

// Tested is a leaf that a condition may test, and some values to compare it with. Its path is as in "radio/power".
type Tested struct {
	Path   string
	Values []any
}

// RandomCondition makes a condition on some leaves.
func RandomCondition(r *rand.Rand, leaves []Tested) Condition {
	c := randomExpression(r, leaves, r.IntN(3))
	if !strings.ContainsAny(c.Text, "(<>!") {
		c.Text = "(" + c.Text + ")"
	}
	return Condition{"[" + c.Text + "]", c.Holds}
}

func randomExpression(r *rand.Rand, leaves []Tested, depth int) Condition {
	if depth == 0 {
		return randomTest(r, leaves[r.IntN(len(leaves))])
	}
	a, b, c := randomExpression(r, leaves, depth-1), randomExpression(r, leaves, r.IntN(depth)), randomExpression(r, leaves, 0)
	switch r.IntN(4) {
	case 0:
		return Condition{"not(" + a.Text + ")", func(o map[string]any) bool { return !a.Holds(o) }}
	case 1:
		return Condition{"(" + a.Text + ") and (" + b.Text + ")", func(o map[string]any) bool { return a.Holds(o) && b.Holds(o) }}
	case 2:
		return Condition{a.Text + " or " + b.Text, func(o map[string]any) bool { return a.Holds(o) || b.Holds(o) }}
	}
	return Condition{a.Text + " or " + c.Text + " and (" + b.Text + ")", func(o map[string]any) bool { return a.Holds(o) || c.Holds(o) && b.Holds(o) }}
}

func randomTest(r *rand.Rand, leaf Tested) Condition {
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
		return Condition{written, on(func(any) bool { return true })}
	case "contains":
		piece := string([]rune(named + "x")[0])
		return Condition{"contains(" + written + pick(",", " , ") + "'" + piece + "')", onText(func(text string) bool { return strings.Contains(text, piece) })}
	}
	return Condition{written + pick("", " ") + operator + pick("", " ") + literal, onText(func(text string) bool { return compare(text, operator, named) })}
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
