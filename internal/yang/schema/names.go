package schema

// ModuleNamed finds a module by its name, or else by a prefix that no other module has. Otherwise it is nil.
func (s *Schema) ModuleNamed(written string) *Module {
	var found *Module
	candidates := 0
	for i := range s.Modules {
		switch module := &s.Modules[i]; written {
		case module.Name:
			return module
		case module.Prefix:
			found, candidates = module, candidates+1
		}
	}
	if candidates != 1 {
		return nil
	}
	return found
}
