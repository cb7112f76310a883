package tables

import "github.com/cmrelay/cmrelay/internal/yang/schema"

// Model is what is known of how a cm-handle's data is laid out. Every device has the default schema, if there is one.
func (s *Subscriptions) Model(_ []byte) schema.Model {
	return schema.Model{Schema: s.schemas.Of(schema.DefaultTag), ListKeys: s.keys}
}
