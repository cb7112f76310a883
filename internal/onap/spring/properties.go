// Package spring finds properties as Spring Boot does: in SPRING_APPLICATION_JSON, in the environment, in the active
// profiles' files and in an application.yml, in that order.
package spring

import (
	"fmt"
	"slices"
	"strings"
)

// Properties holds the keys of the files and the environment.
type Properties struct {
	json, file map[string]entry // by canonical name
	keys       []Key
	environ    map[string]string
	variables  map[string]string // canonical name to name
	warnings   []string
}

// New returns the properties of an environment, given as by os.Environ.
func New(environ []string) (*Properties, error) {
	p := &Properties{file: map[string]entry{}, environ: map[string]string{}, variables: map[string]string{}}
	for _, pair := range slices.Sorted(slices.Values(environ)) {
		name, value, _ := strings.Cut(pair, "=")
		p.environ[name], p.variables[canonical(name)] = value, name
	}
	return p, p.addJSON()
}

// canonical is Spring's relaxed binding: group-id, groupId and GROUP_ID are one name.
func canonical(name string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("-_.[]", r) {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

// SameName reports whether two spellings name one property.
func SameName(a, b string) bool { return canonical(a) == canonical(b) }

// Keys lists the keys of the files and of SPRING_APPLICATION_JSON.
func (p *Properties) Keys() []Key { return p.keys }

// Warn notes, once, something that Spring would act on and cmrelay doesn't.
func (p *Properties) Warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(p.warnings, warning) {
		p.warnings = append(p.warnings, warning)
	}
}

// Warnings lists what Warn was told.
func (p *Properties) Warnings() []string { return p.warnings }
