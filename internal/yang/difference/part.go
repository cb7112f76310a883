package difference

import (
	"fmt"

	"github.com/cmrelay/cmrelay/internal/yang/edit"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// Scope is one subscription's filters on a device. No filters means every path. Excluded has its excludedOperations,
// as the request spelled them.
type Scope struct{ Filters, Excluded []string }

// Part is what a client may get of a device. It fits devices of any schema.
type Part struct {
	compiler *match.Compiler
	// These take nothing if they are nil.
	filters, grant *match.Scope
	// allowing has, for each operation that a scope excludes, the filters of the other scopes.
	allowing map[operation]*match.Scope
}

// NewPart compiles a client's scopes and its grant. A nil grant allows everything, and an empty one nothing.
func NewPart(compiler *match.Compiler, scopes []Scope, grant []string) (*Part, error) {
	p := &Part{compiler: compiler, allowing: map[operation]*match.Scope{}}
	var err error
	if grant == nil || len(grant) > 0 {
		if p.grant, err = compiler.Scope(grant); err != nil {
			return nil, fmt.Errorf("the grant: %w", err)
		}
	}
	if p.filters, err = union(compiler, scopes); err != nil {
		return nil, err
	}
	for _, op := range []operation{opCreate, opReplace, opDelete} {
		var allowing []Scope
		for _, scope := range scopes {
			if edit.OperationsOf(scope.Excluded...)&edit.OperationsOf(string(op)) == 0 {
				allowing = append(allowing, scope)
			}
		}
		if len(allowing) < len(scopes) {
			if p.allowing[op], err = union(compiler, allowing); err != nil {
				return nil, err
			}
		}
	}
	return p, nil
}

func union(compiler *match.Compiler, scopes []Scope) (*match.Scope, error) {
	if len(scopes) == 0 {
		return nil, nil
	}
	var filters []string
	for _, scope := range scopes {
		if filters = append(filters, scope.Filters...); len(scope.Filters) == 0 {
			filters = append(filters, "/")
		}
	}
	return compiler.Scope(filters)
}

// cut applies some filters to what the part's grant leaves of a tree.
func (p *Part) cut(filters *match.Scope, model schema.Model) *cut {
	return &cut{filter: p.compiler.Stepper(filters, model), grant: p.compiler.Stepper(p.grant, model)}
}
