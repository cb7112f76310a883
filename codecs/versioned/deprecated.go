package versioned

// Check looks at the version of a record whose kind has only version 1.
//
// Deprecated: each kind of record has its own versions. Use CheckAs.
func Check(data []byte) error { return CheckAs[struct{}](data) }
