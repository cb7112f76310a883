package modules

// The limits bound the time, the memory and the stack that a set of modules can take.
const (
	maxFiles         = 5_000
	maxFolderEntries = 100_000
	maxFileBytes     = 64 << 20
	maxTotalBytes    = 128 << 20
	// maxStatements counts those that are kept, and maxArgumentBytes their arguments.
	maxStatements    = 1_000_000
	maxArgumentBytes = 32 << 20
	// maxDefinitions counts groupings, typedefs and identities.
	maxDefinitions = 100_000
	// maxNameBytes applies to the names of modules, nodes and identities, which the outline repeats.
	maxNameBytes = 256
	// maxPathBytes applies to paths and key statements, which are read again wherever their grouping is used.
	maxPathBytes = 4096
	// maxDepth applies to the tree, and to chains of imports, groupings, typedefs, identities and leafrefs.
	maxDepth = 128
	// maxBraces leaves room for the statements around and inside the deepest node.
	maxBraces = 2 * maxDepth
	// maxTypeDepth applies to typedefs, unions and leafrefs together, whose depths would otherwise multiply.
	maxTypeDepth = 1024
	// maxNodes counts a grouping's nodes wherever it is used.
	maxNodes = 1_000_000
	// maxSteps bounds the work of following groupings, paths and types.
	maxSteps = 20_000_000
	// lookUpSteps is what it takes to find a grouping, or a step of a path.
	lookUpSteps = 3
	// maxOutlineBytes bounds the outline's nodes and types, as JSON.
	maxOutlineBytes = 8 << 20
)

// budget counts steps, because modules within all other limits can still multiply them.
type budget struct{ steps int }

func (b *budget) spend(steps int, at *statement) error {
	if b.steps += steps; b.steps > maxSteps {
		return at.errorf("the modules' groupings, paths and types take more than the limit of %d steps to follow", maxSteps)
	}
	return nil
}
