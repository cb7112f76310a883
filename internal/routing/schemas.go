package routing

import (
	"cmp"
	"slices"

	"github.com/cmrelay/cmrelay/internal/onap/inventory"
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
	return s.schemaOfKind(d.kind.Value())
}

func (s *Subscriptions) schemaOfKind(k kind) *schema.Schema {
	return cmp.Or(s.schemas.Of(k.schemaKey()), s.schemas.Of(schema.DefaultTag))
}

// Schema is the one under a key of the schemas table, or nil.
func (s *Subscriptions) Schema(key string) *schema.Schema { return s.schemas.Of(key) }

// TagsWithoutSchema lists the devices' module set tags that have no schema of their own, sorted. It leaves out the
// default's tag, because that schema is for other devices too.
func (s *Subscriptions) TagsWithoutSchema() (tags []string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for k := range s.devices.kinds {
		if tag := k.Value().tag; tag != "" && tag != schema.DefaultTag && s.schemas.Of(tag) == nil {
			tags = append(tags, tag)
		}
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}

// UntaggedWithoutSchema counts the devices that are READY and have no tag, and whose modules have given no schema.
func (s *Subscriptions) UntaggedWithoutSchema() (devices int) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for shared, count := range s.devices.kinds {
		if k := shared.Value(); k.tag == "" && k.state == inventory.Ready && s.schemas.Of(k.schemaKey()) == nil {
			devices += int(count)
		}
	}
	return devices
}

func (s *Subscriptions) setSchema(tag string, row *schema.Stored, _ []byte) error {
	s.schemas.Set(tag, row)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.streams.schemasChanged()
	return nil
}
