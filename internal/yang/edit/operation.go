package edit

// Operation is what an edit does to its target.
type Operation uint8

// The operations. Each stands for the names that RFC 8072 and ONAP have for it.
const (
	Unknown Operation = iota
	Create
	Merge
	Replace
	Delete
	Move
	Read
)

// OperationOf reads an operation's name, in any case.
func OperationOf(name string) Operation {
	var lower [len("replace")]byte // strings.ToLower would allocate.
	if len(name) > len(lower) {
		return Unknown
	}
	for i := range len(name) {
		lower[i] = name[i] | ('a' - 'A')
	}
	switch string(lower[:len(name)]) {
	case "create", "insert":
		return Create
	case "merge", "patch":
		return Merge
	case "replace", "update":
		return Replace
	case "delete", "remove":
		return Delete
	case "move":
		return Move
	case "read":
		return Read
	}
	return Unknown
}

// Clears reports whether the operation drops what its target held.
func (o Operation) Clears() bool { return o == Replace || o == Delete }

// Operations is a set of the kinds of edit that a subscription can exclude.
type Operations uint8

// OperationsOf is the set of the kinds that some operations are of. A merge counts as a replace.
func OperationsOf(operations ...string) (set Operations) {
	for _, name := range operations {
		switch operation := OperationOf(name); operation {
		case Unknown, Read:
		case Merge:
			set |= 1 << Replace
		default:
			set |= 1 << operation
		}
	}
	return set
}
