package routing

import (
	"cmp"
	"maps"
	"slices"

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

// TagsWithoutSchema lists the devices' module set tags that have no schema of their own, sorted. It leaves out the
// default's tag, because that schema is for other devices too.
func (s *Subscriptions) TagsWithoutSchema() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.devices.tags)), func(tag string) bool {
		return tag == "" || tag == schema.DefaultTag || s.schemas.Of(tag) != nil
	})
}

func (s *Subscriptions) setSchema(tag string, row *schema.Stored, _ []byte) error {
	s.schemas.Set(tag, row)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.streams.schemasChanged()
	return nil
}
