package path

import (
	"errors"
	"slices"
	"strings"
)

// The limits on the conditions of one filter.
const (
	maxTests   = 64
	maxNesting = 16
)

// Operator says what a condition does.
type Operator string

// These join other conditions.
const (
	And Operator = "and"
	Or  Operator = "or"
	Not Operator = "not"
)

// These test a leaf.
const (
	Exists         Operator = "exists"
	Contains       Operator = "contains"
	Equal          Operator = "="
	NotEqual       Operator = "!="
	Less           Operator = "<"
	LessOrEqual    Operator = "<="
	Greater        Operator = ">"
	GreaterOrEqual Operator = ">="
)

// Condition is a test of one leaf, or joins other conditions.
type Condition struct {
	Operator Operator
	Operands []*Condition // nil in a test

	// Leaf leads from the step's node down through containers.
	Leaf  Path
	Value string
	// Number is set if the value is a number without quotes.
	Number bool

	// Text is set in a step's own condition. It has the predicates as they were written, with their brackets.
	Text string
}

// Tests lists the tests in a condition, which may be nil.
func (c *Condition) Tests() (tests []*Condition) {
	if c == nil {
		return nil
	}
	if c.Operands == nil {
		return []*Condition{c}
	}
	for _, operand := range c.Operands {
		tests = append(tests, operand.Tests()...)
	}
	return tests
}

// HasCondition reports whether any step has one.
func (p Path) HasCondition() bool {
	return slices.ContainsFunc(p, func(s Step) bool { return s.Condition != nil })
}

// filterPredicates reads a filter's predicates. One that is nothing but "name=value" joined by "and" gives keys, which find
// an entry without a search. Any other is a condition.
func (p *Parser) filterPredicates(s *Step, first int) error {
	for ; p.peek() == '['; p.skipSpace() {
		start, keys := p.at, len(p.keys)
		if s.Name != AnyName {
			if err := p.predicate(first); err == nil {
				continue
			} else if errors.Is(err, ErrTooLarge) {
				return err
			}
		}
		if p.firstCondition == 0 {
			p.firstCondition = p.at
		}
		p.at, p.keys = start+1, p.keys[:keys]
		condition, err := p.enclosed(']', 0)
		if err != nil {
			return err
		}
		if s.Condition == nil {
			s.Condition = &Condition{Operator: And}
		}
		s.Condition.Operands = append(s.Condition.Operands, condition)
		s.Condition.Text += p.text[start:p.at]
	}
	return nil
}

// enclosed reads a condition and the bracket that ends it. "and" binds more tightly than "or".
func (p *Parser) enclosed(closing byte, depth int) (*Condition, error) {
	if depth > maxNesting {
		return nil, p.tooLarge(maxNesting, "levels of brackets in a condition")
	}
	condition, err := p.joined(Or, func() (*Condition, error) {
		return p.joined(And, func() (*Condition, error) { return p.operand(depth) })
	})
	if err == nil && !p.takeToken(closing) {
		err = p.fail(`expected "and", "or" or "` + string(closing) + `"`)
	}
	return condition, err
}

func (p *Parser) joined(by Operator, operand func() (*Condition, error)) (*Condition, error) {
	var operands []*Condition
	for more := true; more; more = p.takeWord(by) {
		one, err := operand()
		if err != nil {
			return nil, err
		}
		operands = append(operands, one)
	}
	if len(operands) == 1 {
		return operands[0], nil
	}
	return &Condition{Operator: by, Operands: operands}, nil
}

func (p *Parser) operand(depth int) (*Condition, error) {
	if p.takeToken('(') {
		return p.enclosed(')', depth+1)
	}
	if p.takeCall(Not) {
		negated, err := p.enclosed(')', depth+1)
		return &Condition{Operator: Not, Operands: []*Condition{negated}}, err
	}
	if p.tests++; p.tests > maxTests {
		return nil, p.tooLarge(maxTests, "tests in its conditions")
	}
	test := new(Condition)
	switch {
	case p.takeCall(Contains):
		return test, p.contains(test)
	case p.atLiteral():
		return test, p.mirroredComparison(test)
	}
	return test, p.comparison(test)
}

// contains reads what follows "contains(".
func (p *Parser) contains(test *Condition) error {
	test.Operator = Contains
	if err := p.testedLeaf(test); err != nil {
		return err
	}
	if !p.takeToken(',') {
		return p.fail(`expected ","; write contains(leaf,'text')`)
	}
	if err := p.literal(test); err != nil {
		return err
	}
	if !p.takeToken(')') {
		return p.fail(`expected ")"`)
	}
	return nil
}

// comparison reads "leaf > 1", or a leaf alone.
func (p *Parser) comparison(test *Condition) (err error) {
	if err := p.testedLeaf(test); err != nil {
		return err
	}
	if test.Operator = p.comparator(); test.Operator == Exists {
		return nil
	}
	if p.atLiteral() || test.Operator != Equal && test.Operator != NotEqual {
		return p.literal(test)
	}
	// One word needs no quotes, as in a key.
	start := p.at
	if test.Value, err = p.unquoted(); test.Value == "*" && test.Operator == Equal {
		test.Operator, test.Value = Exists, ""
	} else if test.Value == "*" || strings.HasPrefix(test.Value, "@") {
		p.at = start
		return p.literal(test)
	}
	return err
}

// mirroredComparison reads "1 < leaf" as "leaf > 1".
func (p *Parser) mirroredComparison(test *Condition) error {
	if err := p.literal(test); err != nil {
		return err
	}
	written := p.comparator()
	if written == Exists {
		return p.fail("expected a comparison; a filter can't pick an entry by its position")
	}
	test.Operator = Operator(strings.NewReplacer("<", ">", ">", "<").Replace(string(written)))
	return p.testedLeaf(test)
}

// comparator gives Exists if none comes next.
func (p *Parser) comparator() Operator {
	p.skipSpace()
	for _, operator := range [...]Operator{NotEqual, LessOrEqual, GreaterOrEqual, Equal, Less, Greater} {
		if strings.HasPrefix(p.text[p.at:], string(operator)) {
			p.at += len(operator)
			return operator
		}
	}
	return Exists
}

func (p *Parser) testedLeaf(test *Condition) error {
	for more := true; more; more = p.takeToken('/') {
		if len(test.Leaf) == maxSteps {
			return p.tooLarge(maxSteps, "steps")
		}
		p.takeToken('@')
		if p.atLiteral() {
			return p.fail("expected a leaf's name")
		}
		start := p.at
		module, name, err := p.qualifiedName()
		if err != nil {
			return p.fail("expected a leaf's name; a condition's paths lead only down, through containers")
		}
		switch p.skipSpace(); p.peek() {
		case '(':
			p.at = start
			return p.fail("the only functions are contains() and not()")
		case '[':
			return p.fail("a condition's paths lead only through containers, and have no predicates")
		}
		test.Leaf = append(test.Leaf, Step{Module: module, Name: name})
	}
	return nil
}

// atLiteral skips white space, and reports whether a quoted text or a number comes next.
func (p *Parser) atLiteral() bool {
	p.skipSpace()
	return p.peek() == '\'' || p.peek() == '"' || isNumber(p.nextWord())
}

func (p *Parser) nextWord() string {
	rest := p.text[p.at:]
	if end := strings.IndexAny(rest, spaces+`[]()'"=<>!|`); end >= 0 {
		return rest[:end]
	}
	return rest
}

func (p *Parser) literal(test *Condition) (err error) {
	switch {
	case !p.atLiteral():
		return p.fail("expected a number, or a text in quotes")
	case p.peek() == '\'' || p.peek() == '"':
		test.Value, err = p.quoted(p.peek())
	default:
		test.Value, test.Number = p.nextWord(), true
		p.at += len(test.Value)
	}
	return err
}

// isNumber reports whether a word is digits, perhaps with a sign and a fraction.
func isNumber(word string) bool {
	if strings.HasPrefix(word, "-") || strings.HasPrefix(word, "+") {
		word = word[1:]
	}
	whole, fraction, hasPoint := strings.Cut(word, ".")
	return isDigits(whole) && (!hasPoint || isDigits(fraction))
}

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// takeToken is take after any white space.
func (p *Parser) takeToken(c byte) bool {
	p.skipSpace()
	return p.take(c)
}

func (p *Parser) takeWord(word Operator) bool {
	p.skipSpace()
	start := p.at
	if p.name() != string(word) {
		p.at = start
	}
	return p.at > start
}

// takeCall reads a function's name and its opening bracket. Without the bracket, the name is a leaf's.
func (p *Parser) takeCall(function Operator) bool {
	start := p.at
	if !p.takeWord(function) || !p.takeToken('(') {
		p.at = start
	}
	return p.at > start
}
