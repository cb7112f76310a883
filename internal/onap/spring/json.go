package spring

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"go.yaml.in/yaml/v3"
)

const jsonLayer = math.MaxInt

// addJSON reads SPRING_APPLICATION_JSON. Its errors never quote the text, which may hold a secret.
func (p *Properties) addJSON() error {
	variable := p.Env(p.variables[canonical("spring.application.json")])
	if variable == nil || strings.TrimSpace(variable.Text) == "" {
		return nil
	}
	var object map[string]any
	decoder := json.NewDecoder(strings.NewReader(variable.Text))
	decoder.UseNumber()
	var root yaml.Node
	f := flattener{layer: jsonLayer, place: func(int) string { return variable.Source }}
	if decoder.Decode(&object) != nil || decoder.More() || root.Encode(object) != nil || f.addDocument(&root) != nil {
		return fmt.Errorf(`%s: expected one JSON object, as in {"spring.kafka.bootstrap-servers":"kafka:9092"}`, variable.Source)
	}
	p.json = map[string]entry{}
	for _, e := range f.entries {
		if e.node.ShortTag() != "!!null" { // Spring takes a null for a property that isn't given.
			p.keys, p.json[canonical(e.Name)] = append(p.keys, e.Key), e
		}
	}
	return nil
}
