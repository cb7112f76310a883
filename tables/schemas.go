package tables

import (
	"cmp"

	"github.com/cmrelay/cmrelay/internal/yang/jsontree"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// Model is what is known of how a cm-handle's data is laid out.
func (s *Subscriptions) Model(handle []byte) schema.Model {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return schema.Model{Schema: s.schemaOf(s.devices.byHandle[jsontree.View(handle)]), ListKeys: s.keys}
}

// Schemas lists the schemas, sorted by tag.
func (s *Subscriptions) Schemas() []schema.Tagged { return s.schemas.List() }

// schemaOf takes nil for a cm-handle that the inventory lacks.
func (s *Subscriptions) schemaOf(d *device) *schema.Schema {
	if d == nil {
		return s.schemas.Of(schema.DefaultTag)
	}
	return s.schemaOfTag(d.ModuleSetTag)
}

func (s *Subscriptions) schemaOfTag(tag string) *schema.Schema {
	return cmp.Or(s.schemas.Of(tag), s.schemas.Of(schema.DefaultTag))
}
